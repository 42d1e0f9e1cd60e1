// What the binding asks of the kernel.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "low_precision/conv/geometry.h"
#include "low_precision/conv/plan.h"

namespace seqsweep::conv {

struct Operand {
  const uint8_t* values;  // 16-byte aligned
  const uint8_t* scales;  // NVFP4's, 2-byte aligned
};

struct Operands {
  Operand x, cached, w;
};

// All but `scale` are in bf16, and all but `out` may be null.
struct Epilogue {
  void* out;
  const void* bias;
  const void* residual;  // with one, it and `out` have their channels first
  const float* scale;    // a further factor of alpha
  float alpha;
};

// Both work on the current device. The first must have been called for it, with its index.
Gpu prepared_gpu(int device);
void launch(const Geometry& geometry, const Plan& plan, const Operands& operands,
            const Epilogue& epilogue, bool fast_accum, cudaStream_t stream);

}  // namespace seqsweep::conv
