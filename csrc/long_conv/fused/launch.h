// The kernels of native_fused, as the binding sees them.
//
// A binary serves one tile, whose constants come from sweep/ops/long_conv/fused.py.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "common/dtype.h"

namespace seqsweep::fused {

// In 1D, y is the only axis. Extents along x are then 1, and the tile's x counts channels.
struct Int2 {
  int y, x;

  __host__ __device__ constexpr int area() const { return y * x; }
};

constexpr int kRank = SEQSWEEP_RANK;
constexpr Int2 kPadded = {SEQSWEEP_PADDED_Y, SEQSWEEP_PADDED_X};
constexpr Int2 kLive = {SEQSWEEP_LIVE_Y, SEQSWEEP_LIVE_X};  // the largest signal, unpadded
constexpr bool kExact = SEQSWEEP_EXACT;                     // every signal has that size
constexpr bool kStaged = SEQSWEEP_STAGED;                   // the backward pass uses staging.cuh
constexpr Dtype kSignalDtype = Dtype::SEQSWEEP_SIGNAL;
constexpr Dtype kFilterDtype = Dtype::SEQSWEEP_FILTER;

// All operands are contiguous. The batch is cut into groups of `group_size` samples.
struct Problem {
  int64_t batch, channels, group_size;
  Int2 size, taps;
  Int2 center;         // the tap that weighs a token's own value
  const void* filter;  // [1, channels, *taps], or one for each group
  bool shared_filter;
  const void* shortcut;  // [channels] of the filter's dtype, or null

  int64_t groups() const { return (batch + group_size - 1) / group_size; }
};

// u and y are [batch, channels, *size].
void forward(Problem problem, const void* u, void* y, cudaStream_t stream);

struct Gradients {
  void* u;         // null if it is not wanted
  void* filter;    // [groups, channels, *taps]
  void* shortcut;  // [groups, channels]
  bool wide;       // those two are fp32, whatever the filter is
};
void backward(Problem problem, const void* grad, const void* u, Gradients gradients,
              cudaStream_t stream);

}  // namespace seqsweep::fused
