// Holds the next signal in shared memory, so that its load overlaps the transform before it.
//
// Layout: one channel of one sample, as it lies in global memory.
// Work:   all threads copy it 16 bytes at a time, so a barrier lies between the copy and its use.
#pragma once

#include "common/async_copy.cuh"
#include "long_conv/fused/block_io.cuh"

namespace seqsweep::fused {
namespace {

constexpr int kStagingBytes = kStaged ? Signal::kY * sizeof(Sample) : 0;
static_assert(!kStaged || (kExact && kRank == 1 && kBlockChannels == 1));

class Staging {
 public:
  __device__ explicit Staging(void* memory) : memory_(memory) {}

  // Needs a barrier since the last `begin_signal`.
  __device__ __forceinline__ void fetch(const Sample* values) const {
    constexpr int kPieces = kStagingBytes / sizeof(uint4);
    static_assert(kPieces % kThreads == 0);
#pragma unroll
    for (int first = 0; first < kPieces; first += kThreads) {
      const int at = first + threadIdx.x;
      begin_copy(static_cast<uint4*>(memory_) + at, reinterpret_cast<const uint4*>(values) + at,
                 true);
    }
    close_copy_group();
  }

  // As `BlockIo::begin_signal`, of what was fetched last.
  __device__ __forceinline__ void begin_signal(float2* tile) const {
    await_copy_groups<0>();
    __syncthreads();
    const Sample* const values = static_cast<const Sample*>(memory_);
    begin_forward<Signal>(tile, [&](Spot at) { return float(values[at.top + at.down]); });
  }

 private:
  void* memory_;
};

}  // namespace
}  // namespace seqsweep::fused
