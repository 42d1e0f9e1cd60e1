// Asks for data early.
#pragma once

#include <cuda_runtime.h>

namespace seqsweep {

// It takes no register, and nothing waits for it.
__device__ __forceinline__ void prefetch_into_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

}  // namespace seqsweep
