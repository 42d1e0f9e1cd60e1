// From a warp's sums to the output: the sum over a cluster, alpha, the bias and the residual.
#pragma once

#include "low_precision/conv/accumulator.cuh"

namespace seqsweep::conv {

// Warp w of every block sends its sums to block w % splits, which adds them in the order of the
// blocks. Returns whether this warp has the totals. Nothing is sent after the barrier, so any block
// may then exit.
template <int kSums>
__device__ bool sum_over_cluster(float (&sums)[kSums], uint32_t buffer, int splits, int warp) {
  constexpr int kQuadBytes = kWarpSize * sizeof(float4), kWarpBytes = kSums / 4 * kQuadBytes;
  const int owner = warp % splits;
  const uint32_t first = buffer + (warp - owner) * kWarpBytes + threadIdx.x % kWarpSize * 16;
  ptx::await_cluster_start();
#pragma unroll
  for (int i = 0; i < kSums; i += 4) {
    ptx::store_to_block(owner, first + blockIdx.x * kWarpBytes + i / 4 * kQuadBytes,
                        {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
    sums[i] = sums[i + 1] = sums[i + 2] = sums[i + 3] = 0;
  }
  ptx::sync_cluster();
  if (owner != int(blockIdx.x)) return false;
#pragma unroll 1
  for (int rank = 0; rank < splits; ++rank) {
#pragma unroll
    for (int i = 0; i < kSums; i += 4) {
      const float4 part = ptx::load_shared(first + rank * kWarpBytes + i / 4 * kQuadBytes);
      sums[i] += part.x;
      sums[i + 1] += part.y;
      sums[i + 2] += part.z;
      sums[i + 3] += part.w;
    }
  }
  return true;
}

// Two neighbouring channels in bf16, the first in the low half.
using Pair = uint32_t;

__device__ inline float first_of(Pair pair) { return __uint_as_float(pair << 16); }
__device__ inline float second_of(Pair pair) { return __uint_as_float(pair & 0xffff0000); }

__device__ inline Pair round_to_pair(float first, float second) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
  return reinterpret_cast<const Pair&>(pair);
}

// Lane i has the bias of the tile's channels 2i and 2i + 1. They stay apart until the tile is
// stored: joining them would wait for their loads before the first product.
struct Bias {
  uint32_t first, second;
};

__device__ inline Bias load_bias(const Epilogue& e, const Geometry& g, Corner corner) {
  const auto* const bias = static_cast<const uint16_t*>(e.bias);
  const int channel = corner.channel + threadIdx.x % kWarpSize * 2;
  return {bias && channel < g.out_channels ? bias[channel] : 0u,
          bias && channel + 1 < g.out_channels ? bias[channel + 1] : 0u};
}

// Among four neighbouring lanes, word j of lane i becomes word i of lane j.
__device__ inline uint4 transposed(uint4 v) {
  const auto trade = [](uint32_t& low, uint32_t& high, int distance) {
    const bool is_upper = threadIdx.x & distance;
    const uint32_t got = __shfl_xor_sync(kWholeWarp, is_upper ? low : high, distance);
    low = is_upper ? got : low;
    high = is_upper ? high : got;
  };
  trade(v.x, v.y, 1);
  trade(v.z, v.w, 1);
  trade(v.x, v.z, 2);
  trade(v.y, v.w, 2);
  return v;
}

// One position's channels, 16 bytes a lane. `channels` is how many it has from `out` on.
template <int kPairs>
__device__ void store_wide(const Pair (&pairs)[kPairs], uint16_t* out, int channels) {
#pragma unroll
  for (int i = 0; i < kPairs; i += 4) {
    const uint4 eight = transposed({pairs[i], pairs[i + 1], pairs[i + 2], pairs[i + 3]});
    const int channel = 8 * (i + threadIdx.x % 4);
    if (channel < channels) ptx::store_global(out + channel, eight);
  }
}

// The same for channels that lie `stride` apart. All loads come first: `out` may be `residual`.
template <int kPairs>
__device__ void store_strided(Pair (&pairs)[kPairs], uint16_t* out, const uint16_t* residual,
                              int64_t stride, int channels) {
  const int own = threadIdx.x % 4 * 2;
  channels -= own;
  if (residual) {
    residual += own * stride;
#pragma unroll
    for (int i = 0; i < kPairs; ++i, residual += 8 * stride) {
      const Pair first = 8 * i < channels ? residual[0] : 0;
      const Pair second = 8 * i + 1 < channels ? residual[stride] : 0;
      pairs[i] = round_to_pair(first_of(pairs[i]) + first_of(first),
                               second_of(pairs[i]) + first_of(second));
    }
  }
  out += own * stride;
#pragma unroll
  for (int i = 0; i < kPairs; ++i, out += 8 * stride) {
    if (8 * i < channels) out[0] = uint16_t(pairs[i]);
    if (8 * i + 1 < channels) out[stride] = uint16_t(pairs[i] >> 16);
  }
}

template <int kSums>
__device__ void store_tile(const float (&sums)[kSums], float alpha, Bias bias, const Schedule& s,
                           const Epilogue& e, Corner corner, int warp) {
  const Geometry& g = s.g;
  const int lane = threadIdx.x % kWarpSize;
  // The shuffle keeps all that follows from this out of registers while the products run.
  const int first_position = __shfl_sync(kWholeWarp, 16 * warp, 0) + lane / 4;
  Pair pairs[2][kSums / 4];
#pragma unroll
  for (int i = 0; i < kSums / 4; ++i) {
    const Pair added = __shfl_sync(kWholeWarp, bias.first | bias.second << 16, 4 * i + lane % 4);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      pairs[row][i] = round_to_pair(fmaf(alpha, sums[4 * i + 2 * row], first_of(added)),
                                    fmaf(alpha, sums[4 * i + 2 * row + 1], second_of(added)));
    }
  }
  auto* const out = static_cast<uint16_t*>(e.out);
  const auto* const residual = static_cast<const uint16_t*>(e.residual);
  const bool is_wide =
      !residual && g.out_channels % 8 == 0 && reinterpret_cast<uintptr_t>(out) % 16 == 0;
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const InBox at(s.plan, first_position + 8 * row);
    const int frame = corner.frame + at.frame, y = corner.y + at.y, x = corner.x + at.x;
    const bool exists = at.frame < s.plan.frames && frame < g.batch * g.t.output &&
                        y < g.y.output && x < g.x.output;
    const int channels = exists ? g.out_channels - corner.channel : 0;
    const int position = exists ? (frame * g.y.output + y) * g.x.output + x : 0;
    int64_t start = int64_t{position} * g.out_channels + corner.channel, stride = 1;
    if (is_wide) {
      store_wide(pairs[row], out + start, channels);
      continue;
    }
    if (residual) {
      int sample = frame;
      s.frames.divmod(sample);
      stride = g.t.output * g.y.output * g.x.output;
      start = (int64_t{sample} * (g.out_channels - 1) + corner.channel) * stride + position;
    }
    store_strided(pairs[row], out + start, residual ? residual + start : nullptr, stride, channels);
  }
}

}  // namespace seqsweep::conv
