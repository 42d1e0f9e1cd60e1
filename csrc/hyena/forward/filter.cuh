// Evaluates the filter network at every tap.
//
// Math:   h(t) = out(sin(second(sin(first(sin(embed(t / radius))))))), from t = -radius, or from 0
//         when causal. The embedding is in fp32. The gated form multiplies that by a Gaussian of t.
// Layout: planes of taps.
// Work:   a warp takes 16 neighbouring taps at a time, as the rows of tensor-core products, and
//         goes through a range of such tiles. A block serves up to 128 channels.
#pragma once

#include <algorithm>

#include "hyena/forward/network.cuh"
#include "hyena/mask.cuh"

namespace seqsweep::hyena {
namespace filter {

using Evaluator = std::conditional_t<kTokenValues == Values::fp32, PreciseNetwork, HalfNetwork>;

// More tiles to a warp spread the cost of loading the weights, as long as enough warps remain.
constexpr int kMostTilesPerWarp = 64;
constexpr int kEnoughWarps = 2048;

// Tiles of 16 taps, in raster order. Each warp takes `length` of them.
struct TileRanges {
  unsigned tiles, tiles_in_row, length;
};

__global__ void __launch_bounds__(kThreads, 2)
    hyena_filter(Planes taps, Network network, TileRanges ranges) {
  __shared__ Evaluator::Shared shared;
  const int first_channel = blockIdx.y * kBlockChannels;
  const int channels = min(taps.channels - first_channel, int{kBlockChannels});
  network.out.weight += first_channel * kFilterWidth;
  network.out.bias += first_channel;
  Evaluator evaluator(shared, network, channels);
  __shared__ float3 exponents[kGated ? kBlockChannels : 1];
  if (const int channel = threadIdx.x; kGated && channel < kBlockChannels) {
    exponents[channel] =
        mask_exponents(network, taps.channels, first_channel + min(channel, channels - 1));
  }
  __syncthreads();

  const int g = threadIdx.x % kWarpSize / 4, t = threadIdx.x % 4;
  const Int3 radius = network.radius;
  const int last_x = kCausal ? radius.x : 2 * radius.x;
  const int64_t volume = taps.size.volume();
  // In 1D a block's warps interleave their tiles, so that their stores are neighbours.
  constexpr int kInterleaved = kRank == 1 ? kWarps : 1;
  const unsigned warp = blockIdx.x * kWarps + threadIdx.x / kWarpSize;
  unsigned tile = warp / kInterleaved * kInterleaved * ranges.length + warp % kInterleaved;
  const unsigned end = min(tile + kInterleaved * ranges.length, ranges.tiles);
  while (tile < end) {
    const unsigned row = kRank == 1 ? 0 : tile / ranges.tiles_in_row;
    const unsigned row_end = min(end, (row + 1) * ranges.tiles_in_row);
    Int3 at = {kRank == 3 ? int(row / taps.size.y) : 0, int(kRank == 3 ? row % taps.size.y : row),
               int(tile - row * ranges.tiles_in_row) * kRows + 2 * g};
    evaluator.enter_row(Network::coordinate(at.z, radius.z), Network::coordinate(at.y, radius.y));
    PlaneValue* first =
        static_cast<PlaneValue*>(taps.data) + taps.offset_of(0, first_channel + 2 * t, at);
#pragma unroll 1
    for (; tile < row_end;
         tile += kInterleaved, at.x += kInterleaved * kRows, first += kInterleaved * kRows) {
      evaluator.evaluate_hidden(Network::coordinate(at.x, radius.x),
                                Network::coordinate(at.x + 1, radius.x));
      const int own_channels = at.x < taps.size.x ? channels - 2 * t : 0;
      const auto put = [&](PlaneValue* place, float here, float next) {
        const float pair[] = {at.x <= last_x ? here : 0.f, at.x < last_x ? next : 0.f};
        *reinterpret_cast<Words<PlaneValue, 2>*>(place) = narrowed<PlaneValue, 2>(pair);
      };
      PlaneValue* to = first;
#pragma unroll 4
      for (int step = 0; step * kStep < channels; ++step, to += kStep * volume) {
        Fragment h = evaluator.outputs(step);
        if constexpr (kGated) {
          const float3 even = exponents[step * kStep + 2 * t],
                       odd = exponents[step * kStep + 2 * t + 1];
          const float3 here = squared_coordinates(network, at),
                       next = squared_coordinates(network, at + Int3{0, 0, 1});
          h = {h.x * mask(even, here), h.y * mask(odd, here), h.z * mask(even, next),
               h.w * mask(odd, next)};
        }
        if (step * kStep < own_channels) put(to, h.x, h.z);
        if (step * kStep + 1 < own_channels) put(to + volume, h.y, h.w);
      }
    }
  }
}

}  // namespace filter

void generate_filter(Planes taps, Network network, cudaStream_t stream) {
  using namespace filter;
  const unsigned in_row = ceil_div(taps.size.x, kRows);
  const unsigned tiles = grid_size(int64_t{taps.size.z} * taps.size.y * in_row);
  const int groups = ceil_div(taps.channels, kBlockChannels);
  const int length =
      std::clamp<int64_t>(int64_t{tiles} * groups / kEnoughWarps, 1, kMostTilesPerWarp);
  const TileRanges ranges{tiles, in_row, unsigned(length)};
  const dim3 grid(ceil_div(tiles, kWarps * length), groups);
  hyena_filter<<<grid, kThreads, 0, stream>>>(taps, network, ranges);
  check_cuda(cudaGetLastError(), "hyena_filter");
}

}  // namespace seqsweep::hyena
