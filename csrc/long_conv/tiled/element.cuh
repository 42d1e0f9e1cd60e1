// The C++ type of each kind of values, and how a kernel loads and stores a few neighbours.
#pragma once

#include <tuple>

#include "common/words.cuh"
#include "long_conv/tiled/values.h"

namespace seqsweep::tiled {

template <Values V>
using Stored =
    std::tuple_element_t<int(V), std::tuple<float, __half, __nv_bfloat16, float2, __nv_bfloat162>>;

// The numbers that an element is made of.
template <typename T>
using Part =
    std::conditional_t<std::is_same_v<T, float2>, float,
                       std::conditional_t<std::is_same_v<T, __nv_bfloat162>, __nv_bfloat16, T>>;

template <typename T>
constexpr int kParts = sizeof(T) / sizeof(Part<T>);

// N neighbours as they were loaded. Converting them only at their use lets later loads go out
// before they arrive.
template <typename T, int N = 1>
struct Loaded {
  static constexpr int kNumbers = N * kParts<T>;
  using Bits = std::conditional_t<N * sizeof(T) == 4, unsigned,
                                  std::conditional_t<N * sizeof(T) == 8, uint2, uint4>>;
  Bits bits;

  __device__ void load(const T* from) { bits = __ldg(reinterpret_cast<const Bits*>(from)); }

  __device__ float value(int number = 0) const {
    float numbers[kNumbers];
    widen<Part<T>, kNumbers>(numbers, same_bits<Words<Part<T>, kNumbers>>(bits));
    return numbers[number];
  }
};

// In a register of its own, since packing two into one would wait for both.
template <typename T>
  requires(sizeof(T) == 2)
struct Loaded<T, 1> {
  unsigned bits;

  __device__ void load(const T* from) {
    bits = __ldg(reinterpret_cast<const unsigned short*>(from));
  }

  __device__ float value(int = 0) const {
    if constexpr (std::is_same_v<T, __half>) return __half2float(__ushort_as_half(bits));
    return __uint_as_float(bits << 16);
  }
};

// Neighbours in the form that is stored with one instruction.
template <typename T, int Numbers>
__device__ __forceinline__ auto packed(const float (&numbers)[Numbers]) {
  if constexpr (Numbers == 1) {
    return T(numbers[0]);
  } else {
    return narrowed<Part<T>, Numbers>(numbers);
  }
}

}  // namespace seqsweep::tiled
