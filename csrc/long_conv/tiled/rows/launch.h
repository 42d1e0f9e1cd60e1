// The middle pass of native_tiled, along the contiguous axis, as the binding sees it.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "long_conv/tiled/values.h"

namespace seqsweep::tiled {

constexpr int kLength = SEQSWEEP_LENGTH;
constexpr Values kSignal = Values::SEQSWEEP_SIGNAL;
constexpr Values kFilter = Values::SEQSWEEP_FILTER;
constexpr Values kResult = Values::SEQSWEEP_RESULT;
constexpr bool kFolded = is_real(kSignal);
static_assert(kFolded == is_real(kFilter) && kFolded == is_real(kResult));
constexpr Values kSpectrum = kFolded ? Values::complex : kFilter;

struct Rows {
  void* data;
  unsigned count;
  int extent;
};

struct Filter {
  Rows rows;              // repeated as often as the signal needs
  float scale;            // the inverse transforms' normalisation
  const float* shortcut;  // null, or a weight for each of `channels` rows in turn
  unsigned channels;
  int center;  // where the shortcut is added
};

// The result is the window from `start` on. With `transformed`, the filter's rows are a spectrum.
void convolve_rows(Rows result, Rows signal, Filter filter, int start, bool transformed,
                   cudaStream_t stream);

// Writes that spectrum, with the scale and the shortcut in it.
void transform_rows(void* spectrum, Filter filter, cudaStream_t stream);

}  // namespace seqsweep::tiled
