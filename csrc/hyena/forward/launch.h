// The fused kernels of the forward pass around the long convolution, as the binding sees them.
// The narrow ones are for hidden size 8, and the wide ones for any.
#pragma once

#include "hyena/layer.h"

namespace seqsweep::hyena {

constexpr int kNarrowChannels = 8;

// filter.cuh: the rows of `taps` have an even length. Zeros fill them past the last tap.
void generate_filter(Planes taps, Network network, cudaStream_t stream);

// narrow.cuh: x and y are [batch, z, y, x, 8], and short_conv is [24, taps].
struct NarrowInput {
  const float* x;
  const float* qkv_weight;
  const float* short_conv;
};
void narrow_gate(Planes u, NarrowInput input, Norm norm, cudaStream_t stream);
// `rows` is [24, pitch]. Only the size of `shape` counts.
void narrow_rows(void* rows, int64_t pitch, Planes shape, NarrowInput input, cudaStream_t stream);
void narrow_output(void* y, Planes convolved, NarrowInput input, const float* out_weight, Norm norm,
                   cudaStream_t stream);

// wide.cuh, for the plain form: gated is [channels, pitch].
void wide_gate(Planes u, WideInput input, Norm norm, cudaStream_t stream);
void wide_output(void* gated, Planes convolved, WideInput input, cudaStream_t stream);

}  // namespace seqsweep::hyena
