// What every kernel file needs: element types, wide accesses and checked launches.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "common/dtype.h"

namespace seqsweep {

constexpr int kWarpSize = 32;
constexpr unsigned kWholeWarp = 0xffffffffu;

template <Dtype Type>
using Element =
    std::conditional_t<Type == Dtype::kFloat32, float,
                       std::conditional_t<Type == Dtype::kFloat16, __half, __nv_bfloat16>>;

// N neighbouring values, moved with as few instructions as their size allows.
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T values[N];
};

template <typename Integer>
__host__ __device__ constexpr Integer ceil_div(Integer count, int size) {
  return (count + size - 1) / size;
}

__device__ inline float warp_sum(float value) {
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kWholeWarp, value, distance);
  }
  return value;
}

inline void check_cuda(cudaError_t status, const char* what) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string(what) + ": CUDA error: " + cudaGetErrorString(status));
  }
}

inline unsigned grid_size(int64_t blocks) {
  if (blocks > std::numeric_limits<int32_t>::max()) {
    throw std::length_error("a kernel would need more than 2^31 blocks");
  }
  return static_cast<unsigned>(blocks);
}

// Calls `launch` with a value of the element type.
template <typename Launch>
void with_element_type(Dtype dtype, Launch launch) {
  switch (dtype) {
    case Dtype::kFloat32:
      return launch(float{});
    case Dtype::kFloat16:
      return launch(__half{});
    case Dtype::kBFloat16:
      return launch(__nv_bfloat16{});
  }
}

// Calls `launch` with the number of axes, 1 to 3, as a compile-time constant.
template <typename Launch>
void with_rank(int rank, Launch launch) {
  switch (rank) {
    case 1:
      return launch(std::integral_constant<int, 1>{});
    case 2:
      return launch(std::integral_constant<int, 2>{});
    default:
      return launch(std::integral_constant<int, 3>{});
  }
}

}  // namespace seqsweep
