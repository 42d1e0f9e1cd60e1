// A launch that overlaps the end of the stream's previous kernel (programmatic dependent launch).
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

namespace seqsweep {

// Its kernel must call `await_previous_kernel` before it touches global memory.
class Overlapped {
 public:
  // A cluster is so many blocks along x.
  Overlapped(dim3 grid, unsigned threads, size_t shared_bytes, cudaStream_t stream,
             unsigned cluster = 1)
      : config_{grid, threads, shared_bytes, stream, attributes_, cluster > 1 ? 2u : 1u} {
    attributes_[0].val.programmaticStreamSerializationAllowed = 1;
    attributes_[1].val.clusterDim = {cluster, 1, 1};
  }
  Overlapped(const Overlapped&) = delete;

  const cudaLaunchConfig_t* config() const { return &config_; }

 private:
  cudaLaunchAttribute attributes_[2] = {{.id = cudaLaunchAttributeProgrammaticStreamSerialization},
                                        {.id = cudaLaunchAttributeClusterDimension}};
  cudaLaunchConfig_t config_;
};

// No load may be `.nc`, since the compiler can move such a load above this wait.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the stream's next kernel start now, if its launch was `Overlapped`.
__device__ inline void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace seqsweep
