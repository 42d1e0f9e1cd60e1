description: An fp8 matrix product with few rows, as in decoding, against cuBLASLt and PyTorch
workloads:
  native: {workload: fp8_gemm, backend: native}
  scaled_mm: {workload: fp8_gemm, backend: scaled_mm}
  eager: {workload: fp8_gemm, backend: torch}
  compile: {workload: fp8_gemm, backend: torch, params: {compile: true}}
  warps4: {workload: fp8_gemm, backend: native, params: {warps: 4}, where: {m: 1}}
  warps8: {workload: fp8_gemm, backend: native, params: {warps: 8}, where: {m: 1}}
  warps16: {workload: fp8_gemm, backend: native, params: {warps: 16}, where: {m: 1}}
cases:
  gemv: {m: 1, k: 4096, n: 2048}
  gemv_wide: {m: 1, k: 4096, n: 8192}
  batch16: {m: 16, k: 4096, n: 4096}
  batch32: {m: 32, k: 4096, n: 8192}
  batch64: {m: 64, k: 512, n: 1024}
metric: device_ms
gates:
  max_abs: {column: max_abs, max: 0.5}
  p99_abs: {column: p99_abs, max: 0.25}
  cosine: {column: cosine, min: 0.999}
  beats_scaled_mm: # by 1.3 times
    {column: device_ms, series: native, relative_to: [scaled_mm], reduce: geomean, max: 0.7692}
  slower_on_none: {column: device_ms, series: native, relative_to: [scaled_mm], max: 1}
