// Hyena a step at a time, for the gradients and for the gated form, as the binding sees it.
#pragma once

#include "hyena/layer.h"

namespace seqsweep::hyena {

// Neighbouring tokens that a gate's thread moves as one. It divides the tokens of a sample.
constexpr int kTogether = SEQSWEEP_TOGETHER;

// short_conv.cu. Only the size of `shape` counts.
void short_conv(void* mixed, WideInput input, Planes shape, cudaStream_t stream);
// `weight_parts` is [parts, 3 * channels, taps].
void short_conv_gradients(void* grad_qkv, float* weight_parts, int parts, const void* grad_mixed,
                          WideInput input, Planes shape, cudaStream_t stream);

// gates.cu
enum class Gate { kInner, kOuter, kInnerGradient, kOuterGradient };
struct GateOperands {
  void *a, *b;  // rows
  int64_t pitch;
  Planes planes;
  void* planes_out;
  Norm norm;
  float* norm_parts;  // [blocks, 1 or 2, channels]: the gradients of the norm's weight and any bias
  int lanes;          // a power of two up to 32. A block takes lanes * kTogether tokens
};
void run_gate(Gate gate, const GateOperands& operands, cudaStream_t stream);

// sums.cu. `parts` is [rows, columns].
void sum_parts(float* total, const float* parts, int64_t rows, int64_t columns,
               cudaStream_t stream);

// filter_gradient.cu, in 16 bits only. Each of the parts is a warp's.
constexpr int kSliceChannels = 32;
// The embedding, the first and the second layer, each as its weight and then its bias.
constexpr int kHiddenWeights = kFilterWidth * (kRank + 2 * kFilterWidth + 3);
// For each channel the last layer's weights, then for each its bias, and for each any deviations.
constexpr int kChannelWeights = kFilterWidth + 1 + kGated * kRank;
struct FilterGradients {
  float* hidden;    // [parts, slices, kHiddenWeights]
  float* channels;  // [parts, kChannelWeights * channels]
  int parts;
};
void filter_gradients(FilterGradients gradients, Planes grad, const void* taps, Network network,
                      cudaStream_t stream);

}  // namespace seqsweep::hyena
