// Stands in for csrc/low_precision/conv/driver.cuh, with the limits that the driver documents.
#pragma once

#include <cuda.h>

#include "common/kernel.cuh"
#include "low_precision/conv/state.h"

namespace seqsweep::conv::driver {

template <int kRank>
CUtensorMap tensor_map(const void* start, const uint64_t (&sizes)[kRank],
                       const uint64_t (&strides)[kRank - 1], const uint32_t (&box)[kRank]) {
  emulated::TensorMap map = {static_cast<const uint8_t*>(start), kRank};
  bool valid = reinterpret_cast<uintptr_t>(start) % 16 == 0 && (box[0] == 32 || box[0] == 64);
  for (int axis = 0; axis < 5; ++axis) {
    map.box[axis] = axis < kRank ? box[axis] : 1;
    map.sizes[axis] = axis < kRank ? sizes[axis] : 1;
    map.strides[axis] = axis == 0 ? 1 : axis < kRank ? strides[axis - 1] : 0;
    valid &= map.box[axis] >= 1 && map.box[axis] <= 256 && map.sizes[axis] >= 1;
    valid &= axis == 0 || map.strides[axis] % 16 == 0;
  }
  if (!valid) emulator::fault("the driver refuses a tensor map");
  CUtensorMap opaque;
  static_assert(sizeof map <= sizeof opaque);
  memcpy(&opaque, &map, sizeof map);
  return opaque;
}

// Tests change the emulated card.
template <typename Answer>
Answer once_for(int device, Answer (*ask)(int)) {
  return ask(device);
}

// A cluster lies within one group of SMs. These have 16, and the rest form the last.
template <typename Kernel>
int clusters_at_once(Kernel, unsigned size, unsigned, size_t) {
  const int count = emulator::emulator_settings.multiprocessors;
  return count / 16 * (16 / size) + count % 16 / size;
}

template <typename... Arguments>
cudaError_t launch_clusters(void (*kernel)(Arguments...), dim3 grid, unsigned threads,
                            size_t shared_bytes, cudaStream_t stream,
                            const Arguments&... arguments) {
  const cudaLaunchConfig_t config = {grid, threads, shared_bytes, stream};
  emulated::current.shared_bytes = shared_bytes;
  emulated::current.copy_count = emulated::current.message_count = 0;
  for (const bool rehearsal : {true, false}) {
    emulated::current.rehearsal = rehearsal;
    if (grid.x > 1 || !rehearsal) cudaLaunchKernelEx(&config, kernel, arguments...);
  }
  if (emulated::current.copy_count) emulator::fault("no thread waited for a copy");
  return cudaGetLastError();
}

}  // namespace seqsweep::conv::driver
