// The gated form's functions of one value.
#pragma once

#include <cmath>

#include "common/approximate.cuh"

namespace seqsweep::hyena {

// The lower bound on |q|^2 in q / |q|.
constexpr float kLeastSquare = 1e-24f;

__device__ inline float sigmoid(float x) {
  return fast_reciprocal(1.f + fast_exp2(x * float(-M_LOG2E)));
}

// RMSNorm(p / |q|) is p times this, from the mean of p squared and the sum of q squared.
__device__ inline float inner_scale(float mean_square, float q_square, float eps) {
  return rsqrtf(mean_square + eps * fmaxf(q_square, kLeastSquare));
}

}  // namespace seqsweep::hyena
