description: The short causal convolution against the speed of a copy, and against its rivals
workloads:
  native: {workload: causal_conv1d, backend: native}
  eager: {workload: causal_conv1d, backend: torch}
  causal_conv1d: {workload: causal_conv1d, backend: causal_conv1d}
  subq_ops: {workload: causal_conv1d, backend: subq_ops}
metric: device_ms
params:
  dtype: bf16
  backward: [false, true]
cases:
  long: {hidden_dim: 24, resolution: [4K, 256K, 16M]}
  wide: {hidden_dim: 1536, batch_size: 8, resolution: [64, 1K, 16K]}
  odd: {hidden_dim: 1536, kernel_size: 3, resolution: 100_003}
  past_2_31: {hidden_dim: 1536, resolution: 2M, backward: false}
gates:
  near_copy_speed:
    column: roofline_fraction
    series: native
    where: {resolution: [16K, 100_003, 2M, 16M]}
    min: 0.8
  accurate: {column: rel_err, series: native, max: 0.004}
