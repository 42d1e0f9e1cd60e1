// The calls of CUDA's runtime that launchers make, and a launch with the hardware's limits.
// The linker's --wrap sends them here. Under their own names, a CUDA build of torch would take
// them.

#include <algorithm>
#include <cstring>
#include <map>

#include "internal.h"

namespace emulator {

Settings emulator_settings;

namespace {

constexpr int kThreadsPerMultiprocessor = 2048;
constexpr int kReservedSharedBytes = 1024;  // for each block
constexpr unsigned kMostBlocksX = 0x7fffffff, kMostBlocksYZ = 65535, kMostThreadsZ = 64;

std::map<const void*, size_t> raised_limits;
size_t shared_bytes_limit;
cudaError_t last_error;

cudaError_t failed(cudaError_t error) { return last_error = error; }

bool fits(Shape shape) {
  const uint64_t threads = uint64_t{shape.block.x} * shape.block.y * shape.block.z;
  const dim3 grid = shape.grid;
  return threads >= 1 && threads <= kMostThreads && shape.block.z <= kMostThreadsZ && grid.x >= 1 &&
         grid.x <= kMostBlocksX && grid.y >= 1 && grid.y <= kMostBlocksYZ && grid.z >= 1 &&
         grid.z <= kMostBlocksYZ;
}

size_t raised_limit(const void* kernel) {
  size_t most = 0;
  for (const auto& [raised, bytes] : raised_limits) {
    if (raised == kernel || !kernel) most = std::max(most, bytes);
  }
  return most;
}

}  // namespace

size_t shared_limit() { return shared_bytes_limit; }

void run(const char* name, const void* kernel, Shape shape, void (*thread)(void*), void* closure) {
  if (!emulator_settings.active) fault("%s was launched outside the emulator's fixture", name);
  const size_t raised = raised_limit(kernel);
  if (!fits(shape)) return void(failed(cudaErrorInvalidConfiguration));
  if (shape.shared_bytes > (raised ? raised : kDefaultSharedBytes)) {
    return void(failed(cudaErrorInvalidValue));
  }
  shared_bytes_limit = raised ? emulator_settings.shared_bytes : kDefaultSharedBytes;
  gridDim = shape.grid;
  blockDim = shape.block;
  begin_launch(shape.shared_bytes);
  const uint64_t blocks = uint64_t{gridDim.x} * gridDim.y * gridDim.z;
  for (uint64_t i = 0; i < blocks; ++i) {
    const uint64_t block = emulator_settings.reverse ? blocks - 1 - i : i;
    blockIdx = {unsigned(block % gridDim.x), unsigned(block / gridDim.x % gridDim.y),
                unsigned(block / gridDim.x / gridDim.y)};
    run_block(name, thread, closure);
  }
}

}  // namespace emulator

using namespace emulator;

#pragma GCC visibility push(default)
extern "C" {

cudaError_t __wrap_cudaSetDevice(int) { return cudaSuccess; }
cudaError_t __wrap_cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t __wrap_cudaPeekAtLastError() { return last_error; }

cudaError_t __wrap_cudaGetLastError() {
  const cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

const char* __wrap_cudaGetErrorString(cudaError_t error) {
  if (error == cudaSuccess) return "no error";
  return error == cudaErrorInvalidValue ? "invalid argument" : "invalid configuration argument";
}

cudaError_t __wrap_cudaMemsetAsync(void* start, int value, size_t bytes, cudaStream_t) {
  memset(start, value, bytes);
  return cudaSuccess;
}

cudaError_t __wrap_cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute,
                                        int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (value > emulator_settings.shared_bytes) return failed(cudaErrorInvalidValue);
  raised_limits[kernel] = value;
  return cudaSuccess;
}

cudaError_t __wrap_cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  switch (attribute) {
    case cudaDevAttrMultiProcessorCount:
      return *value = emulator_settings.multiprocessors, cudaSuccess;
    case cudaDevAttrComputeCapabilityMajor:
      return *value = emulator_settings.major, cudaSuccess;
    case cudaDevAttrComputeCapabilityMinor:
      return *value = emulator_settings.minor, cudaSuccess;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return *value = emulator_settings.shared_bytes, cudaSuccess;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
      return *value = emulator_settings.shared_bytes + kReservedSharedBytes, cudaSuccess;
    default:
      fault("the emulator lacks the device attribute %d", int(attribute));
  }
}

// Registers are not counted.
cudaError_t __wrap_cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*,
                                                                          int threads, size_t bytes,
                                                                          unsigned) {
  *blocks = std::min<int>(
      kThreadsPerMultiprocessor / threads,
      (emulator_settings.shared_bytes + kReservedSharedBytes) / (bytes + kReservedSharedBytes));
  return cudaSuccess;
}
}
#pragma GCC visibility pop
