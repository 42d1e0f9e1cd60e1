description: The causal mixers as a language model trains them, at 64K tokens a batch
workloads:
  hyena: auto
  attention: auto
  windowed: {workload: attention, backend: auto, params: {window: 4K}}
  mamba: auto
params:
  hidden_dim: 1024
  num_heads: 8
  mamba_headdim: 64
  causal: true
  resolution: 512..64K
  batch_size: 64K / ${point:seq_len}
  dtype: bf16
  backward: [false, true]
report: {title: Training at 64K tokens a batch, metric: tokens_per_s}
