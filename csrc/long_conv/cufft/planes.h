// The data of native_cufft lies in planes: [pairs, batch, z, y, x] complex fp32 values at the size
// of the transform. Channel 2p is the real part of pair p, and channel 2p + 1 the imaginary part.
#pragma once

#include "common/int3.h"

namespace seqsweep::cufft {

struct Planes {
  float2* data;
  int rank;
  int pairs;
  int64_t batch;
  Int3 size;  // even along x
};

// spectral_product.cu: the filter's batch is 1 or the signal's.
void multiply_spectra(Planes signal, Planes filter, cudaStream_t stream);

}  // namespace seqsweep::cufft
