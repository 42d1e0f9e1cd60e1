description: The long convolution alone on small images, where one launch can hold it
workloads:
  native_fused: {workload: fftconv, backend: native_fused}
  torch_fft: {workload: fftconv, backend: torch_fft}
  subq_ops_fused: {workload: fftconv, backend: subq_ops_fused}
  subq_ops: {workload: fftconv, backend: subq_ops}
params:
  data_dim: 2
  batch_size: 8
  hidden_dim: 768
  resolution: 16..64
  grid: [single, double]
  dtype: [fp32, fp16, bf16]
  backward: [false, true]
gates:
  five_times_torch_fft_on_the_device:
    column: device_ms
    series: native_fused
    where: {dtype: bf16, backward: true}
    relative_to: [torch_fft]
    max: 0.2
  no_slower_than_nvidia:
    column: ms
    series: native_fused
    where: {dtype: bf16, backward: true}
    relative_to: [subq_ops_fused]
    max: 1
  # The aim in fp32 is an error near 3e-7.
  accurate_in_fp32: {column: rel_err, series: native_fused, where: {dtype: fp32}, max: 4.0e-7}
  accurate_in_16_bits: {column: rel_err, series: native_fused, where: {dtype: [fp16, bf16]}, max: 3.0e-3}
