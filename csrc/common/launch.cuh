// Launches a kernel, and checks the launch.
#pragma once

#include "common/kernel.cuh"

namespace seqsweep {

struct Grid {
  Grid(int64_t x, unsigned y = 1) : x(x), y(y) {}
  int64_t x;
  unsigned y;
};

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
void launch(void (*kernel)(Parameters...), const char* name, Grid blocks, int threads,
            SharedBytes shared, cudaStream_t stream, Arguments... arguments) {
  // With static variables, this much may pass the default limit of 48 KiB.
  if (shared.used > 32 * 1024) allow_shared_bytes(kernel, name, shared.limit);
  kernel<<<dim3(grid_size(blocks.x), blocks.y), threads, shared.used, stream>>>(arguments...);
  check_cuda(cudaGetLastError(), name);
}

}  // namespace seqsweep
