description: The causal long convolution at the lengths and batch of a language model
workloads:
  ours: {workload: fftconv, backend: auto}
  torch_fft: {workload: fftconv, backend: torch_fft}
  cudnn: {workload: fftconv, backend: cudnn}
params:
  batch_size: 64
  hidden_dim: 768
  resolution: 256..64K
  causal: true
  grid: double
  dtype: bf16
  backward: [false, true]
metric: device_ms
gates:
  no_cliff_up_to_16k:
    column: device_ms
    series: ours
    where: {resolution: 256..16K}
    per_doubling: true
    max: 3
  seven_times_torch_fft_at_8k:
    column: device_ms
    series: ours
    where: {resolution: 8K, backward: false}
    relative_to: [torch_fft]
    max: 0.1428
  no_slower_than_cudnn:
    column: device_ms
    series: ours
    relative_to: [cudnn]
    excuse: [oom, skipped, unsupported]
    max: 1
