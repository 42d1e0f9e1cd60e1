// The tensor-core product of fp8 values that have been widened to fp16.
//
// With `mma.sync`, all GPUs run the same source. Hopper's fp8 `wgmma` would save time at 32 rows,
// but it sums with fewer bits.
#pragma once

#include "common/mma.cuh"
#include "low_precision/gemm/ptx.cuh"

namespace seqsweep::gemm {

// Lane 4g + t gives four values of k for rows g (`upper`) and g + 8 (`lower`), and the same four
// for column g.
__device__ inline void multiply_add(float4& sum, uint2 upper, uint2 lower, uint2 column) {
  seqsweep::multiply_add<__half>(sum, {upper.x, lower.x, upper.y, lower.y}, column);
}

}  // namespace seqsweep::gemm
