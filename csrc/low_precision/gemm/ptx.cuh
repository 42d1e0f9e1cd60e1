// The instructions that CUDA C++ has no name for.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace seqsweep::gemm {

// 16 bytes that are read once, and so stay out of L1; or zeros, where they do not exist.
__device__ inline uint4 load_once(const uint8_t* source, bool exists) {
  uint4 v = {};
  asm volatile(
      "{ .reg .pred exists;\n"
      "  setp.ne.b32 exists, %5, 0;\n"
      "  @exists ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4]; }"
      : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
      : "l"(source), "r"(int{exists}));
  return v;
}

// An optimisation barrier that returns its argument. It makes the compiler compute the value here,
// instead of at its first use.
__device__ inline int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

template <typename T>
__device__ T* opaque(T* pointer) {
  asm volatile("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

// Four e4m3 values as two pairs of fp16, which holds each of them exactly.
__device__ inline uint2 widen(uint32_t values) {
  uint2 pairs = {};
#if __CUDA_ARCH__ >= 890
  asm("{ .reg .b16 low, high;\n"
      "  mov.b32 {low, high}, %2;\n"
      "  cvt.rn.f16x2.e4m3x2 %0, low;\n"
      "  cvt.rn.f16x2.e4m3x2 %1, high; }"
      : "=r"(pairs.x), "=r"(pairs.y)
      : "r"(values));
#else
  __trap();  // The backend refuses such a GPU, but a build of all libraries may name it.
#endif
  return pairs;
}

}  // namespace seqsweep::gemm
