description: Mamba's forward pass on our kernels against mamba-ssm's
chains:
  stock: [mamba_ssm, segmented]
workloads:
  native: {workload: mamba, backend: native}
  stock: {workload: mamba, backend: stock}
params:
  dtype: bf16
cases:
  hidden8_short: {hidden_dim: 8, mamba_headdim: 8, resolution: 4K}
  hidden8: {hidden_dim: 8, mamba_headdim: 8, resolution: [1M, 16M]}
  hidden512: {hidden_dim: 512, mamba_headdim: 64, resolution: [64K, 1M]}
  hidden2048: {hidden_dim: 2048, mamba_headdim: 64, resolution: 8K, batch_size: 4, causal: true}
gates:
  ten_times_in_a_short_call:
    {column: ms, series: native, relative_to: [stock], where: {case_name: hidden8_short}, max: 0.1}
  eight_times_at_hidden_8:
    {column: device_ms, series: native, relative_to: [stock], where: {case_name: hidden8}, max: 0.125}
  half_the_memory_at_hidden_8:
    {column: mem_gb, series: native, relative_to: [stock], where: {case_name: hidden8}, max: 0.5}
  faster_at_hidden_512: # by 1.8 times
    {column: device_ms, series: native, relative_to: [stock], where: {case_name: hidden512}, max: 0.5555}
  no_more_memory_at_hidden_512:
    {column: mem_gb, series: native, relative_to: [stock], where: {case_name: hidden512}, max: 1}
  no_slower_at_hidden_2048:
    {column: device_ms, series: native, relative_to: [stock], where: {case_name: hidden2048}, max: 1}
  accurate: {column: rel_err, series: native, max: 0.02}
