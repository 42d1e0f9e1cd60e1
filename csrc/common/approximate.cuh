// Functions of one instruction each, for results that end in 16 bits.
#pragma once

#include <cuda_runtime.h>

namespace seqsweep {

// To a relative error of 2^-11.
__device__ inline float fast_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// Subnormal results become 0.
__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace seqsweep
