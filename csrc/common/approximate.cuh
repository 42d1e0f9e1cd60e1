// Functions of one instruction each.
#pragma once

#include <cuda_runtime.h>

namespace seqsweep {

// To a relative error of 2^-11, so only for results that end in 16 bits.
__device__ inline float fast_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// Right to the last bit or two, but subnormal results become 0.
__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Likewise.
__device__ inline float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace seqsweep
