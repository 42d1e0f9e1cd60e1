description: A training step of the gated Hyena at the sizes of ViT-S, against the peer and attention
workloads:
  ours: {workload: hyena, backend: auto, params: {form: gated, grid: double}}
  nvsubq_compile:
    {workload: hyena, backend: nvsubq, params: {form: gated, grid: double, compile: true}}
  attention: {workload: attention, backend: sdpa, params: {num_heads: 6}}
params:
  dtype: bf16
  backward: true
  data_dim: 2
  hidden_dim: 384
cases: # Each batch has 50,176 tokens.
  side14: {resolution: 14, batch_size: 256}
  side28: {resolution: 28, batch_size: 64}
  side56: {resolution: 56, batch_size: 16}
metric: device_ms
gates:
  three_times_the_compiled_peer:
    {column: device_ms, series: ours, relative_to: [nvsubq_compile], max: 0.3333}
  no_slower_than_attention_from_28:
    column: device_ms
    series: ours
    where: {resolution: [28, 56]}
    relative_to: [attention]
    max: 1
  accurate: {column: rel_err, series: ours, max: 0.02}
