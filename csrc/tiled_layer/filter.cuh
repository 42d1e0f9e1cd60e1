// Evaluates the filter network at every tap.
//
// Math:   h(t) = out(sin(second(sin(first(sin(embed(t / radius))))))), from t = -radius, or from 0
//         when causal. The embedding is in fp32. The products are in tf32, or as three tf32
//         products each for fp32.
// Layout: planes of taps.
// Work:   a warp takes 16 neighbouring taps as the rows of tensor-core products. A block serves up
//         to 128 channels, and holds its weights in shared memory.
#pragma once

#include <algorithm>

#include "hyena/network.cuh"
#include "hyena/tiling.cuh"
#include "tiled_layer/run.cuh"

namespace seqsweep::tiled {
namespace filter {

using namespace hyena::network;
using hyena::Fragment;

constexpr bool kPrecise = kTokenValues == Values::fp32;
constexpr int kBlockChannels = 128;

__device__ inline float coordinate(int index, int radius) {
  // A grid of one point has it at its start.
  return radius == 0 ? -1.f : float(kCausal ? index : index - radius) / float(radius);
}

__global__ void __launch_bounds__(kThreads, 2)
    tiled_filter(Planes taps, Network network, hyena::Tiling tiling, unsigned tiles) {
  __shared__ float4 embed[kFilterWidth];
  __shared__ StagedLinear<kFilterWidth> first, second;
  __shared__ StagedLinear<kBlockChannels> out;

  const int first_channel = blockIdx.y * kBlockChannels;
  const int channels = min(taps.channels - first_channel, int{kBlockChannels});
  stage_embedding(embed, network.embed, kRank);
  stage<kPrecise>(first, network.first, kFilterWidth);
  stage<kPrecise>(second, network.second, kFilterWidth);
  stage<kPrecise>(
      out, {network.out.weight + first_channel * kFilterWidth, network.out.bias + first_channel},
      channels);
  __syncthreads();

  const int g = threadIdx.x % kWarpSize / 4, t = threadIdx.x % 4;
  const Int3 radius = network.radius;
  const int last_x = kCausal ? radius.x : 2 * radius.x;
  const int64_t volume = taps.size.volume();
  for (unsigned tile = blockIdx.x * kWarps + threadIdx.x / kWarpSize; tile < tiles;
       tile += gridDim.x * kWarps) {
    const Int3 at = (kRank == 1 ? Int3{0, 0, int(tile) * kRows} : tiling.locate(tile).corner) +
                    Int3{0, 0, 2 * g};
    Fragment hidden[kSteps];
    features<kPrecise>(hidden, embed, first, second, kRank >= 3 ? coordinate(at.z, radius.z) : 0.f,
                       kRank >= 2 ? coordinate(at.y, radius.y) : 0.f, coordinate(at.x, radius.x),
                       coordinate(at.x + 1, radius.x));

    PlaneValue* to =
        static_cast<PlaneValue*>(taps.data) + taps.offset_of(0, first_channel + 2 * t, at);
    const int own_channels = at.x < taps.size.x ? channels - 2 * t : 0;
    const auto put = [&](PlaneValue* place, float here, float next) {
      const float pair[] = {at.x <= last_x ? here : 0.f, at.x < last_x ? next : 0.f};
      *reinterpret_cast<Words<PlaneValue, 2>*>(place) = narrowed<PlaneValue, 2>(pair);
    };
#pragma unroll 2
    for (int step = 0; step * kStep < channels; ++step, to += kStep * volume) {
      const Fragment h = apply<kPrecise>(out, step, hidden);
      if (step * kStep < own_channels) put(to, h.x, h.z);
      if (step * kStep + 1 < own_channels) put(to + volume, h.y, h.w);
    }
  }
}

}  // namespace filter

void generate_filter(Planes taps, Network network, cudaStream_t stream) {
  using namespace filter;
  const hyena::Tiling tiling(taps.size, {1, 1, kRows});
  const unsigned tiles = tiling.count(1);
  const int groups = ceil_div(taps.channels, kBlockChannels);
  const dim3 grid(std::min(ceil_div(tiles, kWarps), ceil_div(kMostBlocks, groups)), groups);
  tiled_filter<<<grid, kThreads, 0, stream>>>(taps, network, tiling, tiles);
  check_cuda(cudaGetLastError(), "tiled_filter");
}

}  // namespace seqsweep::tiled
