// What Hyena's kernels and bindings share. The constants come from sweep/ops/hyena/plans.py.
//
// The long convolution takes and gives planes: [batch, channels, z, y, x], with no padding.
// cuBLAS takes and gives rows: [channels, pitch]. A row is all tokens of the batch, then padding.
#pragma once

#include "common/int3.h"
#include "long_conv/tiled/values.h"

namespace seqsweep::hyena {

using namespace tiled;  // for the kinds of values

constexpr int kFilterWidth = 32;

constexpr int kRank = SEQSWEEP_RANK;
constexpr bool kCausal = SEQSWEEP_CAUSAL;
constexpr bool kGated = SEQSWEEP_GATED;  // or else plain: forward/narrow.cuh has both formulas
constexpr Values kTokenValues = Values::SEQSWEEP_DTYPE;
// A product of q and k, or a sum over a long filter, could overflow fp16.
constexpr Values kPlaneValues = kTokenValues == Values::bf16 ? Values::bf16 : Values::fp32;
constexpr int kRun = 8;  // a run is this many neighbouring tokens of one channel
// Every row of tokens starts at a multiple of so many values: 1, 2, 4 or kRun.
constexpr int kAlignment = SEQSWEEP_ALIGNMENT;
constexpr bool kAligned = kAlignment == kRun;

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
  const float* bias;  // null in the gated form, whose norms are RMS
  int channels;
  float eps;
};

struct Linear {
  const float* weight;  // [outputs, inputs]
  const float* bias;
};

struct Network {
  Linear embed, first, second, out;
  const float* deviation;  // [rank, channels]: the mask's, in the gated form
  Int3 radius;

  // A feature's weights of x, y and z, and its bias.
  __device__ float4 embedding_of(int feature) const {
    const float* const last = embed.weight + (feature + 1) * kRank - 1;
    return {last[0], kRank >= 2 ? last[-1] : 0.f, kRank >= 3 ? last[-2] : 0.f, embed.bias[feature]};
  }

  // The network's input for the tap at this index along an axis. An axis's only tap lies at -1.
  __device__ static float coordinate(int index, int radius) {
    if (radius == 0) return -1.f;
    const float offset = float(kCausal ? index : index - radius);
    return kTokenValues == Values::fp32 ? offset / float(radius) : offset * (1.f / float(radius));
  }
};

// The rows of q, k and v, and their [3 * channels, taps].
struct WideInput {
  const void* qkv;
  int64_t pitch;
  const float* short_conv;
};

}  // namespace seqsweep::hyena
