// Moves runs of neighbouring tokens of one channel.
#pragma once

#include <algorithm>

#include "common/words.cuh"
#include "hyena/layer.h"
#include "long_conv/tiled/element.cuh"

namespace seqsweep::hyena {

using TokenValue = Stored<kTokenValues>;
using PlaneValue = Stored<kPlaneValues>;

// How many of N neighbours move as one.
template <int N>
constexpr int kVectorWidth = N < kAlignment ? N : kAlignment;

// N values as they were loaded. `remaining` counts those up to the end of the row. The rest are
// zeros.
template <typename T, int N>
class Run {
 public:
  __device__ __forceinline__ void load(const T* from, int remaining) {
#pragma unroll
    for (int i = 0; i < N; i += kVectorWidth<N>) {
      if (i >= remaining) continue;
      if constexpr (kAlignment > 1) {
        groups_[i / kVectorWidth<N>] = *reinterpret_cast<const Group*>(from + i);
      } else {
        groups_[i].load(from + i);
      }
    }
  }

  __device__ __forceinline__ void get(float* values) const {
#pragma unroll
    for (int i = 0; i < N; i += kVectorWidth<N>) {
      if constexpr (kAlignment > 1) {
        widen<T, kVectorWidth<N>>(values + i, groups_[i / kVectorWidth<N>]);
      } else {
        values[i] = groups_[i].value();
      }
    }
  }

 private:
  using Group =
      std::conditional_t<(kAlignment > 1), Words<T, std::max(2, kVectorWidth<N>)>, Loaded<T>>;
  Group groups_[N / kVectorWidth<N>] = {};
};

template <typename T, int N>
__device__ __forceinline__ void store_run(T* to, int remaining, const float (&values)[N]) {
#pragma unroll
  for (int i = 0; i < N; i += kVectorWidth<N>) {
    if (i >= remaining) continue;
    if constexpr (kAlignment > 1) {
      *reinterpret_cast<Words<T, kVectorWidth<N>>*>(to + i) =
          narrowed<T, kVectorWidth<N>>(values + i);
    } else {
      to[i] = T(values[i]);
    }
  }
}

}  // namespace seqsweep::hyena
