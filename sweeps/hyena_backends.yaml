description: Whether auto is the best choice at the Hyena points of the two main sweeps
workloads:
  auto: {workload: hyena, backend: auto}
  native_cufft: {workload: hyena, backend: native_cufft}
  # These two take many more launches, so a few points stand for all.
  native_fused: {workload: hyena, backend: native_fused, where: &few {data_dim: [1, 2], resolution: 64}}
  torch_fft: {workload: hyena, backend: torch_fft, where: *few}
  nvsubq: {workload: hyena, backend: nvsubq}
params:
  dtype: bf16
cases:
  # At 16 tokens the peer's own error passes its limit of 0.1, so it gives no baseline.
  hidden8_d1: {hidden_dim: 8, data_dim: 1, resolution: 32..16M}
  hidden8_d2: {hidden_dim: 8, data_dim: 2, resolution: 16..4096}
  hidden8_d3: {hidden_dim: 8, data_dim: 3, resolution: 16..256}
  hidden512_d1: {hidden_dim: 512, data_dim: 1, resolution: 16..1M}
  hidden512_d2: {hidden_dim: 512, data_dim: 2, resolution: 16..1024}
  hidden512_d3: {hidden_dim: 512, data_dim: 3, resolution: 16..64}
gates:
  no_slower_than_the_peer: {column: ms, series: auto, relative_to: [nvsubq], max: 1}
  no_slower_on_the_device: {column: device_ms, series: auto, relative_to: [nvsubq], max: 1}
  near_our_best_on_the_device:
    {column: device_ms, series: auto, relative_to: [native_cufft, native_fused, torch_fft], max: 1.05}
  five_times_the_peer_at_4k: &at_4k
    column: ms
    series: auto
    where: {hidden_dim: 8, seq_len: 4K}
    relative_to: [nvsubq]
    max: 0.2
  ten_times_the_peer_at_4k: {<<: *at_4k, max: 0.1}
