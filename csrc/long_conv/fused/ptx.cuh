// Hints that CUDA C++ has no words for. They change no result.
#pragma once

namespace seqsweep::fused {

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

}  // namespace seqsweep::fused
