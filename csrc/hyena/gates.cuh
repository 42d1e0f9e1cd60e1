// The gated form's functions of one value.
#pragma once

#include <cuda_runtime.h>

namespace seqsweep::hyena {

// The lower bound on |q|^2 in q / |q|.
constexpr float kLeastSquare = 1e-24f;

__device__ inline float sigmoid(float x) { return __fdividef(1.f, 1.f + __expf(-x)); }

// RMSNorm(p / |q|) is p times this, from the mean of p squared and the sum of q squared.
__device__ inline float inner_scale(float mean_square, float q_square, float eps) {
  return rsqrtf(mean_square + eps * fmaxf(q_square, kLeastSquare));
}

}  // namespace seqsweep::hyena
