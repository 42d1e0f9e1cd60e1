// The tensor-core product of 16 rows, 8 inputs and 8 outputs, in tf32, fp16 or bf16.
#pragma once

#include "common/kernel.cuh"

namespace seqsweep::hyena {

// Lane 4g + t holds features 2t and 2t + 1 of row 2g in x and y, and of row 2g + 1 in z and w.
using Fragment = float4;

// The instruction wants inputs t and t + 4 from a lane. Giving it 2t and 2t + 1 in both operands
// only reorders the sum. Lane 4g + t gives the weights of output g.
// It is volatile so that it stays out of any branch that only some lanes take.
__device__ inline void multiply_add(Fragment& sum, Fragment in, float2 weight) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
      : "r"(__float_as_uint(in.x)), "r"(__float_as_uint(in.z)), "r"(__float_as_uint(in.y)),
        "r"(__float_as_uint(in.w)), "r"(__float_as_uint(weight.x)), "r"(__float_as_uint(weight.y)));
}

// Lane 4g + t gives inputs 2t and 2t + 1 as one word: of row 2g in `in.x`, of row 2g + 1 in `in.y`,
// and their weights for output g.
template <typename T>
__device__ inline void multiply_add(Fragment& sum, uint2 in, uint32_t weight) {
#define SEQSWEEP_MMA(type)                                           \
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." type "." type \
               ".f32 "                                               \
               "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
               : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)  \
               : "r"(in.x), "r"(in.y), "r"(weight))
  if constexpr (std::is_same_v<T, __half>) {
    SEQSWEEP_MMA("f16");
  } else {
    SEQSWEEP_MMA("bf16");
  }
#undef SEQSWEEP_MMA
}

}  // namespace seqsweep::hyena
