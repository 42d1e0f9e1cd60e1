// Asks for data early, at no cost in registers.
#pragma once

#include <cuda_runtime.h>

namespace seqsweep::tiled {

__device__ __forceinline__ void prefetch_into_l2(const void* at) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(at)));
#endif
}

}  // namespace seqsweep::tiled
