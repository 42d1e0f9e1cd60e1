description: 3D convolutions in fp8 at 36 shapes, against cuDNN in bf16
workloads:
  native: {workload: conv, backend: native}
  cudnn_bf16: {workload: conv, backend: cudnn_bf16}
  eager: {workload: conv, backend: torch}
params: # `padding` is an axis too; by default it keeps the extents
  batch_size: [1, 4, 8, 16]
  stride: 1
  dilation: 1
  time_quantize: false
  fast_accum: false
cases:
  r8_64_64: {resolution: 8, in_channels: 64, out_channels: 64}
  r8_64_128: {resolution: 8, in_channels: 64, out_channels: 128}
  r8_128_128: {resolution: 8, in_channels: 128, out_channels: 128}
  r16_64_64: {resolution: 16, in_channels: 64, out_channels: 64}
  r16_64_128: {resolution: 16, in_channels: 64, out_channels: 128}
  r32_32_64: {resolution: 32, in_channels: 32, out_channels: 64}
  r32_64_64: {resolution: 32, in_channels: 64, out_channels: 64}
  pointwise_64_128: {resolution: 16, in_channels: 64, out_channels: 128, kernel_size: 1}
  pointwise_128_256: {resolution: 16, in_channels: 128, out_channels: 256, kernel_size: 1}
metric: device_ms
gates:
  beats_cudnn: # by 1.2 times
    {column: device_ms, series: native, relative_to: [cudnn_bf16], reduce: geomean, max: 0.8333}
