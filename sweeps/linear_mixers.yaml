# Needs `pip install flash-linear-attention`, which tunes its kernels anew as the length grows.
description: fla's Gated DeltaNet, KDA and GLA beside our three mixers, all causal
workloads:
  hyena: auto
  attention: sdpa
  mamba: auto
  gated_deltanet:
    module:
      _target_: fla.layers.GatedDeltaNet
      hidden_size: ${point:hidden_dim}
      num_heads: ${point:num_heads}
      head_dim: 128
      expand_v: 1
    requires: [fla]
  kda:
    module:
      _target_: fla.layers.KimiDeltaAttention
      hidden_size: ${point:hidden_dim}
      num_heads: ${point:num_heads}
      head_dim: 128
    requires: [fla]
  gla:
    module:
      _target_: fla.layers.GatedLinearAttention
      hidden_size: ${point:hidden_dim}
      num_heads: ${point:num_heads}
      expand_k: 1  # keys as wide as the others'
    requires: [fla]
params:
  resolution: [256, 16K, 256K]
  hidden_dim: 512
  num_heads: ${point:hidden_dim} / 128
  causal: true
