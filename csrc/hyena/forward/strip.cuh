// How the tokens are divided among the warps at hidden size 8.
//
// Layout: x and y have their channels last. Lane 4g + t holds channels 2t and 2t + 1 of a few
//         neighbouring tokens, which is how tensor cores take and give them.
// Work:   a warp takes a strip that is 16 or 32 tokens wide along x, and walks down it along y, a
//         row at a time. In 1D the rows of a strip follow each other along x.
#pragma once

#include <algorithm>

#include "hyena/forward/launch.h"
#include "hyena/forward/tf32.cuh"
#include "hyena/run.cuh"

namespace seqsweep::hyena::narrow {

// Whether the short conv's taps are multiplied into the projection's weights. In fp16 the products
// could underflow, and the gated form's output norm would magnify their rounding in a few tokens.
constexpr bool kMerged = kRank > 1 && kTokenValues == Values::bf16 && !kGated;

constexpr int kChannels = kNarrowChannels;
constexpr int kPairs = kChannels / 2;
constexpr int kThreads = 128;
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kTokens = kMerged ? 2 : 4;  // of a lane
constexpr int kWindow = kTokens + 2;
constexpr int kWarpTokens = kTokens * kWarpSize / 4;
constexpr int kHalo = kTapsY / 2;  // rows that the short conv reads past each end of a strip
// Long strips read fewer halo rows in all, but a small input needs short ones to have enough warps.
constexpr int kLongestStrip = kMerged ? 64 : 32;
constexpr int kEnoughWarps = 8192;

struct Strips {
  int length;
  Int3 counts;
  unsigned total;
};

Strips strips_over(Planes planes) {
  const Int3 size = planes.size;
  Int3 counts = {size.z, size.y, ceil_div(size.x, kWarpTokens)};
  int& along = kRank == 1 ? counts.x : counts.y;
  const int length = std::clamp<int64_t>(planes.batch * counts.volume() / kEnoughWarps, 1,
                                         std::min(along, kLongestStrip));
  along = ceil_div(along, length);
  return {length, counts, grid_size(planes.batch * counts.volume())};
}

__device__ inline int own_channel() { return threadIdx.x % 4 * 2; }

// This lane's part of a matrix of [8, 8].
__device__ inline float2 matrix_part(const float* matrix) {
  const float* const row = matrix + threadIdx.x % kWarpSize * 2;
  const float2 part = {__ldg(row), __ldg(row + 1)};
  return kTokenValues == Values::fp32 ? part : round_to_tf32(part);
}

template <int N>
__device__ __forceinline__ void project(float2 (&out)[N], const float2 (&in)[N], float2 matrix) {
#pragma unroll
  for (int i = 0; i < N; i += 2) {
    const Fragment rows = {in[i].x, in[i].y, in[i + 1].x, in[i + 1].y};
    Fragment sum = {};
    if constexpr (kTokenValues == Values::fp32) {
      multiply_add_precisely(sum, rows, matrix);
    } else {
      multiply_add(sum, rows, matrix);
    }
    out[i] = {sum.x, sum.y};
    out[i + 1] = {sum.z, sum.w};
  }
}

// This lane's part of a warp's strip.
struct Strip {
  int sample, rows;
  Int3 first;

  __device__ Strip(Int3 size, Strips strips) {
    // A block's warps are neighbours in z, so they find each other's rows in the cache.
    unsigned index = blockIdx.x * kWarps + threadIdx.x / kWarpSize;
    const bool exists = index < strips.total;
    const auto digit = [&](unsigned count) {
      const int found = index % count;
      index /= count;
      return found;
    };
    first.z = kRank == 3 ? digit(strips.counts.z) : 0;
    first.x = digit(strips.counts.x) * kWarpTokens * (kRank == 1 ? strips.length : 1);
    first.y = kRank > 1 ? digit(strips.counts.y) * strips.length : 0;
    sample = index;
    const int remaining = kRank == 1 ? ceil_div(size.x - first.x, kWarpTokens) : size.y - first.y;
    rows = exists ? min(strips.length, remaining) : 0;
    first.x += threadIdx.x % kWarpSize / 4 * kTokens;
  }

  __device__ Int3 at(int row) const {
    return first + (kRank == 1 ? Int3{0, 0, row * kWarpTokens} : Int3{0, row, 0});
  }

  // The address in x of the first window that this lane reads. In the padding, it is not valid.
  __device__ const float2* start_in(const float* x, Int3 size) const {
    const Int3 corner = at(-kHalo) + Int3{-(kTapsZ / 2), 0, -kTapsBefore};
    return reinterpret_cast<const float2*>(x + own_channel()) +
           (sample * size.volume() + size.offset_of(corner)) * kPairs;
  }

  // Loads this lane's tokens and the two more that its short conv reads, with zeros for padding.
  __device__ __forceinline__ void load(float2 (&window)[kWindow], const float2* from, Int3 size,
                                       int row, int dz) const {
    const Int3 place = at(row) + Int3{dz - kTapsZ / 2, 0, -kTapsBefore};
    const bool exists =
        row < rows + kHalo && unsigned(place.z) < size.z && unsigned(place.y) < size.y;
#pragma unroll
    for (int i = 0; i < kWindow; ++i) {
      window[i] = exists && unsigned(place.x + i) < size.x ? __ldg(from + i * kPairs) : float2{};
    }
  }
};

}  // namespace seqsweep::hyena::narrow
