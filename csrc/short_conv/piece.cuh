// How rows are cut into pieces, and how a lane reads and writes its vectors of one.
#pragma once

#include "common/words.cuh"
#include "short_conv/launch.h"

namespace seqsweep::short_conv {

constexpr int kThreads = 128;
constexpr int kVectorsPerLane = 4;
constexpr int kLeastLanes = 2;  // fill a sector of 32 bytes

template <typename T>
constexpr int kVector = 16 / sizeof(T);

struct Partition {
  int lane_bits;    // a group has 2^lane_bits lanes
  unsigned pieces;  // of each row
  unsigned groups;

  unsigned blocks() const { return grid_size(ceil_div(int64_t{groups} << lane_bits, kThreads)); }
};

inline Partition partition_of(Problem problem) {
  const int vector = problem.dtype == Dtype::kFloat32 ? kVector<float> : kVector<__half>;
  const int most_lead = problem.length % vector ? vector - 1 : 0;
  const int64_t vectors = ceil_div(problem.length + most_lead, vector);
  int lanes = kLeastLanes;
  while (lanes < kWarpSize && lanes * kVectorsPerLane < vectors) lanes *= 2;
  const int64_t pieces = ceil_div(vectors, lanes * kVectorsPerLane);
  const unsigned groups = grid_size(problem.batch * problem.channels * pieces);
  return {__builtin_ctz(lanes), unsigned(pieces), groups};
}

// A lane's view of its piece. Positions count from the lane's first value.
template <typename T>
class Piece {
 public:
  // N values at each of the lane's vectors.
  template <int N>
  using Loaded = Words<T, N>[kVectorsPerLane];

  __device__ Piece(Problem problem, Partition partition) {
    const unsigned group =
        blockIdx.x * (kThreads >> partition.lane_bits) + (threadIdx.x >> partition.lane_bits);
    exists = group < partition.groups;
    const unsigned row = exists ? group / partition.pieces : 0;
    index = group - row * partition.pieces;
    sample = row / unsigned(problem.channels);
    channel = row - sample * unsigned(problem.channels);
    lane = threadIdx.x & ((1 << partition.lane_bits) - 1);
    step_ = kVector<T> << partition.lane_bits;
    const int lead = row * unsigned(problem.length) % kVector<T>;
    start_ = int64_t{index} * (step_ * kVectorsPerLane) + (lane * kVector<T> - lead);
    result_offset_ = row * problem.length + start_;
    first_ = int(max(-start_, -kFar));
    end_ = exists ? int(min(problem.length - start_, kFar)) : first_;
    ragged_ = (first_ > -kVector<T> && first_ % kVector<T>) ||
              (end_ < step_ * kVectorsPerLane + kVector<T> && end_ % kVector<T>);
  }

  __device__ const T* in(Rows rows) const {
    return static_cast<const T*>(rows.data) + sample * rows.batch_stride +
           channel * rows.channel_stride + start_;
  }

  // Loads N values, `shift` after each vector's start, if they are aligned and all inside the row.
  template <int N>
  __device__ void load(Loaded<N>& loaded, const T* values, int shift = 0) const {
#pragma unroll
    for (int n = 0; n < kVectorsPerLane; ++n) {
      const int at = n * step_ + shift;
      loaded[n] = {};
      if (aligned(values) && inside(at, N)) {
        loaded[n] = *reinterpret_cast<const Words<T, N>*>(values + at);
      }
    }
  }

  // Fills in what `load` left out, if anything. Zeros stand for what lies outside the row.
  template <int N>
  __device__ void load_rest(Loaded<N>& loaded, const T* values, int shift = 0) const {
    if (aligned(values) && !ragged_) return;
    using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;
#pragma unroll
    for (int n = 0; n < kVectorsPerLane; ++n) {
      const int at = n * step_ + shift;
      if (aligned(values) && inside(at, N)) continue;
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const uint32_t bits = inside(at + i, 1) ? reinterpret_cast<const Bits*>(values)[at + i] : 0;
        loaded[n].values[i / kPerWord<T>] |= bits << 16 * (i % kPerWord<T>);
      }
    }
  }

  __device__ void store(T* result, int n, const float (&sums)[kVector<T>]) const {
    const int at = n * step_;
    T* const values = result + result_offset_ + at;
    if (inside(at, kVector<T>)) {
      *reinterpret_cast<Words<T, kVector<T>>*>(values) = narrowed<T, kVector<T>>(sums);
    } else if (ragged_) {
#pragma unroll
      for (int i = 0; i < kVector<T>; ++i) {
        if (inside(at + i, 1)) values[i] = T(sums[i]);
      }
    }
  }

  // Taps past the width repeat the last one.
  __device__ void load_taps(float (&taps)[kMostTaps], Problem problem) const {
    const T* const weight =
        static_cast<const T*>(problem.weight) + int64_t{channel} * problem.width;
#pragma unroll
    for (int d = 0; d < kMostTaps; ++d) taps[d] = float(weight[max(problem.width - 1 - d, 0)]);
  }

  bool exists;
  unsigned sample, channel, index;
  int lane;

 private:
  static constexpr int64_t kFar = 1 << 20;  // past any piece

  __device__ static bool aligned(const T* values) {
    return reinterpret_cast<uintptr_t>(values) % (kVector<T> * sizeof(T)) == 0;
  }
  __device__ bool inside(int at, int count) const { return at >= first_ && at + count <= end_; }

  int64_t start_, result_offset_;
  int step_, first_, end_;
  bool ragged_;  // an end of the row may lie within one of the lane's vectors
};

}  // namespace seqsweep::short_conv
