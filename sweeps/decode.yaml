description: One new token after 1K to 1M tokens of context, at hidden size 2048
workloads:
  hyena: auto
  attention: auto
  mamba: auto
params:
  decode: true
  hidden_dim: 2048
  num_heads: 16
  mamba_headdim: 64
  resolution: [1K, 4K, 16K, 64K, 256K, 1M]
  batch_size: [1, 32]
  dtype: bf16
measure: {cache: cold} # A model's other layers run between two steps of this one.
metric: device_ms
report: {title: Decoding one token}
gates:
  attention_reads_its_cache_at_copy_speed:
    column: roofline_fraction
    series: attention/auto
    where: {resolution: 64K..1M, backend: native_step}
    excuse: [skipped]
    min: 0.7
  mambas_step_does_not_grow:
    {column: device_ms, series: mamba/auto, per_doubling: true, excuse: [skipped], max: 1.1}
