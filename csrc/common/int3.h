// Sizes and positions in up to three axes.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace seqsweep {

// Data with fewer than three axes has only the last ones.
struct Int3 {
  int z, y, x;

  __host__ __device__ int64_t volume() const { return int64_t{z} * y * x; }
  __host__ __device__ int64_t offset_of(Int3 at) const {
    return (int64_t{at.z} * y + at.y) * x + at.x;
  }
  __host__ __device__ Int3 operator+(Int3 b) const { return {z + b.z, y + b.y, x + b.x}; }
};

}  // namespace seqsweep
