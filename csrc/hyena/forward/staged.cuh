// The filter network's layers in tf32, with their weights staged in shared memory.
#pragma once

#include "common/kernel.cuh"
#include "hyena/forward/launch.h"
#include "hyena/forward/tf32.cuh"

namespace seqsweep::hyena::filter {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kRows = 16;
constexpr int kStep = 8;  // features in one product, both in and out
constexpr int kSteps = kFilterWidth / kStep;

template <int Outputs>
struct StagedLinear {
  float2 weight[Outputs / kStep][kSteps][kWarpSize];
  float2 bias[Outputs / 2];
};

template <int Outputs>
__device__ void stage(StagedLinear<Outputs>& staged, Linear linear, int outputs) {
  for (int i = threadIdx.x; i < Outputs * kFilterWidth / 2; i += kThreads) {
    const int output = i / (kFilterWidth / 2);
    const int input = i % (kFilterWidth / 2) * 2;
    float2 weight = {};
    if (output < outputs) weight = {linear.weight[2 * i], linear.weight[2 * i + 1]};
    const int lane = output % kStep * 4 + input % kStep / 2;
    staged.weight[output / kStep][input / kStep][lane] = weight;
  }
  if (const int output = threadIdx.x; output < Outputs) {
    reinterpret_cast<float*>(staged.bias)[output] = output < outputs ? linear.bias[output] : 0.f;
  }
}

// Outputs 8 * step to 8 * step + 7 of a linear layer.
template <int Outputs>
__device__ Fragment apply(const StagedLinear<Outputs>& linear, int step,
                          const Fragment (&in)[kSteps]) {
  const int lane = threadIdx.x % kWarpSize;
  const float2 bias = linear.bias[step * kStep / 2 + lane % 4];
  Fragment sum = {bias.x, bias.y, bias.x, bias.y};
#pragma unroll
  for (int k = 0; k < kSteps; ++k) {
    multiply_add_precisely(sum, in[k], linear.weight[step][k][lane]);
  }
  return sum;
}

template <bool Precise>
__device__ Fragment sine(Fragment v) {
  // sinf would bring along a slow path for huge arguments, 48 times over.
  const auto one = [](float x) { return Precise ? sinpif(x * float(M_1_PI)) : __sinf(x); };
  return {one(v.x), one(v.y), one(v.z), one(v.w)};
}

__device__ inline void stage_embedding(float4 (&embed)[kFilterWidth], const Network& network) {
  if (threadIdx.x < kFilterWidth) embed[threadIdx.x] = network.embedding_of(threadIdx.x);
}

// What the last layer takes, at this lane's two taps.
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
        sine<true>({row_a + a.x * x0, row_b + b.x * x0, row_a + a.x * x1, row_b + b.x * x1});
  }
#pragma unroll
  for (int k = 0; k < kSteps; ++k) middle[k] = sine<true>(apply(first, k, hidden));
#pragma unroll
  for (int k = 0; k < kSteps; ++k) hidden[k] = sine<true>(apply(second, k, middle));
}

}  // namespace seqsweep::hyena::filter
