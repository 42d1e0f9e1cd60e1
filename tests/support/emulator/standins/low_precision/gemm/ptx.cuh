// Stands in for csrc/low_precision/gemm/ptx.cuh, after the PTX manual.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>

namespace seqsweep::gemm {

inline uint4 load_once(const uint8_t* source, bool exists) {
  return exists ? *reinterpret_cast<const uint4*>(source) : uint4{};
}

template <typename T>
T opaque(T value) {
  return value;
}

// e4m3 has a bias of 7 and fp16 one of 15, so its bits in fp16's places are 2^8 too small.
[[gnu::no_sanitize("thread")]] inline uint32_t widen_one(uint32_t byte) {
  if ((byte & 0x7f) == 0x7f) return 0x7fff;
  const __half small = __ushort_as_half((byte & 0x80) << 8 | (byte & 0x7f) << 7);
  return __half_as_ushort(__float2half(256.f * __half2float(small)));
}

inline uint2 widen(uint32_t v) {
  return {widen_one(v) | widen_one(v >> 8) << 16, widen_one(v >> 16) | widen_one(v >> 24) << 16};
}

}  // namespace seqsweep::gemm
