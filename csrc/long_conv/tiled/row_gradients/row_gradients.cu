// Both gradients of the convolution of rows, from one transform each of signal, filter and the
// result's gradient.
//
// Math:   with capitals for spectra, grad_U = G conj(H), and grad_H is the sum of G conj(U) over
//         the samples. Before its transform, `grad` is padded to undo the result's crop.
// Layout: as in rows.cu. `grad_signal` may overwrite `grad`. With one sample to a group,
//         `grad_filter` may overwrite the filter.
// Work:   a block takes the same rows of a group of samples, and each thread one butterfly of the
//         last stage. H stays in shared memory, and the sum in registers.

#include "common/launch.cuh"
#include "long_conv/tiled/row_gradients/launch.h"
#include "long_conv/tiled/rows/stages.cuh"

namespace seqsweep::tiled {
namespace {

constexpr int kThreads = kRows * kButterflies;

template <Values V>
__device__ Rows of_sample(Rows rows, int sample) {
  rows.data = static_cast<Stored<V>*>(rows.data) + int64_t{sample} * rows.count * rows.extent;
  return rows;
}

__global__ void __launch_bounds__(kThreads, std::max(1, 512 / kThreads))
    tiled_row_gradients(const __grid_constant__ RowGradients p) {
  extern __shared__ float2 shared[];
  const Tile grads{shared}, inputs{shared + Tile::kPoints}, filter{shared + 2 * Tile::kPoints};
  const auto b = Tile::butterfly<Plan::kLast>(threadIdx.x);
  float2 g[kLastRadix], v[kLastRadix], sum[kLastRadix] = {};

  begin_transform<kThreads>(p.filter, filter);
  end_filter(p.filter, filter, b, v);
  fft::write(filter, b, v);

  const int first = blockIdx.y * p.group_size, end = min(first + p.group_size, p.batch);
#pragma unroll 1
  for (int sample = first; sample < end; ++sample) {
    const Rows signal = of_sample<kSignal>(p.signal, sample);
    const Placed grad = {of_sample<kResult>(p.grad, sample), p.start};
    const Rows grad_signal = of_sample<kSignal>(p.grad_signal, sample);
    begin_transforms<kThreads, true>(signal, inputs, grad, grads);
    load_input(grad, grads, b, g);
    b.forward(g);
    load_input(signal, inputs, b, v);
    b.forward(v);
#pragma unroll
    for (int j = 0; j < kLastRadix; ++j) {
      sum[j] = fft::plus_correlation(sum[j], g[j], v[j]);
      g[j] = fft::times<true>(g[j], filter.at(b, j));
    }
    begin_inverse<kSignal>(grad_signal, 0, grads, b, g);
    end_inverse<kSignal, kThreads>(grad_signal, 0, grads);
  }

#pragma unroll
  for (int j = 0; j < kLastRadix; ++j) sum[j] = fft::scaled(sum[j], p.filter.scale);
  const Rows grad_filter = of_sample<kFilter>(p.grad_filter, blockIdx.y);
  begin_inverse<kFilter>(grad_filter, 0, inputs, b, sum);
  end_inverse<kFilter, kThreads>(grad_filter, 0, inputs);
}

}  // namespace

void differentiate_rows(const RowGradients& p, cudaStream_t stream) {
  launch(tiled_row_gradients, "tiled_row_gradients",
         Grid(ceil_div(p.signal.count, kRows), ceil_div(p.batch, p.group_size)), kThreads,
         {3 * Tile::kPoints * sizeof(float2)}, stream, p);
}

}  // namespace seqsweep::tiled
