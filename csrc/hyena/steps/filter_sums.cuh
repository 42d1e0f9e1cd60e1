// A warp's sums for the gradients of the filter network, and where they go in the end.
#pragma once

#include "common/matrix.cuh"
#include "hyena/steps/launch.h"

namespace seqsweep::hyena {
namespace {

using Bf16 = __nv_bfloat16;

constexpr int kLayers = 3;  // that end in a sine. The last layer comes after them
constexpr int kTiles = kFilterWidth / kSide;
static_assert(kSliceChannels == kFilterWidth);

struct FilterSums {
  Sums weights[kLayers][kTiles][kTiles];  // of the layers after the embedding: [output, input]
  Sums weighed[kLayers + 1][kTiles];      // by the coordinates' rows, in the first half
  float3 of_mask[kTiles][2];

  // `slopes` is [output, tap], and `inputs` are [input, tap].
  __device__ __forceinline__ void add(int layer, int tile, Matrix<Bf16> slopes,
                                      const Factor<Bf16> (&inputs)[kTiles],
                                      Factor<Bf16> coordinates) {
    multiply_add(weighed[layer][tile], slopes, coordinates, 0);
#pragma unroll
    for (int k = 0; layer > 0 && k < kTiles; ++k)
      multiply_add(weights[layer - 1][tile][k], slopes, inputs[k]);
  }

  __device__ __forceinline__ void add_to_mask(int tile, int half, float product, float3 squares) {
    float3& sum = of_mask[tile][half];
    sum = {sum.x + product * squares.x, sum.y + product * squares.y, sum.z + product * squares.z};
  }

  __device__ __forceinline__ void store_hidden(float* to) const {
    for_each_output(0, kFilterWidth, [&](int tile, int half, int output) {
      const int axis = lane_index() % 4;
      if (axis >= 1 && axis <= kRank) to[(output + 1) * kRank - axis] = total(0, tile, half);
      if (axis == 0) to[kFilterWidth * kRank + output] = total(0, tile, half);
    });
#pragma unroll
    for (int layer = 1; layer < kLayers; ++layer) {
      const int start = kFilterWidth * (kRank + 1 + (layer - 1) * (kFilterWidth + 1));
      store_linear(to + start, layer, 0, kFilterWidth);
    }
  }

  __device__ __forceinline__ void store_channels(float* to, const Network& network, int first,
                                                 int channels) const {
    store_linear(to, kLayers, first, channels);
#pragma unroll
    for (int n = 0; kGated && n < 2 * kTiles * kRank; ++n) {
      const int tile = n / 2 % kTiles, half = n % 2, from_end = n / (2 * kTiles);
      const float3 own = of_mask[tile][half];
      const float sum = row_sum(from_end == 0 ? own.x : from_end == 1 ? own.y : own.z);
      const int channel = first + tile * kSide + row_of(2 * half),
                index = (kRank - 1 - from_end) * channels + channel;
      if (channel >= channels || lane_index() % 4 != 0) continue;
      const float deviation = network.deviation[index];
      to[(kFilterWidth + 1) * channels + index] = sum / (deviation * deviation * deviation);
    }
  }

 private:
  // Lane 4g + t has the sum that is weighed by 1, x, y or z for t from 0 to 3.
  __device__ __forceinline__ float total(int layer, int tile, int half) const {
    return weighed[layer][tile].values[2 * half] + weighed[layer][tile].values[2 * half + 1];
  }

  template <typename Body>
  __device__ __forceinline__ static void for_each_output(int first, int outputs, Body body) {
#pragma unroll
    for (int n = 0; n < 2 * kTiles; ++n) {
      const int output = first + n / 2 * kSide + row_of(n % 2 * 2);
      if (output < outputs) body(n / 2, n % 2, output);
    }
  }

  // [outputs, width] and then [outputs], of which the warp has those from `first` on.
  __device__ __forceinline__ void store_linear(float* to, int layer, int first, int outputs) const {
    for_each_output(first, outputs, [&](int tile, int half, int output) {
#pragma unroll
      for (int n = 0; n < kTiles * kInLane; ++n) {
        const int k = n / kInLane, i = n % kInLane;
        if (row_half(i) != half) continue;
        to[output * kFilterWidth + k * kSide + column_of(i)] =
            weights[layer - 1][tile][k].values[i];
      }
      if (lane_index() % 4 == 0) to[outputs * kFilterWidth + output] = total(layer, tile, half);
    });
  }
};

}  // namespace
}  // namespace seqsweep::hyena
