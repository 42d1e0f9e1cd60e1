// The C++ type of each kind of values, and how a kernel loads one.
#pragma once

#include "common/kernel.cuh"
#include "tiled/values.h"

namespace seqsweep::tiled {

template <Values V>
using Element = std::conditional_t<
    V == Values::complex, float2,
    std::conditional_t<V == Values::fp32, float,
                       std::conditional_t<V == Values::fp16, __half, __nv_bfloat16>>>;

// A value as it was loaded. Converting it only at its use lets later loads go out before it
// arrives.
template <typename T>
struct Loaded {
  T held;

  __device__ void load(const T* from) { held = __ldg(from); }
  __device__ T value() const { return held; }
};

// In a register of its own, since packing two into one would wait for both.
template <typename T>
  requires(sizeof(T) == 2)
struct Loaded<T> {
  unsigned bits;

  __device__ void load(const T* from) {
    bits = __ldg(reinterpret_cast<const unsigned short*>(from));
  }
  __device__ float value() const {
    if constexpr (std::is_same_v<T, __half>) return __half2float(__ushort_as_half(bits));
    return __uint_as_float(bits << 16);
  }
};

}  // namespace seqsweep::tiled
