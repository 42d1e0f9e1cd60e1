// A warp's instructions for tensor cores. Lane 4g + t holds row g and columns 2t and 2t + 1 of an
// 8x8 matrix of 16-bit values, as one word. They are volatile so that they stay out of any branch
// that only some lanes take.
#pragma once

#include "common/kernel.cuh"

namespace seqsweep {

// sum += a b', for a of 16x16 and b of 8x16. The words of a are its upper left, lower left, upper
// right and lower right. The sum's upper rows are in x and y, and its lower ones in z and w.
template <typename T>
__device__ inline void multiply_add(float4& sum, uint4 a, uint2 b) {
#define SEQSWEEP_MMA(type)                                                       \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type            \
               ".f32 "                                                           \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)              \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))
  if constexpr (std::is_same_v<T, __half>) {
    SEQSWEEP_MMA("f16");
  } else {
    SEQSWEEP_MMA("bf16");
  }
#undef SEQSWEEP_MMA
}

__device__ inline uint32_t transposed(uint32_t word) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
  return word;
}

// Four 8x8 matrices from shared memory. Lane 8m + r gives the address of row r of matrix m.
__device__ inline uint4 load_rows(const void* row) {
  uint4 words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "r"(uint32_t(__cvta_generic_to_shared(row)))
               : "memory");
  return words;
}

}  // namespace seqsweep
