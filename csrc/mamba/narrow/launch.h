// A whole Mamba2 block computed by one warp, as the binding sees it.
#pragma once

#include "mamba/launch.h"

namespace seqsweep::mamba {

constexpr int kHidden = SEQSWEEP_HIDDEN;                // 8 or 16
constexpr int kProjected = 2 * kChannels + 2 * kState;  // the gate, x, b and c

struct Block {
  const float* x;        // [batch, length, hidden]
  void* y;               // the same, in 16 bits
  bool adds;             // to what y holds
  const float* in_proj;  // [projected + heads, hidden]
  const float* norm;
  const float* out_proj;  // [hidden, channels]
  float eps;
  ScanWeights scan;
};

void run_block(Block block, Sequence sequence, States states, cudaStream_t stream);

}  // namespace seqsweep::mamba
