// In-place, unnormalised complex transforms through the cuFFT that torch has loaded.
#pragma once

#include <cuda_runtime_api.h>

#include <compare>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace seqsweep::cufft {

// A batch of contiguous planes on the current device.
struct Transform {
  int32_t device;
  long long batch;
  std::vector<long long> size;

  auto operator<=>(const Transform&) const = default;
};

size_t workspace_bytes(const Transform& transform);

void execute(const Transform& transform, float2* data, void* workspace, bool inverse,
             cudaStream_t stream);

}  // namespace seqsweep::cufft
