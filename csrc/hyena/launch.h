// The steps of Hyena around native_tiled's long convolution, as the binding sees them.
//
// The convolution takes and gives planes: [batch, channels, z, y, x] real values, with no padding.
#pragma once

#include "common/int3.h"
#include "long_conv/tiled/values.h"

namespace seqsweep::hyena {

using namespace tiled;  // for the kinds of values

constexpr int kFilterWidth = 32;
constexpr int kNarrowChannels = 8;

constexpr int kRank = SEQSWEEP_RANK;
constexpr bool kCausal = SEQSWEEP_CAUSAL;
constexpr Values kTokenValues = Values::SEQSWEEP_DTYPE;
// A product of q and k, or a sum over a long filter, could overflow fp16.
constexpr Values kPlaneValues = kTokenValues == Values::bf16 ? Values::bf16 : Values::fp32;
// Whether every row of tokens starts at a multiple of kRun values.
constexpr bool kAligned = SEQSWEEP_ALIGNED;
constexpr int kRun = 8;

// The short conv has three taps along each axis that the data has.
constexpr int kTapsZ = kRank >= 3 ? 3 : 1;
constexpr int kTapsY = kRank >= 2 ? 3 : 1;
constexpr int kTaps = kTapsZ * kTapsY * 3;
constexpr int kTapsBefore = kCausal ? 2 : 1;  // along x

struct Planes {
  void* data;
  int batch, channels;
  Int3 size;

  __host__ __device__ int64_t offset_of(int sample, int channel, Int3 at) const {
    return (int64_t{sample} * channels + channel) * size.volume() + size.offset_of(at);
  }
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

struct Network {
  Linear embed, first, second, out;
  Int3 radius;
};

// filter.cuh: the rows of `taps` have an even length, and end in zeros if they are longer than need
// be.
void generate_filter(Planes taps, Network network, cudaStream_t stream);

// narrow.cuh: x and y are [batch, z, y, x, 8], and short_conv is [24, taps].
struct NarrowInput {
  const float* x;
  const float* qkv_weight;
  const float* short_conv;
};
void narrow_gate(Planes u, NarrowInput input, Norm norm, cudaStream_t stream);
void narrow_output(void* y, Planes convolved, NarrowInput input, const float* out_weight,
                   cudaStream_t stream);

// wide.cuh: qkv is [3 * channels, pitch] and gated is [channels, pitch]. Each row starts with all
// tokens of the batch. short_conv is [3 * channels, taps].
struct WideInput {
  const void* qkv;
  int64_t pitch;
  const float* short_conv;
};
void wide_gate(Planes u, WideInput input, Norm norm, cudaStream_t stream);
void wide_output(void* gated, Planes convolved, WideInput input, cudaStream_t stream);

}  // namespace seqsweep::hyena
