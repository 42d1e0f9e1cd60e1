// A small long convolution in one launch, and all of its gradients in another.
//
// Math:   with capitals for spectra, Y = U H, grad_U = G conj(H), and grad_H is the sum of
//         G conj(U) over the samples. The shortcut is part of the centre tap, so its gradient is
//         that tap's. All arithmetic is in fp32, and no two channels share a transform.
// Layout: operands are read and written once, in their own dtype. No spectrum leaves the block.
// Work:   a block takes one channel, transforms its filter once, and goes through a group of
//         samples. Forwards, H stays in registers. Backwards, H is a third tile in shared memory,
//         and the sum of grad_H stays in registers until the group ends.

#include <algorithm>

#include "common/launch.cuh"
#include "long_conv/fused/share.cuh"

namespace seqsweep::fused {
namespace {

constexpr int kTileBytes = kTilePoints * sizeof(float2);

// The threads that should fit a multiprocessor: 512, 384 and 256 leave each 128, 168 and 255
// registers. It needs more for a third round of the spectrum, or for many loads in flight.
constexpr bool kCrowded = kRounds > 2 || (kRank == 2 && kLive.area() > 16 * kThreads);
constexpr int kForwardThreads = kCrowded ? 384 : 512;
constexpr int kBackwardThreads = kRank == 1 ? 256 : kForwardThreads;
constexpr int kForwardBlocks = std::max(1, kForwardThreads / kThreads);
constexpr int kBackwardBlocks = std::max(1, kBackwardThreads / kThreads);

__global__ void __launch_bounds__(kThreads, kForwardBlocks)
    fused_conv_forward(Problem problem, const Sample* u, Sample* y) {
  extern __shared__ float2 tile[];
  const Share share(problem);
  share.prefetch_first(u);

  Spectrum filter;
  share.begin_filter(tile);
  continue_forward<Whole>(tile);
  for_each_last([&](auto b, int round) { finish_forward(tile, b, filter[round]); });
  __syncthreads();

  const auto convolve = [&](int64_t offset) {
    share.begin_signal(tile, u + offset);
    continue_forward<Signal>(tile);
    for_each_last([&](auto b, int round) {
      float2 v[kLastRadix];
      finish_forward(tile, b, v);
#pragma unroll
      for (int k = 0; k < kLastRadix; ++k) v[k] = fft::times(v[k], filter[round][k]);
      begin_inverse(tile, b, v);
    });
    __syncthreads();
    share.finish_signal(tile, y + offset);
  };
  share.for_each_sample(convolve, u);
}

__device__ __forceinline__ float2 plus_correlation(float2 sum, float2 g, float2 u) {
  return fft::plus_scaled(fft::plus_scaled(sum, g, u.x), {g.y, -g.x}, u.y);
}

__global__ void __launch_bounds__(kThreads, kBackwardBlocks)
    fused_conv_backward(Problem problem, const Sample* grad, const Sample* u, Gradients gradients) {
  extern __shared__ float2 tiles[];
  float2* const slopes = tiles;
  float2* const inputs = tiles + kTilePoints;
  float2* const filter = tiles + 2 * kTilePoints;
  const Share share(problem);
  share.prefetch_first(grad);
  share.prefetch_first(u);

  share.begin_filter(filter);
  continue_forward<Whole>(filter);
  for_each_last([&](auto b, int) {
    float2 v[kLastRadix];
    finish_forward(filter, b, v);
    fft::write(Last{filter}, b, v);
  });

  Spectrum sum = {};
  const auto differentiate = [&](int64_t offset) {
    share.begin_signal(slopes, grad + offset);
    share.begin_signal(inputs, u + offset);
    continue_forward<Signal>(slopes, inputs);
    for_each_last([&](auto b, int round) {
      float2 g[kLastRadix], v[kLastRadix];
      finish_forward(slopes, b, g);
      finish_forward(inputs, b, v);
#pragma unroll
      for (int k = 0; k < kLastRadix; ++k) {
        sum[round][k] = plus_correlation(sum[round][k], g[k], v[k]);
        g[k] = fft::times<true>(g[k], Last{filter}.at(b, k));
      }
      begin_inverse(slopes, b, g);
    });
    __syncthreads();
    if (gradients.u) share.finish_signal(slopes, static_cast<Sample*>(gradients.u) + offset);
  };
  share.for_each_sample(differentiate, grad, u);

  for_each_last([&](auto b, int round) { begin_inverse(inputs, b, sum[round]); });
  __syncthreads();
  share.finish_filter(inputs, gradients);
}

}  // namespace

void forward(Problem problem, const void* u, void* y, cudaStream_t stream) {
  launch(fused_conv_forward, "fused_conv_forward", Share::count(problem), kThreads, {kTileBytes},
         stream, problem, static_cast<const Sample*>(u), static_cast<Sample*>(y));
}

void backward(Problem problem, const void* grad, const void* u, Gradients gradients,
              cudaStream_t stream) {
  launch(fused_conv_backward, "fused_conv_backward", Share::count(problem), kThreads,
         {3 * kTileBytes}, stream, problem, static_cast<const Sample*>(grad),
         static_cast<const Sample*>(u), gradients);
}

}  // namespace seqsweep::fused
