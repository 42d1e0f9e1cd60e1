description: A video model's causal 3D and 2D convolutions in fp8 and NVFP4, against cuDNN
workloads:
  native: {workload: conv, backend: native}
  native_raw: {workload: conv, backend: native_raw}
  eager: {workload: conv, backend: torch}
  compile: {workload: conv, backend: torch, params: {compile: true}}
  cudnn_bf16: {workload: conv, backend: cudnn_bf16}
cases:
  fp8_3d:
    {resolution: 16, cached_frames: 2, frames: 4, in_channels: [32, 64], residual: [false, true]}
  fp8_2d: {data_dim: 2, batch_size: 4, resolution: 32, in_channels: 64}
  fp8_2d_wide: {data_dim: 2, batch_size: 17, resolution: 32, in_channels: 320}
  nvfp4_3d:
    dtype: nvfp4
    resolution: 16
    cached_frames: 2
    frames: 4
    in_channels: [64, 128, 512]
    residual: [false, true]
gates:
  fp8_cosine: {column: cosine, where: {dtype: fp8}, min: 0.999}
  fp8_mean_abs: {column: mean_abs, where: {dtype: fp8}, max: 0.01}
  nvfp4_cosine: {column: cosine, where: {dtype: nvfp4}, min: 0.998}
  nvfp4_mean_abs: {column: mean_abs, where: {dtype: nvfp4}, max: 0.02}
  thin_wrapper: {column: ms, series: native, relative_to: [native_raw], max: 1.05, slack: 0.002}
  beats_pytorch: {column: ms, series: native, relative_to: [eager, compile], max: 0.98}
  twice_pytorch: {column: ms, series: native, relative_to: [eager, compile], max: 0.5}
  keeps_up_with_cudnn:
    {column: device_ms, series: native, where: {dtype: fp8}, relative_to: [cudnn_bf16], max: 1}
  beats_cudnn_when_wide: # by 1.5 times
    column: device_ms
    series: native
    where: {in_channels: 320}
    relative_to: [cudnn_bf16]
    max: 0.6666
