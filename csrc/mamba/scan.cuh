// Mamba2's scan of a few channels, by one warp, a chunk of 16 tokens at a time.
//
// Math:   for a head with steps d (Mamba's dt) and rate A, and within a chunk
//           E[t]  = exp(A (d[0] + ... + d[t]))
//           y[t]  = E[t] state c[t] + sum over s <= t of (E[t] / E[s]) d[s] (c[t] . b[s]) x[s]
//                   + skip x[t]
//           state = E[15] state + sum over s of (E[15] / E[s]) d[s] x[s] b[s]'.
//         Every sum is a product of 16x16 matrices of 16-bit values, added up in fp32.
// Layout: the state is [channel, n], in slices of 16 channels and tiles of 16 n. It never leaves
//         the registers. x is [channel, token], y is [token, channel], and c is [token, n].
// Work:   one warp does all of this, with no barrier. The caller supplies each chunk.
#pragma once

#include "common/approximate.cuh"
#include "common/matrix.cuh"
#include "mamba/launch.h"

namespace seqsweep::mamba {
namespace {

using Value = Element<kDtype>;
using Operand = Matrix<Value>;
using Second = Factor<Value>;

constexpr int kSlices = kChannels / kSide;
constexpr int kTiles = kState / kSide;

using Slices = Sums[kSlices];

// SiLU(2h) = h + h tanh(h). Where they can, callers halve their weights to get h at no cost.
__device__ inline float silu_of_twice(float half) { return fmaf(half, fast_tanh(half), half); }

__device__ __forceinline__ Sums silu_of_twice(const Sums& halves) {
  return sums_of([&](int i) { return silu_of_twice(halves.values[i]); });
}

// A head's decays in a chunk, as logarithms to the base 2.
struct alignas(16) Steps {
  float elapsed[kChunk];  // E[t]
  float start[kChunk];    // E[s] / d[s]
};

// Each half of a warp fills in one head, a token to a lane. A token past the end has no step.
__device__ inline void take_step(Steps* steps, float projected, bool exists, ScanWeights weights,
                                 int head) {
  const float biased = projected + __ldg(weights.step_bias + head);
  const float softplus = fmaxf(biased, 0.f) + log1pf(__expf(-fabsf(biased)));
  const float step = exists ? softplus : 0.f;
  const int token = lane_index() % kChunk;
  float elapsed = step * __expf(__ldg(weights.log_rate + head)) * float(-M_LOG2E);
#pragma unroll
  for (int distance = 1; distance < kChunk; distance *= 2) {
    const float earlier = __shfl_up_sync(kWholeWarp, elapsed, distance, kChunk);
    if (token >= distance) elapsed += earlier;
  }
  if (steps == nullptr) return;
  steps->elapsed[token] = elapsed;
  steps->start[token] = elapsed - __logf(step) * float(M_LOG2E);
}

// Which of the warp's heads has this half of a slice.
__host__ __device__ constexpr int head_of(int slice, int half) {
  return (2 * slice + half) * kHeads / (2 * kSlices);
}

// For each chunk call `begin`, then `read_state` and `update_state` for each tile, then `finish`.
// Without `Outputs`, call only `begin` and `update_state`, from the last chunk to the first: each
// token's decay up to the end is then known, and the state need not be scaled.
template <bool Outputs>
class Scan {
 public:
  // From the warp's part of a state, or from zeros.
  __device__ __forceinline__ explicit Scan(const float* from) {
    for_each_quarter([&](float* v, int index) {
      const float4 found = from ? reinterpret_cast<const float4*>(from)[index] : float4{};
      v[0] = found.x, v[1] = found.y, v[2] = found.z, v[3] = found.w;
    });
  }

  __device__ __forceinline__ void store(float* to) {
    for_each_quarter([&](const float* v, int index) {
      reinterpret_cast<float4*>(to)[index] = {v[0], v[1], v[2], v[3]};
    });
  }

  // The decay over all chunks so far, for each 8 channels.
  __device__ __forceinline__ void store_decays(float* to) const {
#pragma unroll
    for (int i = 0; i < 2 * kSlices; ++i) {
      if (lane_index() == i) to[i] = fast_exp2(elapsed_[head_of(i / 2, i % 2)]);
    }
  }

  __device__ __forceinline__ void begin(const Steps* steps, const Operand (&x)[kSlices]) {
    Operand gains[kHeads];
#pragma unroll
    for (int head = 0; head < kHeads; ++head) {
      const float end = steps[head].elapsed[kChunk - 1];
      elapsed_[head] += end;
      decay_[head] = fast_exp2(end);
      const float until = Outputs ? end : elapsed_[head];
      gains[head] = Operand::rounded(
          sums_of([&](int i) { return fast_exp2(until - steps[head].start[column_of(i)]); }));
    }
#pragma unroll
    for (int n = 0; n < kSlices * kInLane; n += 2) {
      const int slice = n / kInLane, i = n % kInLane;
      x_[slice] = x[slice];
      gained_[slice].words[i / 2] = word_product<Value>(
          x[slice].words[i / 2], gains[head_of(slice, row_half(i))].words[i / 2]);
    }
  }

  __device__ __forceinline__ void read_state(Slices& y, int tile, Operand c) const {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      multiply_add(y[slice], c, Operand::rounded(state_[slice][tile]));
    }
  }

  // b is [n, token].
  __device__ __forceinline__ void update_state(int tile, Second b) {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      Sums& state = state_[slice][tile];
#pragma unroll
      for (int i = 0; Outputs && i < kInLane; ++i)
        state.values[i] *= decay_[head_of(slice, row_half(i))];
      multiply_add(state, gained_[slice], b);
    }
  }

  // `pairs` is c[t] . b[s], as [t, s].
  __device__ __forceinline__ void finish(Slices& y, const Steps* steps, const Sums& pairs,
                                         const float (&skip)[kHeads]) const {
#pragma unroll
    for (int head = 0; head < kHeads; ++head) {
      const float elapsed[] = {steps[head].elapsed[row_of(0)], steps[head].elapsed[row_of(2)]};
      const Operand within = Operand::rounded(sums_of([&](int i) {
        if (column_half(i) > row_half(i)) return 0.f;
        const float decay = fast_exp2(elapsed[row_half(i)] - steps[head].start[column_of(i)]);
        const float weight = pairs.values[i] * decay;
        if (column_half(i) < row_half(i)) return weight;
        return column_of(i) < row_of(i)    ? weight
               : column_of(i) == row_of(i) ? weight + skip[head]
                                           : 0.f;
      }));
      const float kept[] = {fast_exp2(elapsed[0]), fast_exp2(elapsed[1])};
#pragma unroll
      for (int part = 0; part < 2 * kSlices; ++part) {
        const int slice = part / 2, half = part % 2;
        if (head_of(slice, half) != head) continue;
#pragma unroll
        for (int i = 4 * half; i < 4 * half + 4; ++i) y[slice].values[i] *= kept[row_half(i)];
        multiply_add(y[slice], within, Second::of(x_[slice]), half);
      }
    }
  }

 private:
  template <typename Body>
  __device__ __forceinline__ void for_each_quarter(Body body) {
#pragma unroll
    for (int i = 0; i < 2 * kSlices * kTiles; ++i) {
      body(state_[i / 2 / kTiles][i / 2 % kTiles].values + i % 2 * 4, i * kWarpSize + lane_index());
    }
  }

  Sums state_[kSlices][kTiles];
  Operand x_[kSlices], gained_[kSlices];
  float decay_[kHeads];
  float elapsed_[kHeads] = {};
};

// Multiplies y by SiLU of the gate, and returns the sums of squares of this lane's two tokens.
__device__ __forceinline__ float2 gate(Slices& y, const Slices& half_gates) {
  float squares[2] = {};
#pragma unroll
  for (int n = 0; n < kSlices * kInLane; ++n) {
    float& value = y[n / kInLane].values[n % kInLane];
    value *= silu_of_twice(half_gates[n / kInLane].values[n % kInLane]);
    squares[row_half(n % kInLane)] += value * value;
  }
  return {row_sum(squares[0]), row_sum(squares[1])};
}

}  // namespace
}  // namespace seqsweep::mamba
