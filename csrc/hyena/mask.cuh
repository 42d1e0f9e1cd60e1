// The gated form's mask on its filter: exp(-0.5 * the sum over axes of (t / deviation)^2).
#pragma once

#include "common/kernel.cuh"
#include "hyena/layer.h"

namespace seqsweep::hyena {

// What each axis's t^2 is multiplied by, and 0 for an axis that the data lacks.
__device__ inline float3 mask_exponents(const Network& network, int channels, int channel) {
  const auto of = [&](int from_end) {
    if (from_end > kRank) return 0.f;
    const float deviation = network.deviation[(kRank - from_end) * channels + channel];
    return -0.5f / (deviation * deviation);
  };
  return {of(1), of(2), of(3)};
}

__device__ inline float3 squared_coordinates(const Network& network, Int3 at) {
  const float x = Network::coordinate(at.x, network.radius.x),
              y = Network::coordinate(at.y, network.radius.y),
              z = Network::coordinate(at.z, network.radius.z);
  return {x * x, y * y, z * z};
}

__device__ inline float mask(float3 exponents, float3 squares) {
  return __expf(exponents.x * squares.x + (exponents.y * squares.y + exponents.z * squares.z));
}

}  // namespace seqsweep::hyena
