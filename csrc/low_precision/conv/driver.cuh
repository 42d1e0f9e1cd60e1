// What the launcher asks of the driver: tensor maps and clusters.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <optional>

#include "common/kernel.cuh"
#include "common/overlap.cuh"

namespace seqsweep::conv::driver {

constexpr int kMostDevices = 128;  // torch numbers them in a signed byte

// A tensor of bytes whose first axis is dense, with the box that one copy moves. The box arrives in
// the swizzle of its width, 32 or 64 bytes. `strides` are those of the other axes.
template <int kRank>
CUtensorMap tensor_map(const void* start, const uint64_t (&sizes)[kRank],
                       const uint64_t (&strides)[kRank - 1], const uint32_t (&box)[kRank]) {
  // Looked up at run time, so that the library builds and loads where there is no driver.
  static const auto encode = [] {
    void* function = nullptr;
    check_cuda(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                                cudaEnableDefault),
               "conv");
    if (!function) throw std::runtime_error("conv: this driver has no tensor maps");
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
  }();
  static const int version = [] {
    int found = 0;
    check_cuda(cudaDriverGetVersion(&found), "conv");
    return found;
  }();
  const uint32_t steps[] = {1, 1, 1, 1, 1};
  const auto swizzle = box[0] == 64 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_32B;
  CUtensorMap map;
  const CUresult status =
      encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, kRank, const_cast<void*>(start), sizes, strides,
             box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) {
    throw std::runtime_error("conv: the driver refuses a tensor map, with error " +
                             std::to_string(status));
  }
  // CUTLASS's cure for a driver fault with small tensors. NVIDIA reports it only on Blackwell, and
  // for tensors with gaps or overlaps, which these are not.
  uint64_t bytes = 1;
  for (const uint64_t size : sizes) bytes *= size;
  if (version <= 13010 && bytes < 128 << 10) map.opaque[1] &= ~(uint64_t{1} << 21);
  return map;
}

// Asking the driver takes microseconds, so each thread does it once for a device.
template <typename Answer>
Answer once_for(int device, Answer (*ask)(int)) {
  thread_local std::optional<Answer> answers[kMostDevices];
  if (!answers[device]) answers[device] = ask(device);
  return *answers[device];
}

// How many clusters of `size` blocks run at once.
template <typename... Arguments>
int clusters_at_once(void (*kernel)(Arguments...), unsigned size, unsigned threads,
                     size_t shared_bytes) {
  cudaLaunchAttribute cluster = {.id = cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {size, 1, 1};
  const cudaLaunchConfig_t config = {size, threads, shared_bytes, nullptr, &cluster, 1};
  int count = 0;
  if (cudaOccupancyMaxActiveClusters(&count, kernel, &config) == cudaSuccess) return count;
  cudaGetLastError();  // A part of a GPU may be too small for this size.
  return 0;
}

// An overlapped launch in which each row of the grid is one cluster.
template <typename... Arguments>
cudaError_t launch_clusters(void (*kernel)(Arguments...), dim3 grid, unsigned threads,
                            size_t shared_bytes, cudaStream_t stream,
                            const Arguments&... arguments) {
  const Overlapped overlapped(grid, threads, shared_bytes, stream, grid.x);
  const void* pointers[] = {&arguments...};
  return cudaLaunchKernelExC(overlapped.config(), reinterpret_cast<const void*>(kernel),
                             const_cast<void**>(pointers));
}

}  // namespace seqsweep::conv::driver
