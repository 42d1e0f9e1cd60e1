// Moves runs of neighbouring tokens of one channel.
#pragma once

#include "common/words.cuh"
#include "hyena/launch.h"
#include "long_conv/tiled/element.cuh"

namespace seqsweep::hyena {

using TokenValue = Stored<kTokenValues>;
using PlaneValue = Stored<kPlaneValues>;

// N values as they were loaded. `left` counts those up to the end of the row. The rest are zeros.
template <typename T, int N>
class Run {
 public:
  __device__ __forceinline__ void load(const T* from, int left) {
    if constexpr (kAligned) {
      if (left > 0) words_ = *reinterpret_cast<const Words<T, N>*>(from);
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (i < left) singles_[i].load(from + i);
      }
    }
  }

  __device__ __forceinline__ void get(float* values) const {
    if constexpr (kAligned) {
      widen<T, N>(values, words_);
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = singles_[i].value();
    }
  }

 private:
  Words<T, N> words_ = {};
  Loaded<T> singles_[N] = {};
};

template <typename T, int N>
__device__ __forceinline__ void store_run(T* to, int left, const float (&values)[N]) {
  if constexpr (kAligned) {
    if (left > 0) *reinterpret_cast<Words<T, N>*>(to) = narrowed<T, N>(values);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < left) to[i] = T(values[i]);
    }
  }
}

}  // namespace seqsweep::hyena
