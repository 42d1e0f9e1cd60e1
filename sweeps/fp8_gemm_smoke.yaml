description: Two shapes of fp8_gemm, to see that each backend runs and is right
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
  batch16: {m: 16, k: 4096, n: 4096}
metric: device_ms
gates:
  max_abs: {column: max_abs, max: 0.5}
  p99_abs: {column: p99_abs, max: 0.25}
  cosine: {column: cosine, min: 0.999}
