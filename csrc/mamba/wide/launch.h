// The steps of a Mamba2 block between and after cuBLAS's projections, as the binding sees them.
#pragma once

#include "mamba/launch.h"

namespace seqsweep::mamba {

constexpr int kWarps = SEQSWEEP_WARPS;  // of a block of the scan, side by side in the channels

// A token's row holds its gate, x, b, c and steps. Each sample has `history` more rows, for the
// tokens that come before its first in the order of the scan.
struct Projection {
  void* data;
  int pitch, history;
  int64_t step;  // from a row to the scan's next
};

// The bytes of one chunk's b, c and their products, and of one head's steps in it.
constexpr int kOperandBytes = (2 * kState + kChunk) * kChunk * 2;
constexpr int kStepsBytes = 2 * kChunk * sizeof(float);

struct Problem {
  Projection projection;
  Sequence sequence;
  ScanWeights weights;
  States states;
  void* operands;  // [batch, chunks] of kOperandBytes
  void* steps;     // [batch, chunks, heads] of kStepsBytes
  float* squares;  // [inner / kChannels, batch, length]
  float* scales;   // [batch, length]: the norm's factor
  float eps;
};

// Replaces each gate by the gated output, and writes the scales.
void scan(const Problem& problem, cudaStream_t stream);

// [tokens, hidden], and a factor for each token.
struct Scaled {
  void* values;
  const float* scales;
};

// Scales y in place, and adds the other if it has values.
void scale_and_add(Scaled y, Scaled other, int tokens, int hidden, cudaStream_t stream);

}  // namespace seqsweep::mamba
