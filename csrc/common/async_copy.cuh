// Copies from global to shared memory that a thread starts, and waits for later.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace seqsweep {

// Begins to copy 16 bytes, or zeros, to shared memory.
__device__ inline void begin_copy(void* target, const void* source, bool exists) {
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

}  // namespace seqsweep
