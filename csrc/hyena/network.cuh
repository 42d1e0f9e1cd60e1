// The filter network on tensor cores, for 16 taps a warp.
#pragma once

#include "common/kernel.cuh"
#include "hyena/launch.h"
#include "hyena/mma.cuh"

namespace seqsweep::hyena::network {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kRows = 16;
constexpr int kStep = 8;  // features in one product, both in and out
constexpr int kSteps = kFilterWidth / kStep;
constexpr unsigned kMostBlocks = 2048;  // fills any GPU, yet each block reuses its weights

template <int Outputs>
struct StagedLinear {
  float2 weight[Outputs / kStep][kSteps][kWarpSize];
  float2 bias[Outputs / 2];
};

__device__ inline float round_to_tf32(float value) {
  return __uint_as_float((__float_as_uint(value) + 0x1000u) & 0xffffe000u);
}

__device__ inline float2 round_to_tf32(float2 v) {
  return {round_to_tf32(v.x), round_to_tf32(v.y)};
}

__device__ inline float4 round_to_tf32(float4 v) {
  return {round_to_tf32(v.x), round_to_tf32(v.y), round_to_tf32(v.z), round_to_tf32(v.w)};
}

// As three products, of each operand's tf32 part and what that leaves.
__device__ inline void multiply_add_precisely(Fragment& sum, Fragment a, float2 w) {
  const Fragment a_high = round_to_tf32(a);
  const float2 w_high = round_to_tf32(w);
  multiply_add(sum, {a.x - a_high.x, a.y - a_high.y, a.z - a_high.z, a.w - a_high.w}, w_high);
  multiply_add(sum, a_high, {w.x - w_high.x, w.y - w_high.y});
  multiply_add(sum, a_high, w_high);
}

template <bool Precise, int Outputs>
__device__ void stage(StagedLinear<Outputs>& staged, Linear linear, int outputs) {
  for (int i = threadIdx.x; i < Outputs * kFilterWidth / 2; i += kThreads) {
    const int output = i / (kFilterWidth / 2);
    const int input = i % (kFilterWidth / 2) * 2;
    float2 weight = {};
    if (output < outputs) weight = {linear.weight[2 * i], linear.weight[2 * i + 1]};
    const int lane = output % kStep * 4 + input % kStep / 2;
    staged.weight[output / kStep][input / kStep][lane] = Precise ? weight : round_to_tf32(weight);
  }
  if (const int output = threadIdx.x; output < Outputs) {
    reinterpret_cast<float*>(staged.bias)[output] = output < outputs ? linear.bias[output] : 0.f;
  }
}

// Outputs 8 * step to 8 * step + 7 of a linear layer.
template <bool Precise, int Outputs>
__device__ Fragment apply(const StagedLinear<Outputs>& linear, int step,
                          const Fragment (&in)[kSteps]) {
  const int lane = threadIdx.x % kWarpSize;
  const float2 bias = linear.bias[step * kStep / 2 + lane % 4];
  Fragment sum = {bias.x, bias.y, bias.x, bias.y};
#pragma unroll
  for (int k = 0; k < kSteps; ++k) {
    const float2 w = linear.weight[step][k][lane];
    if constexpr (Precise) {
      multiply_add_precisely(sum, in[k], w);
    } else {
      multiply_add(sum, round_to_tf32(in[k]), w);
    }
  }
  return sum;
}

template <bool Precise>
__device__ Fragment sine(Fragment v) {
  // sinf would bring along a slow path for huge arguments, 48 times over.
  const auto one = [](float x) { return Precise ? sinpif(x * float(M_1_PI)) : __sinf(x); };
  return {one(v.x), one(v.y), one(v.z), one(v.w)};
}

// For each feature, the weights of x, y and z, and the bias.
__device__ inline void stage_embedding(float4 (&embed)[kFilterWidth], Linear linear, int rank) {
  if (threadIdx.x < kFilterWidth) {
    const float* last = linear.weight + (threadIdx.x + 1) * rank - 1;
    embed[threadIdx.x] = {last[0], rank >= 2 ? last[-1] : 0.f, rank >= 3 ? last[-2] : 0.f,
                          linear.bias[threadIdx.x]};
  }
}

// What the last layer takes, at this lane's two taps.
template <bool Precise>
__device__ __forceinline__ void features(Fragment (&hidden)[kSteps],
                                         const float4 (&embed)[kFilterWidth],
                                         const StagedLinear<kFilterWidth>& first,
                                         const StagedLinear<kFilterWidth>& second, float z, float y,
                                         float x0, float x1) {
  const int t = threadIdx.x % 4;
  Fragment middle[kSteps];
#pragma unroll
  for (int k = 0; k < kSteps; ++k) {
    const float4 a = embed[k * kStep + 2 * t], b = embed[k * kStep + 2 * t + 1];
    const float row_a = a.w + a.z * z + a.y * y;
    const float row_b = b.w + b.z * z + b.y * y;
    hidden[k] =
        sine<Precise>({row_a + a.x * x0, row_b + b.x * x0, row_a + a.x * x1, row_b + b.x * x1});
  }
#pragma unroll
  for (int k = 0; k < kSteps; ++k) middle[k] = sine<Precise>(apply<Precise>(first, k, hidden));
#pragma unroll
  for (int k = 0; k < kSteps; ++k) hidden[k] = sine<Precise>(apply<Precise>(second, k, middle));
}

}  // namespace seqsweep::hyena::network
