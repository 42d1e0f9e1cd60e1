// Moves a first stage's butterflies between registers and device memory. Padding, folding, casts
// and the crop all happen here.
#pragma once

#include "common/block_fft.cuh"
#include "long_conv/tiled/element.cuh"

namespace seqsweep::tiled {

// Steps through memory. Counting bytes takes two instructions a step, and indexing takes four.
template <typename T>
class StridedPointer {
 public:
  __device__ StridedPointer(T* first, int64_t step)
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

// The input or the result of N transforms whose values are neighbours in memory. Only the places
// from `begin` to before `end` exist, or all of them if it is `Whole`. A real line has twice as
// many places as its transform has points.
template <typename T, int N = 1, bool Whole = false>
struct Line {
  static constexpr bool kFolded = kParts<T> == 1;

  T* origin;  // where place 0 lies, or would
  int step;
  int begin, end;

  // Unless it is `Placed`, `begin` must be 0.
  template <bool Placed = false, typename Butterfly>
  __device__ __forceinline__ void load(Butterfly b, typename Butterfly::Values* v) const {
    constexpr int kRadix = Butterfly::kRadix, kCount = kFolded ? 2 * kRadix : kRadix;
    StridedPointer<T> pointer = places_of(b);
    const int left = end - b.place(0), before = begin - b.place(0);
    Loaded<T, N> raw[kCount] = {};
#pragma unroll
    for (int j = 0; j < kCount; ++j) {
      const T* const from = pointer.next();
      if (Whole || (j * b.kStride < left && (!Placed || j * b.kStride >= before)))
        raw[j].load(from);
    }
#pragma unroll
    for (int i = 0; i < N * kRadix; ++i) {
      const int j = i / N, n = i % N;
      if constexpr (kFolded) {
        v[n][j] = {raw[j].value(n), -raw[j + kRadix].value(n)};
      } else {
        v[n][j] = {raw[j].value(2 * n), raw[j].value(2 * n + 1)};
      }
    }
  }

  template <typename Butterfly>
  __device__ __forceinline__ void store(Butterfly b, const typename Butterfly::Values* v) const {
    constexpr int kRadix = Butterfly::kRadix, kCount = kFolded ? 2 * kRadix : kRadix;
    using Numbers = float[N * kParts<T>];
    using Packed = decltype(packed<T>(Numbers{}));
    Packed raw[kCount];
#pragma unroll
    for (int j = 0; j < kCount; ++j) {
      Numbers numbers;
#pragma unroll
      for (int n = 0; n < N; ++n) {
        if constexpr (kFolded) {
          numbers[n] = j < kRadix ? v[n][j % kRadix].x : -v[n][j % kRadix].y;
        } else {
          numbers[2 * n] = v[n][j].x, numbers[2 * n + 1] = v[n][j].y;
        }
      }
      raw[j] = packed<T>(numbers);
    }
    StridedPointer<T> pointer = places_of(b);
    const unsigned first = b.place(0) - begin, count = end - begin;
#pragma unroll
    for (int j = 0; j < kCount; ++j) {
      Packed* const to = reinterpret_cast<Packed*>(pointer.next());
      if (Whole || first + j * b.kStride < count) *to = raw[j];
    }
  }

  template <typename Butterfly>
  __device__ __forceinline__ StridedPointer<T> places_of(Butterfly b) const {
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
