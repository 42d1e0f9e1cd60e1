description: The mixers on the latent frames of videos, at hidden size 768
workloads:
  hyena: auto
  attention: auto
  mamba: auto
params:
  hidden_dim: 768
  num_heads: 8 # A head of 96 has a block to rotate for each of the three axes.
  mamba_headdim: 64
  resolution: [2x6x10, 8x23x40, 16x45x80, 16x90x160]
  dtype: bf16
