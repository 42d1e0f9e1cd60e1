// Products of fp32 values on tensor cores.
#pragma once

#include "hyena/forward/mma.cuh"

namespace seqsweep::hyena {

__device__ inline float round_to_tf32(float value) {
  return __uint_as_float((__float_as_uint(value) + 0x1000u) & 0xffffe000u);
}

__device__ inline float2 round_to_tf32(float2 v) {
  return {round_to_tf32(v.x), round_to_tf32(v.y)};
}

__device__ inline float4 round_to_tf32(float4 v) {
  return {round_to_tf32(v.x), round_to_tf32(v.y), round_to_tf32(v.z), round_to_tf32(v.w)};
}

// 3xTF32: splits each operand into its tf32 part and a remainder, and sums three of the products.
__device__ inline void multiply_add_precisely(Fragment& sum, Fragment a, float2 w) {
  const Fragment a_high = round_to_tf32(a);
  const float2 w_high = round_to_tf32(w);
  multiply_add(sum, {a.x - a_high.x, a.y - a_high.y, a.z - a_high.z, a.w - a_high.w}, w_high);
  multiply_add(sum, a_high, {w.x - w_high.x, w.y - w_high.y});
  multiply_add(sum, a_high, w_high);
}

}  // namespace seqsweep::hyena
