// The kernels of one Mamba2 block, as the bindings see them. The constants come from
// sweep/ops/mamba/native.py.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "common/dtype.h"

namespace seqsweep::mamba {

constexpr Dtype kDtype = Dtype::SEQSWEEP_DTYPE;
constexpr int kState = SEQSWEEP_STATE;
constexpr int kChannels = SEQSWEEP_CHANNELS;  // of a warp: 16 or 32
constexpr int kHeads = SEQSWEEP_HEADS;        // that share a warp's channels equally

constexpr int kChunk = 16;  // tokens
constexpr int kTaps = 4;
constexpr int kLeastHead = 8;  // the fewest channels in a head

// A sample is cut into segments of whole chunks, which are scanned side by side.
struct Sequence {
  int64_t batch;
  int length;
  bool reversed;
  int chunks, segment_chunks, segments;

  // Where the scan's token t lies among the sample's.
  __host__ __device__ int place_of(int t) const { return reversed ? length - 1 - t : t; }
};

// All in fp32. The conv's channels are x, b and c.
// In Mamba's own code, step_bias is dt_bias, log_rate is A_log, and skip is D.
struct ScanWeights {
  int inner, heads, headdim;
  const float *conv, *conv_bias, *step_bias, *log_rate, *skip;
};

// A state is inner * kState values in the order of the lanes that hold them.
struct States {
  float* ends;          // [batch, segments - 1] states
  float* decays;        // [batch, segments - 1, inner / 8]: a state's decay over a segment
  const float* before;  // [batch] states, or null for zeros
  float* after;         // [batch] states, or null
};

}  // namespace seqsweep::mamba
