// What a tensor of native_tiled holds, named as its libraries' constants name it.
#pragma once

#include "common/dtype.h"

namespace seqsweep::tiled {

// Complex values are pairs of fp32. A pass folds real ones into half as many: see block_fft.cuh.
enum class Values { fp32, fp16, bf16, complex };

constexpr Dtype stored_dtype(Values values) {
  if (values == Values::fp16) return Dtype::kFloat16;
  return values == Values::bf16 ? Dtype::kBFloat16 : Dtype::kFloat32;
}

}  // namespace seqsweep::tiled
