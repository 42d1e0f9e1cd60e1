description: Mamba in pieces against mamba-ssm where both run, and on to where only pieces do
workloads:
  mamba_ssm: {workload: mamba, backend: mamba_ssm}
  segmented: {workload: mamba, backend: segmented}
  torch: {workload: mamba, backend: torch}
params:
  dtype: bf16
cases:
  # Near the end of mamba_ssm, where segmented already needs several pieces.
  hidden8_both: {hidden_dim: 8, mamba_headdim: 8, resolution: 3M}
  hidden512_both: {hidden_dim: 512, mamba_headdim: 64, resolution: 768K}
  hidden8_d1: {hidden_dim: 8, mamba_headdim: 8, data_dim: 1, resolution: 16M}
  hidden8_d2: {hidden_dim: 8, mamba_headdim: 8, data_dim: 2, resolution: 4096}
  hidden8_d3: {hidden_dim: 8, mamba_headdim: 8, data_dim: 3, resolution: 256}
  hidden512_d1: {hidden_dim: 512, mamba_headdim: 64, data_dim: 1, resolution: 1M}
gates:
  near_the_whole:
    column: ms
    series: segmented
    relative_to: [mamba_ssm]
    where: {case_name: [hidden8_both, hidden512_both]}
    max: 1.2
  reaches: {column: rel_err, series: segmented, max: 0.02}
