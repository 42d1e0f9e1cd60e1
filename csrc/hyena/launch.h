// The kernels of native_cufft, as the binding sees them.
//
// Between the kernels, data lies in planes: [pairs, batch, z, y, x] complex fp32 values at the size
// of the transform. Channel 2p is the real part of pair p, and channel 2p + 1 the imaginary part.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "common/dtype.h"

namespace seqsweep::hyena {

constexpr int kFilterWidth = 32;
constexpr int kNarrowChannels = 8;

// A size or a position. Data with fewer than three axes has only the last ones.
struct Int3 {
  int z, y, x;

  __host__ __device__ int64_t volume() const { return int64_t{z} * y * x; }
  __host__ __device__ int64_t offset_of(Int3 at) const {
    return (int64_t{at.z} * y + at.y) * x + at.x;
  }
  __host__ __device__ bool contains(Int3 at) const {
    return unsigned(at.z) < unsigned(z) && unsigned(at.y) < unsigned(y) &&
           unsigned(at.x) < unsigned(x);
  }
};

struct Planes {
  float2* data;
  int rank;
  int pairs;
  int64_t batch;
  Int3 size;  // even along x

  __host__ __device__ float2* plane(int pair, int64_t sample) const {
    return data + (pair * batch + sample) * size.volume();
  }
};

// The tokens fill the low corner of each plane.
struct Tokens {
  Int3 size;
  int left;  // how many of the short conv's three taps along x come before a token
};

struct Norm {
  const float* weight;
  const float* bias;
  int channels;
  float eps;
};

struct Linear {
  const float* weight;  // [outputs, inputs]
  const float* bias;
};

struct Filter {
  Linear embed, first, second;
  Linear out;             // from the planes' first channel on
  const float* shortcut;  // likewise
  int channels;           // how many there are from that one on
  Int3 radius;
  bool causal;
};

// filter.cu
void generate_filter(Planes planes, Filter filter, bool precise, cudaStream_t stream);

// narrow.cu: x and y are [batch, z, y, x, 8], and short_conv is [24, taps].
struct NarrowInput {
  const float* x;
  const float* qkv_weight;
  const float* short_conv;
};
void project_gate(Planes planes, Tokens tokens, NarrowInput input, Norm norm, cudaStream_t stream);
void output_project(Planes planes, Tokens tokens, NarrowInput input, const float* out_weight,
                    void* y, Dtype dtype, cudaStream_t stream);

// wide.cu: qkv is [batch, z, y, x, 3, 2 * pairs], short_conv is [taps, 3, 2 * pairs], and gated is
// [batch, z, y, x, 2 * pairs] of qkv's type.
struct WideInput {
  const void* qkv;
  Dtype dtype;
  const float* short_conv;
};
void gate(Planes planes, Tokens tokens, WideInput input, Norm norm, cudaStream_t stream);
void output_gate(Planes planes, Tokens tokens, WideInput input, void* gated, cudaStream_t stream);

// spectral_product.cu: the filter's batch is 1 or the signal's.
void multiply_spectra(Planes signal, Planes filter, cudaStream_t stream);

}  // namespace seqsweep::hyena
