description: How far each mixer reaches at hidden size 8
workloads:
  hyena: auto
  attention: sdpa
  mamba: auto
params:
  hidden_dim: 8
  num_heads: 2
  mamba_headdim: 8
  dtype: bf16
cases:
  d1: {data_dim: 1, resolution: 16..16M}
  d2: {data_dim: 2, resolution: 16..4096}
  d3: {data_dim: 3, resolution: 16..256}
