// Launches a kernel over a one-dimensional grid, and checks the launch.
#pragma once

#include "common/kernel.cuh"

namespace seqsweep::tiled {

// Dynamic shared memory. The limit belongs to the kernel, so every launch must state the same one.
struct SharedBytes {
  size_t used = 0, limit = used;
};

template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), const char* name, int64_t blocks, int threads,
            SharedBytes shared, cudaStream_t stream, Arguments... arguments) {
  if (shared.used > 32 * 1024) {  // With static variables, that may pass the default of 48 KiB.
    check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    int(shared.limit)),
               name);
  }
  kernel<<<grid_size(blocks), threads, shared.used, stream>>>(arguments...);
  check_cuda(cudaGetLastError(), name);
}

}  // namespace seqsweep::tiled
