description: A matrix product spelt as a sum over a broadcast product, against torch.matmul
workloads:
  eager: {workload: broadcast_matmul, backend: torch}
  compile: {workload: broadcast_matmul, backend: torch, params: {compile: true}}
  lowered: {workload: broadcast_matmul, backend: lowered}
  native: {workload: broadcast_matmul, backend: native}
  matmul: {workload: broadcast_matmul, backend: matmul}
cases:
  n256: {m: 256, k: 256, n: 256}
  n512: {m: 512, k: 512, n: 512}
  n1024: {m: 1024, k: 1024, n: 1024}
  n2048: {m: 2048, k: 2048, n: 2048}
  n4096: {m: 4096, k: 4096, n: 4096}
  n8192: {m: 8192, k: 8192, n: 8192}
metric: device_ms
gates:
  lowered_at_matmul_speed:
    {column: device_ms, series: lowered, where: {m: [2048, 4096, 8192]}, relative_to: [matmul], max: 1.1}
  native_at_four_fifths_of_cublas:
    {column: tflops, series: native, where: {m: [4096, 8192]}, relative_to: [matmul], min: 0.8}
