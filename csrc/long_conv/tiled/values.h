// What a tensor of native_tiled holds, named as its libraries' constants name it.
#pragma once

#include "common/dtype.h"

namespace seqsweep::tiled {

// A complex value is a pair of fp32, and a bcomplex one a pair of bf16. A pass folds real values
// into half as many complex ones: see block_fft.cuh.
enum class Values { fp32, fp16, bf16, complex, bcomplex };

constexpr bool is_real(Values values) {
  return values != Values::complex && values != Values::bcomplex;
}

constexpr Dtype stored_dtype(Values values) {
  if (values == Values::fp16) return Dtype::kFloat16;
  return values == Values::bf16 || values == Values::bcomplex ? Dtype::kBFloat16 : Dtype::kFloat32;
}

}  // namespace seqsweep::tiled
