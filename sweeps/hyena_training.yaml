description: A training step of our Hyena against nvSubquadratic's, in both forms
workloads:
  ours: {workload: hyena, backend: auto}
  nvsubq: {workload: hyena, backend: nvsubq}
  nvsubq_compile: {workload: hyena, backend: nvsubq, params: {compile: true}}
params:
  dtype: bf16
  backward: true
  form: [plain, gated]
cases:
  hidden8_d1: {hidden_dim: 8, data_dim: 1, resolution: 16M}
  hidden8_d2: {hidden_dim: 8, data_dim: 2, resolution: 4096}
  hidden8_d3: {hidden_dim: 8, data_dim: 3, resolution: 256}
  hidden512_d1: {hidden_dim: 512, data_dim: 1, resolution: 256K}
  hidden512_d2: {hidden_dim: 512, data_dim: 2, resolution: 512}
  hidden512_d3: {hidden_dim: 512, data_dim: 3, resolution: 64}
  images: {hidden_dim: 384, data_dim: 2, resolution: 14, batch_size: 256, grid: double}
  text: {hidden_dim: 2048, data_dim: 1, resolution: 8K, batch_size: 4, grid: double}
measure:
  budget_s: 120 # The peer's slowest point is hidden512_d3.
gates:
  five_times_the_peer:
    {column: ms, series: ours, where: &long {batch_size: 1}, relative_to: [nvsubq], max: 0.2}
  faster_than_the_compiled_peer: # by 3.5 times
    {column: ms, series: ours, where: *long, relative_to: [nvsubq_compile], max: 0.2857}
  half_the_memory: {column: mem_gb, series: ours, where: *long, relative_to: [nvsubq], max: 0.5}
  twice_the_better_peer_in_batches:
    column: ms
    series: ours
    where: {case_name: [images, text]}
    relative_to: [nvsubq, nvsubq_compile]
    max: 0.5
  accurate: {column: rel_err, series: ours, max: 0.02}
