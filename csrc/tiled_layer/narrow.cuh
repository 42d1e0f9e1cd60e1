// The steps before and after the long convolution at hidden size 8, projections included.
//
// Math:   gate:   u = norm(conv(Wq x) * conv(Wk x)).
//         output: y = Wout (convolved * conv(Wv x)). Computing v again is cheaper than keeping it.
//         Projections are in tf32, or as three tf32 products each for fp32. The rest is in fp32.
// Layout: x and y have their channels last. Lane 4g + t holds channels 2t and 2t + 1 of four
//         neighbouring tokens from 4g on, which is how tensor cores take and give them.
// Work:   a warp takes 32 tokens along x and marches along y. It projects each row of x as it
//         comes, with the rows before and behind it in z, and adds them to the three rows of the
//         result that they reach. All of that stays in registers. In 1D it marches along x.
#pragma once

#include <algorithm>

#include "hyena/network.cuh"
#include "hyena/tiling.cuh"
#include "tiled/launch.cuh"
#include "tiled_layer/run.cuh"

namespace seqsweep::tiled {
namespace narrow {

using hyena::Fragment;

constexpr int kChannels = kNarrowChannels;
constexpr int kThreads = 128;
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kTokens = 4;  // of a lane
constexpr int kWindow = kTokens + 2;
constexpr int kWarpTokens = kTokens * kWarpSize / 4;
// A march takes two rows more than it gives, but short ones keep a small input's warps many.
constexpr int kLongestMarch = 32;
constexpr int kEnoughWarps = 8192;

struct Marches {
  int length;
  Int3 counts;
  unsigned total;
};

Marches marches_over(Planes planes) {
  const Int3 size = planes.size;
  Int3 counts = {size.z, size.y, ceil_div(size.x, kWarpTokens)};
  int& along = kRank == 1 ? counts.x : counts.y;
  const int length = std::clamp<int64_t>(planes.batch * counts.volume() / kEnoughWarps, 1,
                                         std::min(along, kLongestMarch));
  along = ceil_div(along, length);
  return {length, counts, grid_size(planes.batch * counts.volume())};
}

__device__ inline int own_channel() { return threadIdx.x % 4 * 2; }

// This lane's part of a matrix of [8, 8].
__device__ inline float2 matrix_part(const float* matrix) {
  const float* const row = matrix + threadIdx.x % kWarpSize * 2;
  const float2 part = {__ldg(row), __ldg(row + 1)};
  return kTokenValues == Values::fp32 ? part : hyena::network::round_to_tf32(part);
}

template <int N>
__device__ __forceinline__ void project(float2 (&out)[N], const float2 (&in)[N], float2 matrix) {
#pragma unroll
  for (int i = 0; i < N; i += 2) {
    const Fragment rows = {in[i].x, in[i].y, in[i + 1].x, in[i + 1].y};
    Fragment sum = {};
    if constexpr (kTokenValues == Values::fp32) {
      hyena::network::multiply_add_precisely(sum, rows, matrix);
    } else {
      hyena::multiply_add(sum, rows, matrix);
    }
    out[i] = {sum.x, sum.y};
    out[i + 1] = {sum.z, sum.w};
  }
}

// Calls begin(sample, at) for each row of this warp's march, and later finish(sample, at, parts)
// with that row of `Parts` of q, k and v after the short conv. The whole block calls it.
template <int First, int Parts, typename Begin, typename Finish>
__device__ __forceinline__ void march(Int3 size, NarrowInput input, Marches marches, Begin begin,
                                      Finish finish) {
  using Weights = Pack<float2, Parts>;
  __shared__ Weights weights[kTaps][kChannels / 2];
  for (int i = threadIdx.x; i < Parts * kChannels * kTaps; i += kThreads) {
    const int part = i / (kChannels * kTaps), channel = i / kTaps % kChannels;
    float2& pair = weights[i % kTaps][channel / 2].values[part];
    (channel % 2 ? pair.y : pair.x) = input.short_conv[First * kChannels * kTaps + i];
  }
  float2 matrices[Parts];
#pragma unroll
  for (int part = 0; part < Parts; ++part) {
    matrices[part] = matrix_part(input.qkv_weight + (First + part) * kChannels * kChannels);
  }
  __syncthreads();

  // A block's warps are neighbours in z, so they find each other's rows in the cache.
  unsigned index = blockIdx.x * kWarps + threadIdx.x / kWarpSize;
  if (index >= marches.total) return;
  const auto digit = [&](unsigned count) {
    const int found = index % count;
    index /= count;
    return found;
  };
  const int z = kRank == 3 ? digit(marches.counts.z) : 0;
  const int first_x = digit(marches.counts.x) * kWarpTokens * (kRank == 1 ? marches.length : 1);
  const int first_y = kRank > 1 ? digit(marches.counts.y) * marches.length : 0;
  const int sample = index;
  const int x = first_x + threadIdx.x % kWarpSize / 4 * kTokens;
  const int rows =
      min(marches.length, kRank == 1 ? ceil_div(size.x - first_x, kWarpTokens) : size.y - first_y);
  const auto row_at = [&](int row) {
    return kRank == 1 ? Int3{0, 0, x + row * kWarpTokens} : Int3{z, first_y + row, x};
  };

  constexpr int kReach = kTapsY / 2;
  constexpr int kPairs = kChannels / 2;
  const int64_t layer_step = size.offset_of({1, 0, 0}) * kPairs;
  const int64_t row_step =
      int64_t{kRank == 1 ? kWarpTokens : size.x} * kPairs - (kTapsZ - 1) * layer_step;
  const float2* from = reinterpret_cast<const float2*>(input.x + own_channel()) +
                       (sample * size.volume() +
                        size.offset_of(row_at(-kReach) + Int3{-(kTapsZ / 2), 0, -kTapsBefore})) *
                           kPairs;
  float2 next[kWindow];
  // Calls must come in the order of the march, since each moves `from` on.
  const auto fetch = [&](int row, int dz) {
    const Int3 at = row_at(row) + Int3{dz - kTapsZ / 2, 0, -kTapsBefore};
    const bool exists = row < rows + kReach && unsigned(at.z) < size.z && unsigned(at.y) < size.y;
    const unsigned width = exists ? size.x : 0;
#pragma unroll
    for (int i = 0; i < kWindow; ++i) {
      next[i] = unsigned(at.x + i) < width ? __ldg(from + i * kPairs) : float2{};
    }
    from += dz == kTapsZ - 1 ? row_step : layer_step;
  };

  fetch(-kReach, 0);
  float2 sums[kTapsY][Parts][kTokens] = {};  // of the rows from `row - kReach` on
#pragma unroll 1
  for (int row = -kReach; row < rows + kReach; ++row) {
    if (row >= kReach) begin(sample, row_at(row - kReach));
#pragma unroll 1
    for (int dz = 0; dz < kTapsZ; ++dz) {
      float2 projected[Parts][kWindow];
#pragma unroll
      for (int part = 0; part < Parts; ++part) project(projected[part], next, matrices[part]);
      const bool is_last = dz == kTapsZ - 1;
      fetch(row + is_last, is_last ? 0 : dz + 1);
#pragma unroll
      for (int tap = 0; tap < 3 * kTapsY; ++tap) {
        const Weights weight = weights[dz * 3 * kTapsY + tap][own_channel() / 2];
#pragma unroll
        for (int n = 0; n < Parts * kTokens; ++n) {
          const int part = n / kTokens, i = n % kTokens;
          float2& sum = sums[kTapsY - 1 - tap / 3][part][i];
          sum.x += weight.values[part].x * projected[part][i + tap % 3].x;
          sum.y += weight.values[part].y * projected[part][i + tap % 3].y;
        }
      }
    }
    if (row >= kReach) finish(sample, row_at(row - kReach), sums[0]);
#pragma unroll
    for (int n = 0; n < kTapsY * Parts * kTokens; ++n) {
      const int ahead = n / (Parts * kTokens), part = n / kTokens % Parts, i = n % kTokens;
      sums[ahead][part][i] = ahead + 1 < kTapsY ? sums[(ahead + 1) % kTapsY][part][i] : float2{};
    }
  }
}

__device__ inline float channel_mean(float2 own) {
  float sum = own.x + own.y;
  sum += __shfl_xor_sync(kWholeWarp, sum, 1);
  sum += __shfl_xor_sync(kWholeWarp, sum, 2);
  return sum * (1.f / kChannels);
}

__global__ void __launch_bounds__(kThreads, kRank == 1 ? 4 : 3)
    tiled_narrow_gate(Planes u, NarrowInput input, Norm norm, Marches marches) {
  const int channel = own_channel();
  const auto finish = [&](int sample, Int3 at, const float2(&parts)[2][kTokens]) {
    const float2 weight = {norm.weight[channel], norm.weight[channel + 1]};
    const float2 bias = {norm.bias[channel], norm.bias[channel + 1]};
    float even[kTokens], odd[kTokens];
#pragma unroll
    for (int i = 0; i < kTokens; ++i) {
      float2 value = {parts[0][i].x * parts[1][i].x, parts[0][i].y * parts[1][i].y};
      const float mean = channel_mean(value);
      value = {value.x - mean, value.y - mean};
      const float scale = rsqrtf(channel_mean({value.x * value.x, value.y * value.y}) + norm.eps);
      even[i] = value.x * scale * weight.x + bias.x;
      odd[i] = value.y * scale * weight.y + bias.y;
    }
    PlaneValue* const to = static_cast<PlaneValue*>(u.data) + u.offset_of(sample, channel, at);
    store_run(to, u.size.x - at.x, even);
    store_run(to + u.size.volume(), u.size.x - at.x, odd);
  };
  march<0, 2>(u.size, input, marches, [](int, Int3) {}, finish);
}

__global__ void __launch_bounds__(kThreads, 4)
    tiled_narrow_output(TokenValue* y, Planes convolved, NarrowInput input, const float* out_weight,
                        Marches marches) {
  const Int3 size = convolved.size;
  const float2 matrix = matrix_part(out_weight);
  Run<PlaneValue, kTokens> even_run, odd_run;
  const auto begin = [&](int sample, Int3 at) {
    const PlaneValue* const from = static_cast<const PlaneValue*>(convolved.data) +
                                   convolved.offset_of(sample, own_channel(), at);
    even_run.load(from, size.x - at.x);
    odd_run.load(from + size.volume(), size.x - at.x);
  };
  const auto finish = [&](int sample, Int3 at, const float2(&v)[1][kTokens]) {
    float even[kTokens], odd[kTokens];
    even_run.get(even);
    odd_run.get(odd);
    float2 gated[kTokens], result[kTokens];
#pragma unroll
    for (int i = 0; i < kTokens; ++i) gated[i] = {even[i] * v[0][i].x, odd[i] * v[0][i].y};
    project(result, gated, matrix);
    TokenValue* const to =
        y + (sample * size.volume() + size.offset_of(at)) * kChannels + own_channel();
#pragma unroll
    for (int i = 0; i < kTokens; ++i) {
      const float pair[] = {result[i].x, result[i].y};
      if (at.x + i < size.x) {
        *reinterpret_cast<Words<TokenValue, 2>*>(to + i * kChannels) =
            narrowed<TokenValue, 2>(pair);
      }
    }
  };
  march<2, 1>(size, input, marches, begin, finish);
}

}  // namespace narrow

void narrow_gate(Planes u, NarrowInput input, Norm norm, cudaStream_t stream) {
  using namespace narrow;
  const Marches marches = marches_over(u);
  launch(tiled_narrow_gate, "tiled_narrow_gate", ceil_div(marches.total, kWarps), kThreads, {},
         stream, u, input, norm, marches);
}

void narrow_output(void* y, Planes convolved, NarrowInput input, const float* out_weight,
                   cudaStream_t stream) {
  using namespace narrow;
  const Marches marches = marches_over(convolved);
  launch(tiled_narrow_output, "tiled_narrow_output", ceil_div(marches.total, kWarps), kThreads, {},
         stream, static_cast<TokenValue*>(y), convolved, input, out_weight, marches);
}

}  // namespace seqsweep::tiled
