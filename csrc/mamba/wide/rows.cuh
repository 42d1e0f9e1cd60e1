// Where a sample's tokens lie in the projection.
#pragma once

#include "mamba/scan.cuh"
#include "mamba/wide/launch.h"

namespace seqsweep::mamba {
namespace {

constexpr int kRun = 8;  // values in 16 bytes
using Run = Words<Value, kRun>;

// In the order of the scan, so a reversed sample is read in place.
class Rows {
 public:
  __device__ Rows(const Problem& p, int64_t sample)
      : history_(p.projection.history),
        count_(p.sequence.length + history_),
        step_(int(p.projection.step)) {
    const int first = p.sequence.reversed ? p.sequence.length - 1 : history_;
    first_ =
        static_cast<Value*>(p.projection.data) + (sample * count_ + first) * p.projection.pitch;
  }

  __device__ bool has(int t) const { return unsigned(t + history_) < unsigned(count_); }
  __device__ Value* operator[](int t) const { return first_ + int64_t{t} * step_; }

 private:
  int history_, count_, step_;
  Value* first_;
};

// What all channels share in a chunk, as the lanes take it.
struct ChunkOperands {
  Second b[kTiles][kWarpSize];   // [n, token]
  Operand c[kTiles][kWarpSize];  // [token, n]
  Operand pairs[kWarpSize];
};
static_assert(sizeof(ChunkOperands) == kOperandBytes && sizeof(Steps) == kStepsBytes);

}  // namespace
}  // namespace seqsweep::mamba
