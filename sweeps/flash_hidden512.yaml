description: The mixers at hidden size 512, where the flash attention kernels are at their best
workloads:
  hyena: auto
  attention: [sdpa, flex, fa4]
  mamba: auto
params:
  hidden_dim: 512
  num_heads: 4
  mamba_headdim: 64
  dtype: bf16
cases:
  d1: {data_dim: 1, resolution: 16..1M}
  d2: {data_dim: 2, resolution: 16..1024}
  d3: {data_dim: 3, resolution: 16..64}
