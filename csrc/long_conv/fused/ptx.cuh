// Optimisation barriers: each returns its argument, but hides from the compiler where it came from.
#pragma once

namespace seqsweep::fused {

// For a global address. The compiler would otherwise compute a sum such as `data + 64-bit offset`
// again for each access.
template <typename T>
__device__ T* opaque(T* address) {
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

// Makes the compiler recompute whatever depends on this value, instead of holding it in registers
// since an earlier use.
__device__ inline int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

}  // namespace seqsweep::fused
