// Each gate with its norm, forwards and backwards, for one channel of one token.
//
// A formula has up to three values: `a` and `b` in rows, and `plane`. It may replace any of them.
// `terms` gives what it needs the means of over the channels, and `statistics` turns those means
// into what `apply` takes. `apply` returns its terms of the gradients of the norm's weight and
// bias. Below, p is a norm's input, g is its output's gradient times its weight, and `along`
// measures the part of g that is parallel to p, which the norm removes.
#pragma once

#include "common/kernel.cuh"
#include "hyena/gates.cuh"
#include "hyena/layer.h"

namespace seqsweep::hyena {

enum Operands { kA = 1, kB = 2, kPlane = 4 };

struct Slot {
  float a, b, plane;
};

template <int Count>
using Means = Pack<float, Count>;

// a = q, b = k and plane = u's gradient, to the gradients of q and k.
struct PlainInnerGradient {
  static constexpr int kReads = kA | kB | kPlane, kWrites = kA | kB, kMeans = 4, kNormGradients = 2;

  // Products count from the first channel's, or their variance could be lost in their mean.
  __device__ static Means<4> terms(Slot v, Slot first, float weight) {
    const float p = __fmul_rn(v.a, v.b) - __fmul_rn(first.a, first.b), g = v.plane * weight;
    return {p, p * p, g, g * p};
  }

  __device__ static Means<4> statistics(Means<4> means, Slot first, Norm norm) {
    const auto [p, square, g, gp] = means.values;
    const float scale = rsqrtf(fmaxf(square - p * p, 0.f) + norm.eps);
    return {p + __fmul_rn(first.a, first.b), scale, g, scale * (gp - g * p)};
  }

  __device__ static float2 apply(Slot& v, Means<4> found, float weight) {
    const auto [mean, scale, mean_g, along] = found.values;
    const float normed = (__fmul_rn(v.a, v.b) - mean) * scale;
    const float grad_p = scale * (v.plane * weight - mean_g - normed * along);
    v = {grad_p * v.b, grad_p * v.a, v.plane};
    return {v.plane * normed, v.plane};
  }
};

// a = the output's gradient, b = v and plane = the convolved signal, to the output itself and the
// gradients of the other two.
struct PlainOuterGradient {
  static constexpr int kReads = kA | kB | kPlane, kWrites = kReads, kMeans = 0, kNormGradients = 0;

  __device__ static float2 apply(Slot& v, Means<1>, float) {
    v = {v.plane * v.b, v.a * v.plane, v.a * v.b};
    return {};
  }
};

// a = q and b = k, to plane = u.
struct GatedInner {
  static constexpr int kReads = kA | kB, kWrites = kPlane, kMeans = 2, kNormGradients = 0;

  __device__ static Means<2> terms(Slot v, Slot, float) {
    const float p = v.a * v.b * sigmoid(v.b);
    return {p * p, v.a * v.a};
  }

  __device__ static Means<2> statistics(Means<2> means, Slot, Norm norm) {
    return {inner_scale(means.values[0], means.values[1] * float(norm.channels), norm.eps)};
  }

  __device__ static float2 apply(Slot& v, Means<2> found, float weight) {
    v.plane = v.a * v.b * sigmoid(v.b) * found.values[0] * weight;
    return {};
  }
};

// With the slots of PlainInnerGradient.
struct GatedInnerGradient {
  static constexpr int kReads = kA | kB | kPlane, kWrites = kA | kB, kMeans = 4, kNormGradients = 1;

  __device__ static Means<4> terms(Slot v, Slot, float weight) {
    const float p = v.a * v.b * sigmoid(v.b);
    return {p * p, v.a * v.a, v.plane * weight * p};
  }

  __device__ static Means<4> statistics(Means<4> means, Slot, Norm norm) {
    const float q_square = means.values[1] * float(norm.channels);
    const float scale = inner_scale(means.values[0], q_square, norm.eps);
    const float along = means.values[2] * scale * scale;
    // The length of q reaches the result only through the norm's eps.
    return {scale, along, q_square > kLeastSquare ? along * norm.eps * float(norm.channels) : 0.f};
  }

  __device__ static float2 apply(Slot& v, Means<4> found, float weight) {
    const auto [scale, along, along_q, unused] = found.values;
    const float gate = sigmoid(v.b), p = v.a * v.b * gate, grad_p = v.plane * weight - p * along;
    v = {scale * (grad_p * v.b * gate - v.a * along_q),
         scale * grad_p * v.a * gate * (1.f + v.b * (1.f - gate)), v.plane};
    return {v.plane * p * scale};
  }
};

// b = v and plane = the convolved signal, to a = the output.
struct GatedOuter {
  static constexpr int kReads = kB | kPlane, kWrites = kA, kMeans = 1, kNormGradients = 0;

  __device__ static Means<1> terms(Slot v, Slot, float) {
    const float p = v.plane * sigmoid(v.b);
    return {p * p};
  }

  __device__ static Means<1> statistics(Means<1> means, Slot, Norm norm) {
    return {rsqrtf(means.values[0] + norm.eps)};
  }

  __device__ static float2 apply(Slot& v, Means<1> found, float weight) {
    v.a = v.plane * sigmoid(v.b) * found.values[0] * weight;
    return {};
  }
};

// With the slots of PlainOuterGradient.
struct GatedOuterGradient {
  static constexpr int kReads = kA | kB | kPlane, kWrites = kReads, kMeans = 2, kNormGradients = 1;

  __device__ static Means<2> terms(Slot v, Slot, float weight) {
    const float p = v.plane * sigmoid(v.b);
    return {p * p, v.a * weight * p};
  }

  __device__ static Means<2> statistics(Means<2> means, Slot, Norm norm) {
    const float scale = rsqrtf(means.values[0] + norm.eps);
    return {scale, means.values[1] * scale * scale};
  }

  __device__ static float2 apply(Slot& v, Means<2> found, float weight) {
    const auto [scale, along] = found.values;
    const float gate = sigmoid(v.b), p = v.plane * gate, grad = v.a;
    const float grad_p = scale * (grad * weight - p * along);
    v = {p * scale * weight, grad_p * p * (1.f - gate), grad_p * gate};
    return {grad * p * scale};
  }
};

}  // namespace seqsweep::hyena
