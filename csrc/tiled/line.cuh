// Moves a first stage's butterflies between registers and device memory. Padding, folding, casts
// and the crop all happen here.
#pragma once

#include "common/block_fft.cuh"
#include "tiled/element.cuh"

namespace seqsweep::tiled {

// Steps through memory. Counting bytes takes two instructions a step, and indexing takes four.
template <typename T>
class Walk {
 public:
  __device__ Walk(T* first, int64_t step)
      : at_(reinterpret_cast<char*>(first)), bytes_(step * sizeof(T)) {}

  __device__ __forceinline__ T* next() {
    T* const found = reinterpret_cast<T*>(at_);
    at_ += bytes_;
    return found;
  }

 private:
  char* at_;
  int64_t bytes_;
};

// The input or the result of one transform, of which only the places from `begin` to before `end`
// exist. A real line has twice as many places as its transform has points.
template <typename T>
struct Line {
  static constexpr bool kFolded = !std::is_same_v<T, float2>;

  T* origin;  // where place 0 lies, or would
  int step;
  int begin, end;

  // Padding is only ever at the end of an input.
  template <typename Butterfly>
  __device__ __forceinline__ void load(Butterfly b, typename Butterfly::Values& v) const {
    constexpr int kRadix = Butterfly::kRadix, kCount = kFolded ? 2 * kRadix : kRadix;
    Walk<T> walk = places_of(b);
    const int left = end - b.place(0);
    Loaded<T> raw[kCount] = {};
#pragma unroll
    for (int j = 0; j < kCount; ++j) {
      const T* const from = walk.next();
      if (j * b.kStride < left) raw[j].load(from);
    }
#pragma unroll
    for (int j = 0; j < kRadix; ++j) {
      if constexpr (kFolded) {
        v[j] = {raw[j].value(), -raw[j + kRadix].value()};
      } else {
        v[j] = raw[j].value();
      }
    }
  }

  template <typename Butterfly>
  __device__ __forceinline__ void store(Butterfly b, const typename Butterfly::Values& v) const {
    constexpr int kRadix = Butterfly::kRadix, kCount = kFolded ? 2 * kRadix : kRadix;
    T raw[kCount];
#pragma unroll
    for (int j = 0; j < kRadix; ++j) {
      if constexpr (kFolded) {
        raw[j] = T(v[j].x), raw[j + kRadix] = T(-v[j].y);
      } else {
        raw[j] = v[j];
      }
    }
    Walk<T> walk = places_of(b);
    const unsigned first = b.place(0) - begin, count = end - begin;
#pragma unroll
    for (int j = 0; j < kCount; ++j) {
      T* const to = walk.next();
      if (first + j * b.kStride < count) *to = raw[j];
    }
  }

  template <typename Butterfly>
  __device__ __forceinline__ Walk<T> places_of(Butterfly b) const {
    return {origin + int64_t{b.place(0)} * step, int64_t{b.kStride} * step};
  }
};

// Adds a weight at one place of a real line, if this butterfly has loaded it.
template <typename Butterfly>
__device__ __forceinline__ void add_at(int place, const float* weight, Butterfly b,
                                       typename Butterfly::Values& v) {
  const int ahead = place - b.place(0);
  if (ahead % b.kStride != 0) return;
  const float value = __ldg(weight);
#pragma unroll
  for (int j = 0; j < b.kRadix; ++j) {
    v[j].x += ahead == j * b.kStride ? value : 0.f;
    v[j].y -= ahead == (j + b.kRadix) * b.kStride ? value : 0.f;
  }
}

}  // namespace seqsweep::tiled
