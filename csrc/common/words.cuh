// Converts between fp32 and 32-bit words that hold one fp32 value or two 16-bit ones.
//
// A kernel that keeps loaded values as words can ask for many before it waits for one. Given 16-bit
// variables, the compiler takes each word apart right after its load.
#pragma once

#include <cstring>

#include "common/kernel.cuh"

namespace seqsweep {

template <typename T>
constexpr int kPerWord = sizeof(uint32_t) / sizeof(T);

template <typename To, typename From>
__device__ To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

template <typename T>
__device__ void from_word(float* values, uint32_t word) {
  if constexpr (std::is_same_v<T, float>) {
    values[0] = __uint_as_float(word);
  } else if constexpr (std::is_same_v<T, __half>) {
    const float2 pair = __half22float2(same_bits<__half2>(word));
    values[0] = pair.x;
    values[1] = pair.y;
  } else {
    values[0] = __uint_as_float(word << 16);
    values[1] = __uint_as_float(word & 0xffff0000u);
  }
}

template <typename T>
__device__ uint32_t to_word(const float* values) {
  if constexpr (std::is_same_v<T, float>) {
    return __float_as_uint(values[0]);
  } else if constexpr (std::is_same_v<T, __half>) {
    return same_bits<uint32_t>(__floats2half2_rn(values[0], values[1]));
  } else {
    return same_bits<uint32_t>(__floats2bfloat162_rn(values[0], values[1]));
  }
}

template <typename T>
__device__ inline uint32_t word_of(float2 pair) {
  const float values[] = {pair.x, pair.y};
  return to_word<T>(values);
}

// Of two pairs of 16-bit values.
template <typename T>
__device__ uint32_t word_product(uint32_t a, uint32_t b) {
  using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
  return same_bits<uint32_t>(__hmul2(same_bits<Pair>(a), same_bits<Pair>(b)));
}

// N values of T.
template <typename T, int N>
using Words = Pack<uint32_t, N / kPerWord<T>>;

template <typename T, int N>
__device__ void widen(float* values, Words<T, N> words) {
#pragma unroll
  for (int i = 0; i < N; i += kPerWord<T>) from_word<T>(values + i, words.values[i / kPerWord<T>]);
}

template <typename T, int N>
__device__ Words<T, N> narrowed(const float* values) {
  Words<T, N> words;
#pragma unroll
  for (int i = 0; i < N; i += kPerWord<T>) words.values[i / kPerWord<T>] = to_word<T>(values + i);
  return words;
}

}  // namespace seqsweep
