// Hints that CUDA C++ has no words for. They change no result.
#pragma once

namespace seqsweep::fused_conv {

// Asks for a sector to be brought into L2. It takes no register, and nothing waits for it.
__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

// The same global address. The compiler would otherwise take a sum such as `data + 64-bit offset`
// apart, and add it up again for each access.
template <typename T>
__device__ T* settled(T* address) {
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

// The same number. What follows from it is worked out again here, and takes no registers from an
// earlier use until now.
__device__ inline int afresh(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

}  // namespace seqsweep::fused_conv
