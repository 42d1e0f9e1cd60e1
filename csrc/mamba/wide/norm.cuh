// The norm, which follows the output's projection, and the sum of the two directions.
//
// Math:   the norm's weight is part of that projection, and its scale is one number a token. So it
//         can come last, where the rows are narrower, and the scan's warps need not meet.
#pragma once

#include "common/launch.cuh"
#include "mamba/wide/rows.cuh"

namespace seqsweep::mamba {
namespace {

constexpr int kNormThreads = 256;

__global__ void __launch_bounds__(kNormThreads) mamba_scales(const __grid_constant__ Problem p) {
  const int64_t tokens = p.sequence.batch * p.sequence.length;
  const int64_t token = int64_t{blockIdx.x} * kNormThreads + threadIdx.x;
  if (token >= tokens) return;
  float sum = 0.f;
#pragma unroll 16
  for (int part = 0; part < p.weights.inner / kChannels; ++part) {
    sum += __ldg(p.squares + part * tokens + token);
  }
  p.scales[token] = rsqrtf(sum / float(p.weights.inner) + p.eps);
}

void make_scales(const Problem& p, cudaStream_t stream) {
  launch(mamba_scales, "mamba_scales", ceil_div(p.sequence.batch * p.sequence.length, kNormThreads),
         kNormThreads, {}, stream, p);
}

__global__ void __launch_bounds__(kNormThreads)
    mamba_sum(Scaled y, Scaled other, unsigned runs, unsigned in_row) {
  const unsigned run = blockIdx.x * kNormThreads + threadIdx.x;
  if (run >= runs) return;
  float values[kRun], others[kRun];
  widen<Value, kRun>(values, static_cast<Run*>(y.values)[run]);
  widen<Value, kRun>(others, other.values ? static_cast<Run*>(other.values)[run] : Run{});
  const float scale = y.scales[run / in_row];
  const float other_scale = other.values ? other.scales[run / in_row] : 0.f;
#pragma unroll
  for (int i = 0; i < kRun; ++i) values[i] = values[i] * scale + others[i] * other_scale;
  static_cast<Run*>(y.values)[run] = narrowed<Value, kRun>(values);
}

}  // namespace

void scale_and_add(Scaled y, Scaled other, int tokens, int hidden, cudaStream_t stream) {
  const unsigned in_row = hidden / kRun, runs = grid_size(int64_t{tokens} * in_row);
  launch(mamba_sum, "mamba_sum", ceil_div(runs, kNormThreads), kNormThreads, {}, stream, y, other,
         runs, in_row);
}

}  // namespace seqsweep::mamba
