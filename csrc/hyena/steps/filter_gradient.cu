// The gradients of the filter network's weights, from the gradient of the taps.
//
// Math:   the network is evaluated again, in fp16 as forwards, and differentiated in bf16, whose
//         range a gradient needs. Every sum over taps is a product on tensor cores. That with the
//         rows 1, x, y and z gives the biases' gradients and the embedding's.
// Layout: activations are [tap, feature], and are transposed for the sums over taps.
// Work:   a warp takes 16 taps at a time, and a slice of 32 channels. Each slice goes through the
//         whole network, since the hidden layers' gradients are linear in the channels.

#include "common/launch.cuh"
#include "common/matrix.cuh"
#include "hyena/mask.cuh"
#include "hyena/run.cuh"
#include "hyena/steps/filter_sums.cuh"

namespace seqsweep::hyena {
namespace {

constexpr int kWarps = 4;

struct Shared {
  float4 embed[kFilterWidth];  // the weights of x, y and z, and the bias
  float bias[2][kFilterWidth];
  Factor<__half> forwards[2][kTiles][kTiles][kWarpSize];  // [layer, output, input]
  Factor<Bf16> backwards[2][kTiles][kTiles][kWarpSize];   // [layer, input, output]
  Factor<Bf16> out[kTiles][kTiles][kWarpSize];            // [feature, channel]
  float3 exponents[kSliceChannels];

  __device__ void fill(const Network& network, int first, int channels) {
    static_assert(kWarps == kTiles * kTiles);
    const int warp = threadIdx.x / kWarpSize, down = warp / kTiles, across = warp % kTiles;
    const auto row = [&](int i) { return down * kSide + row_of(i); };
    const auto column = [&](int i) { return across * kSide + column_of(i); };
#pragma unroll
    for (int layer = 0; layer < 2; ++layer) {
      const Linear linear = layer ? network.second : network.first;
      forwards[layer][down][across][lane_index()] = factor_of<__half>(
          [&](int i) { return linear.weight[row(i) * kFilterWidth + column(i)]; });
      backwards[layer][down][across][lane_index()] =
          factor_of<Bf16>([&](int i) { return linear.weight[column(i) * kFilterWidth + row(i)]; });
      if (warp == 0) bias[layer][lane_index()] = linear.bias[lane_index()];
    }
    out[down][across][lane_index()] = factor_of<Bf16>([&](int i) {
      const int channel = first + column(i);
      return channel < channels ? network.out.weight[channel * kFilterWidth + row(i)] : 0.f;
    });
    if (warp == 1) embed[lane_index()] = network.embedding_of(lane_index());
    if (kGated && warp == 2) {
      exponents[lane_index()] =
          mask_exponents(network, channels, min(first + lane_index(), channels - 1));
    }
  }

 private:
  template <typename T, typename Value>
  __device__ static Factor<T> factor_of(Value value) {
    return Factor<T>::of(Matrix<T>::rounded(sums_of(value)));
  }
};

// What the way back needs of each layer.
struct Activations {
  Factor<Bf16> sines[kLayers][kTiles];  // [feature, tap]
  Matrix<__half> cosines[kLayers][kTiles];

  __device__ __forceinline__ Activations(const Shared& shared, const Network& network, Int3 at) {
    const float y = Network::coordinate(at.y, network.radius.y),
                z = Network::coordinate(at.z, network.radius.z);
    const float x[] = {Network::coordinate(at.x + row_of(0), network.radius.x),
                       Network::coordinate(at.x + row_of(2), network.radius.x)};
    Matrix<__half> inputs[kTiles], outputs[kTiles];
#pragma unroll
    for (int layer = 0; layer < kLayers; ++layer) {
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        Sums angles = sums_of([&](int i) {
          const int feature = tile * kSide + column_of(i);
          if (layer > 0) return shared.bias[layer - 1][feature];
          const float4 w = shared.embed[feature];
          return w.w + w.z * z + w.y * y + w.x * x[row_half(i)];
        });
#pragma unroll
        for (int k = 0; layer > 0 && k < kTiles; ++k) {
          multiply_add(angles, inputs[k], shared.forwards[layer - 1][tile][k][lane_index()]);
        }
        const Sums values = sums_of([&](int i) { return __sinf(angles.values[i]); });
        outputs[tile] = Matrix<__half>::rounded(values);
        sines[layer][tile] = Factor<Bf16>::of(Matrix<Bf16>::rounded(values).transposed());
        cosines[layer][tile] =
            Matrix<__half>::rounded(sums_of([&](int i) { return __cosf(angles.values[i]); }));
      }
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) inputs[tile] = outputs[tile];
    }
  }
};

// [8, tap]: the rows 1 and 0, and then x, y and z, each as its bf16 and what that leaves.
__device__ __forceinline__ Factor<Bf16> coordinates_of(const Network& network, Int3 at) {
  const int axis = row_of(0) / 2;
  const float other = axis == 0   ? 1.f
                      : axis == 2 ? Network::coordinate(at.y, network.radius.y)
                                  : Network::coordinate(at.z, network.radius.z);
  return Factor<Bf16>::of(Matrix<Bf16>::rounded(sums_of([&](int i) {
    const float value =
        axis == 1 ? Network::coordinate(at.x + column_of(i), network.radius.x) : other;
    return row_of(0) % 2 ? value - float(Bf16(value)) : value;
  })));
}

// 16 channels of 16 taps as they were loaded, with zeros past the ends.
struct Taps {
  Words<PlaneValue, 2> pairs[kInLane / 2];

  __device__ __forceinline__ void load(const void* data, Planes shape, int first, Int3 at) {
#pragma unroll
    for (int i = 0; i < kInLane; i += 2) {
      const PlaneValue* const from = static_cast<const PlaneValue*>(data) +
                                     shape.offset_of(0, first + row_of(i), at) + column_of(i);
      const bool exists = first + row_of(i) < shape.channels && at.x + column_of(i) < shape.size.x;
      pairs[i / 2] =
          exists ? *reinterpret_cast<const Words<PlaneValue, 2>*>(from) : Words<PlaneValue, 2>{};
    }
  }

  __device__ __forceinline__ float operator[](int i) const {
    float values[2];
    widen<PlaneValue, 2>(values, pairs[i / 2]);
    return values[i % 2];
  }
};

__global__ void __launch_bounds__(kWarps* kWarpSize, 2)
    hyena_filter_gradients(FilterGradients gradients, Planes grad, const void* taps,
                           Network network, unsigned tiles_in_row) {
  __shared__ Shared shared;
  const unsigned slices = ceil_div(grad.channels, kSliceChannels), slice = blockIdx.x % slices;
  const unsigned part = blockIdx.x / slices * kWarps + threadIdx.x / kWarpSize;
  const int first = slice * kSliceChannels, last_x = (kCausal ? 1 : 2) * network.radius.x;
  shared.fill(network, first, grad.channels);
  __syncthreads();
  if (part >= gradients.parts) return;

  FilterSums sums = {};
  const unsigned tiles = grad.size.z * grad.size.y * tiles_in_row;
#pragma unroll 1
  for (unsigned number = part; number < tiles; number += gradients.parts) {
    const unsigned row = kRank == 1 ? 0 : number / tiles_in_row;
    const Int3 at = {kRank == 3 ? int(row / grad.size.y) : 0,
                     int(kRank == 3 ? row % grad.size.y : row),
                     int(number - row * tiles_in_row) * kSide};
    Taps slopes[kTiles], values[kTiles];
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      slopes[tile].load(grad.data, grad, first + tile * kSide, at);
      if constexpr (kGated) values[tile].load(taps, grad, first + tile * kSide, at);
    }
    const Activations found(shared, network, at);
    const Factor<Bf16> coordinates = coordinates_of(network, at);

    Sums deltas[kTiles] = {};
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      if (first + tile * kSide >= grad.channels) break;
      const auto unmasked = Matrix<Bf16>::rounded(sums_of([&](int i) {
        const float slope = at.x + column_of(i) <= last_x ? slopes[tile][i] : 0.f;
        if constexpr (!kGated) return slope;
        const float3 squares = squared_coordinates(network, at + Int3{0, 0, column_of(i)});
        sums.add_to_mask(tile, row_half(i), slope * values[tile][i], squares);
        return slope * mask(shared.exponents[tile * kSide + row_of(i)], squares);
      }));
      sums.add(kLayers, tile, unmasked, found.sines[kLayers - 1], coordinates);
      const auto by_tap = unmasked.transposed();
#pragma unroll
      for (int k = 0; k < kTiles; ++k)
        multiply_add(deltas[k], by_tap, shared.out[k][tile][lane_index()]);
    }
#pragma unroll
    for (int layer = kLayers - 1; layer >= 0; --layer) {
      Matrix<Bf16> of_angles[kTiles];
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        const Sums cosines = found.cosines[layer][tile].widened();
        of_angles[tile] = Matrix<Bf16>::rounded(
            sums_of([&](int i) { return deltas[tile].values[i] * cosines.values[i]; }));
        sums.add(layer, tile, of_angles[tile].transposed(), found.sines[layer ? layer - 1 : 0],
                 coordinates);
        deltas[tile] = {};
      }
#pragma unroll
      for (int n = 0; layer > 0 && n < kTiles * kTiles; ++n) {
        multiply_add(deltas[n % kTiles], of_angles[n / kTiles],
                     shared.backwards[layer - 1][n % kTiles][n / kTiles][lane_index()]);
      }
    }
  }
  sums.store_hidden(gradients.hidden + (int64_t{part} * slices + slice) * kHiddenWeights);
  sums.store_channels(gradients.channels + int64_t{part} * kChannelWeights * grad.channels, network,
                      first, grad.channels);
}

}  // namespace

void filter_gradients(FilterGradients gradients, Planes grad, const void* taps, Network network,
                      cudaStream_t stream) {
  const unsigned in_row = ceil_div(grad.size.x, kSide);
  grid_size(int64_t{grad.size.z} * grad.size.y * in_row);  // Tiles count in 32 bits.
  launch(hyena_filter_gradients, "hyena_filter_gradients",
         int64_t{ceil_div(gradients.parts, kWarps)} * ceil_div(grad.channels, kSliceChannels),
         kWarps * kWarpSize, {}, stream, gradients, grad, taps, network, in_row);
}

}  // namespace seqsweep::hyena
