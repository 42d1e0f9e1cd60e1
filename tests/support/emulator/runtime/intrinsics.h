// CUDA's built-in device functions. Fast math is as exact here as the ordinary kind.
#pragma once

#include <math.h>

#include <cstring>
#include <type_traits>

#include "emulator.h"

namespace emulator {

template <typename T>
struct Lanes {
  T values[kLanes];  // all bits are set for a lane that took no part
  unsigned present;

  const T& operator[](int lane) const { return values[lane]; }
};

// Each lane's value, for a stand-in of an instruction that a warp runs together.
template <typename T>
Lanes<T> warp_gather(const T& own, unsigned mask = ~0u) {
  static_assert(sizeof(T) <= kMostGatherBytes);
  Lanes<T> lanes;
  lanes.present = gather(mask, &own, lanes.values, sizeof(T));
  return lanes;
}

template <typename To, typename From>
To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

template <typename T, typename Update>
[[gnu::no_sanitize("thread")]] T atomically(T* at, Update update) {
  check_access(at, sizeof(T), Access::kAtomic);
  const T old = *at;
  *at = update(old);
  return old;
}

template <typename T>
using Same = std::type_identity_t<T>;

}  // namespace emulator

constexpr int warpSize = emulator::kLanes;

inline void __syncthreads() { emulator::barrier(0); }
inline int __syncthreads_count(int vote) { return emulator::barrier(0, 0, vote != 0); }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return !__syncthreads_or(!vote); }
inline void __syncwarp(unsigned mask = ~0u) { emulator::sync_warp(mask); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __nanosleep(unsigned) { emulator::yield(); }
[[noreturn]] inline void __trap() { emulator::fault("trap"); }
inline void __builtin_assume(bool holds) {
  if (!holds) emulator::fault("an assumption is false");
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return emulator::warp_gather(value, mask)[(emulator::lane() & -width) | (source & (width - 1))];
}
template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int lane = emulator::lane();
  return emulator::warp_gather(value, mask)[lane % width >= int(delta) ? lane - delta : lane];
}
template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const int lane = emulator::lane();
  return emulator::warp_gather(value,
                               mask)[lane % width + int(delta) < width ? lane + delta : lane];
}
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int flipped, int width = warpSize) {
  const int lane = emulator::lane(), source = lane ^ flipped;
  return emulator::warp_gather(value, mask)[source <= (lane | (width - 1)) ? source : lane];
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  const auto votes = emulator::warp_gather(vote, mask);
  unsigned ballot = 0;
  for (int lane = 0; lane < warpSize; ++lane) ballot |= unsigned(votes[lane] != 0) << lane;
  return ballot & votes.present;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return !__any_sync(mask, !vote); }

// clang-format off
#define SEQSWEEP_ATOMIC(NAME, RESULT)                                     \
  template <typename T> T NAME(T* at, emulator::Same<T> value) {          \
    return emulator::atomically(at, [=](T old) { return T(RESULT); });    \
  }
SEQSWEEP_ATOMIC(atomicAdd, old + value)
SEQSWEEP_ATOMIC(atomicSub, old - value)
SEQSWEEP_ATOMIC(atomicExch, value)
SEQSWEEP_ATOMIC(atomicMin, value < old ? value : old)
SEQSWEEP_ATOMIC(atomicMax, value > old ? value : old)
SEQSWEEP_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
SEQSWEEP_ATOMIC(atomicAnd, old & value)
SEQSWEEP_ATOMIC(atomicOr, old | value)
template <typename T> T atomicCAS(T* at, emulator::Same<T> expected, emulator::Same<T> value) {
  return emulator::atomically(at, [=](T old) { return old == expected ? value : old; });
}

template <typename T> T __ldg(const T* at) { return *at; }
template <typename T> T __ldca(const T* at) { return *at; }
template <typename T> T __ldcg(const T* at) { return *at; }
template <typename T> T __ldcs(const T* at) { return *at; }
template <typename T> void __stcg(T* at, emulator::Same<T> value) { *at = value; }
template <typename T> void __stcs(T* at, emulator::Same<T> value) { *at = value; }

template <typename A, typename B> requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
constexpr auto min(A a, B b) { return b < a || a != a ? b : a; }
template <typename A, typename B> requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
constexpr auto max(A a, B b) { return b > a || a != a ? b : a; }
// clang-format on

inline size_t __cvta_generic_to_shared(const void* at) { return emulator::shared_offset(at); }
inline void* __cvta_shared_to_generic(size_t at) { return emulator::shared_pointer(at); }

inline unsigned __float_as_uint(float x) { return emulator::bits_as<unsigned>(x); }
inline int __float_as_int(float x) { return emulator::bits_as<int>(x); }
inline float __uint_as_float(unsigned x) { return emulator::bits_as<float>(x); }
inline float __int_as_float(int x) { return emulator::bits_as<float>(x); }
inline int __float2int_rn(float x) { return int(nearbyintf(x)); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) >> (shift & 31);
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) {
    result |= ((uint64_t{high} << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  }
  return result;
}

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline void sincospi(double x, double* sine, double* cosine) {
  sincos(M_PI * remainder(x, 2), sine, cosine);
}
// Newer C libraries have these two.
#define sinpif(x) float(sin(M_PI * remainder(x, 2)))
#define cospif(x) float(cos(M_PI * remainder(x, 2)))
inline void sincospif(float x, float* sine, float* cosine) {
  *sine = sinpif(x);
  *cosine = cospif(x);
}
// The C library declares these names, and defines none of them.
#define __sinf sinf
#define __cosf cosf
#define __sincosf sincosf
#define __expf expf
#define __logf logf
