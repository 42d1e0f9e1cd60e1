// The projection and the short conv at hidden size 8, in two forms.
//
// Math:   conv(W x), for `Parts` of q, k and v from `First` on.
// Work:   the whole block calls `convolve`, and each warp walks down its strip: see strip.cuh. It
//         adds a row of x, and that row's neighbours in z, to the three rows of the result that
//         depend on them. Those sums stay in registers. For each row of the result it calls
//         begin(sample, at), and then finish(sample, at, parts) once the row is complete.
#pragma once

#include "common/prefetch.cuh"
#include "hyena/forward/mma.cuh"
#include "hyena/forward/strip.cuh"

namespace seqsweep::hyena::narrow {

constexpr int kRowsAhead = 6;  // One row in flight for each warp would leave memory idle.

// Projects in tf32, or as three tf32 products each for fp32, and then convolves in fp32.
template <int First, int Parts, typename Begin, typename Finish>
  requires(!kMerged && Parts > 0)
__device__ __forceinline__ void convolve(Int3 size, NarrowInput input, Strips strips, Begin begin,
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

  const Strip strip(size, strips);
  if (strip.rows == 0) return;
  const int64_t z_step = size.offset_of({1, 0, 0}) * kPairs;
  const int64_t row_step =
      int64_t{kRank == 1 ? kWarpTokens : size.x} * kPairs - (kTapsZ - 1) * z_step;
  const float2* from = strip.start_in(input.x, size);
  float2 next[kWindow];
  // Calls must come in the order of the rows, since each moves `from` on.
  const auto fetch = [&](int row, int dz) {
    strip.load(next, from, size, row, dz);
    from += dz == kTapsZ - 1 ? row_step : z_step;
  };

  fetch(-kHalo, 0);
  float2 sums[kTapsY][Parts][kTokens] = {};  // of the rows from `row - kHalo` on
#pragma unroll 1
  for (int row = -kHalo; row < strip.rows + kHalo; ++row) {
    if (row >= kHalo) begin(strip.sample, strip.at(row - kHalo));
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
    if (row >= kHalo) finish(strip.sample, strip.at(row - kHalo), sums[0]);
#pragma unroll
    for (int n = 0; n < kTapsY * Parts * kTokens; ++n) {
      const int ahead = n / (Parts * kTokens), part = n / kTokens % Parts, i = n % kTokens;
      sums[ahead][part][i] = ahead + 1 < kTapsY ? sums[(ahead + 1) % kTapsY][part][i] : float2{};
    }
  }
}

// Multiplies the projection's weights by each tap, so that tensor cores do both steps, in bf16.
template <int First, int Parts, typename Begin, typename Finish>
  requires(kMerged && Parts > 0)
__device__ __forceinline__ void convolve(Int3 size, NarrowInput input, Strips strips, Begin begin,
                                         Finish finish) {
  const Strip strip(size, strips);
  if (strip.rows == 0) return;
  const int64_t z_step = size.offset_of({1, 0, 0}) * kPairs, row_step = int64_t{size.x} * kPairs;
  const float2* from = strip.start_in(input.x, size);
  float2 next[kTapsZ][kWindow];
  const auto fetch = [&](int row) {
#pragma unroll
    for (int dz = 0; dz < kTapsZ; ++dz) strip.load(next[dz], from + dz * z_step, size, row, dz);
    const int token = threadIdx.x % 2;
    if (row + kRowsAhead < min(strip.rows + kHalo, size.y - strip.first.y) &&
        strip.first.x + token < size.x) {
      prefetch_into_l2(from + kTapsZ / 2 * z_step + kRowsAhead * row_step +
                       (kTapsBefore + token) * kPairs);
    }
    from += row_step;
  };
  fetch(-kHalo);

  uint32_t weights[Parts][kTaps];
#pragma unroll
  for (int part = 0; part < Parts; ++part) {
    const int output = (First + part) * kChannels + threadIdx.x % kWarpSize / 4;
    const float* const pair = input.qkv_weight + output * kChannels + own_channel();
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const float weight = __ldg(input.short_conv + output * kTaps + tap);
      weights[part][tap] = word_of<__nv_bfloat16>({__ldg(pair) * weight, __ldg(pair + 1) * weight});
    }
  }

  Fragment sums[kTapsY][Parts] = {};  // of the rows from `row - kHalo` on
#pragma unroll 1
  for (int row = -kHalo; row < strip.rows + kHalo; ++row) {
    if (row >= kHalo) begin(strip.sample, strip.at(row - kHalo));
    uint32_t words[kTapsZ][kWindow];
#pragma unroll
    for (int i = 0; i < kTapsZ * kWindow; ++i) {
      words[i / kWindow][i % kWindow] = word_of<__nv_bfloat16>(next[i / kWindow][i % kWindow]);
    }
    fetch(row + 1);
#pragma unroll
    for (int i = 0; i < kTaps * Parts; ++i) {
      const int part = i % Parts, dy = i / Parts % kTapsY, dx = i / (Parts * kTapsY) % 3;
      const int dz = i / (Parts * kTapsY * 3);
      multiply_add<__nv_bfloat16>(sums[kTapsY - 1 - dy][part], {words[dz][dx], words[dz][dx + 1]},
                                  weights[part][(dz * kTapsY + dy) * 3 + dx]);
    }
    float2 done[Parts][kTokens];
#pragma unroll
    for (int part = 0; part < Parts; ++part) {
      done[part][0] = {sums[0][part].x, sums[0][part].y};
      done[part][1] = {sums[0][part].z, sums[0][part].w};
#pragma unroll
      for (int ahead = 1; ahead < kTapsY; ++ahead) sums[ahead - 1][part] = sums[ahead][part];
      sums[kTapsY - 1][part] = {};
    }
    if (row >= kHalo) finish(strip.sample, strip.at(row - kHalo), done);
  }
}

}  // namespace seqsweep::hyena::narrow
