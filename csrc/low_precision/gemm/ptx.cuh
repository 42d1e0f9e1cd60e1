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

// The same value, worked out here and now. The compiler would put that off until its first use.
__device__ inline int settled(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

template <typename T>
__device__ T* settled(T* pointer) {
  asm volatile("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

// Begins to copy 16 bytes, or zeros, to shared memory.
__device__ inline void begin_copy(uint4* target, const uint8_t* source, bool exists) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(uint32_t(__cvta_generic_to_shared(target))), "l"(source), "r"(exists ? 16 : 0)
               : "memory");
}

__device__ inline void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the latest `Pending`.
template <int Pending>
__device__ void await_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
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

// One m16n8k16 product in fp16, summed in fp32. Lane 4g + t gives four values of k for rows g
// (`upper`) and g + 8 (`lower`), and the same four for column g. It gets columns 2t and 2t + 1 of
// row g in x and y, and of row g + 8 in z and w.
__device__ inline void multiply_add(float4& sum, uint2 upper, uint2 lower, uint2 column) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
      : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(column.x), "r"(column.y));
}

}  // namespace seqsweep::gemm
