// Brings a block's chunks into shared memory, one after another.
#pragma once

#include "common/async_copy.cuh"
#include "mamba/segments.cuh"
#include "mamba/wide/rows.cuh"

namespace seqsweep::mamba {
namespace {

constexpr int kThreads = kWarps * kWarpSize;
constexpr int kBlockChannels = kWarps * kChannels;
constexpr int kPitch = kBlockChannels + kRun;  // so that 8 rows meet no bank twice

// One chunk. The first pass needs only b of the operands, and no gates.
template <bool Outputs>
struct Stage {
  static constexpr int kOperands = Outputs ? sizeof(ChunkOperands) : sizeof(ChunkOperands::b);
  uint4 operands[kOperands / sizeof(uint4)];
  Steps steps[kWarps][kHeads];
  Value x[kChunk + kTaps - 1][kPitch];
  Value gates[Outputs ? kChunk : 1][kPitch];
};

// This thread's share of the copies. Its addresses move on from chunk to chunk: working them out
// anew would be a quarter of the scan's instructions.
template <bool Outputs>
class Fetcher {
 public:
  __device__ Fetcher(const Problem& p, Segment<Outputs> segment, Rows rows) {
    const int inner = p.weights.inner, chunk = segment.chunk(p.sequence, 0);
    const int channel = segment.channel / kBlockChannels * kBlockChannels + column();
    const int t = chunk * kChunk - (kTaps - 1) + row();
    x_ = rows[t] + inner + channel;
    first_row_ = t + p.projection.history;
    row_count_ = channel < inner ? p.sequence.length + p.projection.history : 0;

    const int64_t number = segment.sample * p.sequence.chunks + chunk;
    operands_ = static_cast<const uint4*>(p.operands) + number * kOperandRuns + threadIdx.x;
    const int own = segment.channel + lane_index() / kStepRuns * (kChannels / kHeads);
    const int head = min(own, inner - 1) / p.weights.headdim;
    steps_ = static_cast<const uint4*>(p.steps) + (number * p.weights.heads + head) * kStepRuns +
             lane_index() % kStepRuns;
  }

  // One group of copies, which is empty unless there is a further chunk.
  __device__ __forceinline__ void fetch(Stage<Outputs>& stage, const Problem& p, bool has_next) {
    if (has_next) {
      constexpr int kCount = sizeof(stage.operands) / sizeof(uint4);
#pragma unroll
      for (int first = 0; first < kCount; first += kThreads) {
        if (first + kThreads <= kCount || first + threadIdx.x < kCount) {
          begin_copy(stage.operands + first + threadIdx.x, operands_ + first, true);
        }
      }
      if (const int lane = lane_index(); lane < kHeads * kStepRuns) {
        begin_copy(reinterpret_cast<uint4*>(stage.steps[threadIdx.x / kWarpSize]) + lane, steps_,
                   true);
      }
      fetch_rows(stage.x, x_, 0, p);
      if constexpr (Outputs) fetch_rows(stage.gates, x_ - p.weights.inner, kTaps - 1, p);
    }
    close_copy_group();
    constexpr int kDirection = Outputs ? 1 : -1;
    operands_ += kDirection * kOperandRuns;
    steps_ += kDirection * kStepRuns * p.weights.heads;
    x_ += kDirection * kChunk * p.projection.step;
    first_row_ += unsigned(kDirection * kChunk);
  }

 private:
  static constexpr int kOperandRuns = sizeof(ChunkOperands) / sizeof(uint4);
  static constexpr int kStepRuns = sizeof(Steps) / sizeof(uint4);
  static constexpr int kRowRuns = kBlockChannels / kRun;

  __device__ static int row() { return threadIdx.x / kRowRuns; }
  __device__ static int column() { return threadIdx.x % kRowRuns * kRun; }

  template <int Count>
  __device__ __forceinline__ void fetch_rows(Value (&to)[Count][kPitch], const Value* from,
                                             int later, const Problem& p) const {
    constexpr int kAtOnce = kThreads / kRowRuns;
#pragma unroll
    for (int first = 0; first < Count; first += kAtOnce) {
      if (first + kAtOnce <= Count || first + row() < Count) {
        begin_copy(&to[first + row()][column()], from + (later + first) * p.projection.step,
                   first_row_ + later + first < row_count_);
      }
    }
  }

  const Value* x_;
  const uint4 *operands_, *steps_;
  unsigned first_row_, row_count_;  // of its first row among the sample's, and how many there are
};

}  // namespace
}  // namespace seqsweep::mamba
