// Launches a kernel over a one-dimensional grid, and checks the launch.
#pragma once

#include "common/kernel.cuh"

namespace seqsweep {

// Dynamic shared memory. The limit belongs to the kernel, so every launch must state the same one.
struct SharedBytes {
  size_t used = 0, limit = used;
};

template <typename Kernel>
void allow_shared_bytes(Kernel kernel, const char* name, size_t bytes) {
  check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(bytes)),
             name);
}

template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), const char* name, int64_t blocks, int threads,
            SharedBytes shared, cudaStream_t stream, Arguments... arguments) {
  // With static variables, this much may pass the default limit of 48 KiB.
  if (shared.used > 32 * 1024) allow_shared_bytes(kernel, name, shared.limit);
  kernel<<<grid_size(blocks), threads, shared.used, stream>>>(arguments...);
  check_cuda(cudaGetLastError(), name);
}

}  // namespace seqsweep
