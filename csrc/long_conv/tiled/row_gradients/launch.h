// The middle pass of native_tiled's gradients, as the binding sees it.
#pragma once

#include "long_conv/tiled/rows/launch.h"

namespace seqsweep::tiled {

// Each `Rows` is the first sample's. The batch is cut into groups, and each has a `grad_filter`.
struct RowGradients {
  Rows grad_signal, grad_filter, grad, signal;
  Filter filter;
  int start;  // of `grad` in its rows
  int batch, group_size;
};

void differentiate_rows(const RowGradients& problem, cudaStream_t stream);

}  // namespace seqsweep::tiled
