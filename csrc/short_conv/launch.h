// The kernels of causal_conv1d, as the binding sees them.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "common/dtype.h"

namespace seqsweep::short_conv {

constexpr int kMostTaps = 4;
constexpr int kSums = kMostTaps + 1;  // of the taps' gradients, and of the bias's

// [batch, channels, length] at any address, with each row's values next to each other.
struct Rows {
  const void* data;
  int64_t batch_stride, channel_stride;
};

// All operands have `dtype`. Results are contiguous and 16-byte aligned.
struct Problem {
  Dtype dtype;
  int64_t batch, channels, length;
  int width;
  const void* weight;  // [channels, width]
};

void forward(Problem problem, Rows x, const void* bias, void* y, cudaStream_t stream);

// How many floats `backward` needs in `partial_sums`.
int64_t scratch_size(Problem problem);
void backward(Problem problem, Rows grad, Rows x, void* grad_x, void* grad_weight, void* grad_bias,
              float* partial_sums, cudaStream_t stream);

}  // namespace seqsweep::short_conv
