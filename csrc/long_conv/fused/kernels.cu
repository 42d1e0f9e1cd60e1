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
#include "long_conv/fused/block_io.cuh"
#include "long_conv/fused/staging.cuh"

namespace seqsweep::fused {
namespace {

constexpr int kTileBytes = kTilePoints * sizeof(float2);

constexpr int kTiles = SEQSWEEP_TILES;  // of the backward pass
static_assert(!kStaged || kTiles == 1);

// The threads that should fit a multiprocessor: 512, 384 and 256 leave each 128, 168 and 255
// registers. A thread needs more for a third round of the spectrum, or for many loads in flight.
constexpr bool kNeedsMoreRegisters = kRounds > 2 || (kRank == 2 && kLive.area() > 16 * kThreads);
constexpr int kForwardThreads = kNeedsMoreRegisters || (kRank == 1 && kRounds > 1) ? 384 : 512;
constexpr int kBackwardThreads = kRank == 1 ? 256 : kForwardThreads;
constexpr int kForwardBlocks = std::max(1, kForwardThreads / kThreads);
constexpr int kBackwardBlocks = std::max(1, kBackwardThreads / kThreads);

// A block that has a multiprocessor to itself would leave it idle while it waits for a sample.
constexpr bool kLoadsEarly =
    kRank == 1 && kForwardBlocks == 1 && BlockIo::First::kStride == kThreads;
// Its threads have 255 registers. Two rounds of the spectrum leave room for the twiddles.
constexpr bool kKeepsTwiddles = kLoadsEarly && kRounds == 2;

__global__ void __launch_bounds__(kThreads, kForwardBlocks)
    fused_conv_forward(Problem problem, const Sample* u, Sample* y) {
  extern __shared__ float2 tile[];
  const BlockIo io(problem);
  io.prefetch_first(u);

  BlockIo::Loads loads;
  if constexpr (kLoadsEarly) io.load_signal(loads, u + io.first_offset());

  Spectrum filter;
  io.begin_filter(tile);
  continue_forward<Whole>(tile);
  for_each_last([&](auto b, int round) { finish_forward(tile, b, filter[round]); });
  __syncthreads();

  const auto convolve = [&](int64_t offset, int64_t next) {
    if constexpr (kLoadsEarly) {
      io.begin_loaded(tile, loads);
    } else {
      io.begin_signal(tile, u + offset);
    }
    continue_forward<Signal>(tile);
    for_each_last([&](auto b, int round) {
      float2 v[kLastRadix];
      finish_forward(tile, b, v);
#pragma unroll
      for (int k = 0; k < kLastRadix; ++k) v[k] = fft::times(v[k], filter[round][k]);
      begin_inverse(tile, b, v);
    });
    if constexpr (kLoadsEarly) io.load_signal(loads, u + next);
    await_last();
    io.finish_signal<kKeepsTwiddles>(tile, y + offset);
  };
  io.for_each_sample(convolve, u);
}

// A spectrum that its thread needs again later. It lies in a tile of its own. If shared memory has
// no room for one, it lies in the thread's local memory.
class SavedSpectrum {
 public:
  __device__ explicit SavedSpectrum(float2* tile) : tile_{tile} {}

  __device__ __forceinline__ float2& at(LastButterfly b, int round, int k) {
    if constexpr (kTiles > 1) return tile_.at(b, k);
    return local_[round + opaque_zero_][k];
  }

  // Takes it from the tile in which `continue_forward` has left it.
  __device__ __forceinline__ void finish(float2* tile) {
    for_each_last([&](auto b, int round) {
      float2 v[kLastRadix];
      finish_forward(tile, b, v);
#pragma unroll
      for (int k = 0; k < kLastRadix; ++k) at(b, round, k) = v[k];
    });
    if constexpr (kTiles == 1) __syncthreads();
  }

 private:
  Last tile_;
  int opaque_zero_ = opaque(0);  // An index unknown to the compiler keeps local_ out of registers.
  alignas(16) Spectrum local_;
};

__global__ void __launch_bounds__(kThreads, kBackwardBlocks)
    fused_conv_backward(Problem problem, const Sample* grad, const Sample* u, Gradients gradients) {
  extern __shared__ float2 tiles[];
  float2* const grads = tiles;
  float2* const inputs = tiles + 1 % kTiles * kTilePoints;
  float2* const taps = tiles + 2 % kTiles * kTilePoints;
  const BlockIo io(problem);
  const Staging staging(tiles + kTiles * kTilePoints);
  io.prefetch_first(grad);
  io.prefetch_first(u);
  if constexpr (kStaged) staging.fetch(u + io.first_offset());

  SavedSpectrum filter(taps), input(inputs);
  io.begin_filter(taps);
  continue_forward<Whole>(taps);
  filter.finish(taps);

  Spectrum sum = {};
  const auto transform_alone = [&](const Sample* signal, const Sample* following) {
    if constexpr (kStaged) {
      staging.begin_signal(tiles);
    } else {
      io.begin_signal(tiles, signal);
    }
    continue_forward<Signal>(tiles);
    if constexpr (kStaged) staging.fetch(following);
  };
  const auto differentiate = [&](int64_t offset, int64_t next) {
    if constexpr (kTiles == 1) {
      transform_alone(u + offset, grad + offset);
      input.finish(inputs);
      transform_alone(grad + offset, u + next);
    } else {
      io.begin_signal(grads, grad + offset);
      io.begin_signal(inputs, u + offset);
      continue_forward<Signal>(grads, inputs);
    }
    for_each_last([&](auto b, int round) {
      float2 g[kLastRadix], v[kLastRadix];
      finish_forward(grads, b, g);
      if constexpr (kTiles > 1) finish_forward(inputs, b, v);
#pragma unroll
      for (int k = 0; k < kLastRadix; ++k) {
        if constexpr (kTiles == 1) v[k] = input.at(b, round, k);
        sum[round][k] = fft::plus_correlation(sum[round][k], g[k], v[k]);
        g[k] = fft::times<true>(g[k], filter.at(b, round, k));
      }
      begin_inverse(grads, b, g);
    });
    await_last();
    if (gradients.u) {
      io.finish_signal(grads, static_cast<Sample*>(gradients.u) + offset);
    } else {
      __syncthreads();
    }
  };
  io.for_each_sample(differentiate, grad, u);

  if constexpr (kStaged) await_copy_groups<0>();  // The last fetch is not used.
  if constexpr (kTiles == 1) __syncthreads();
  for_each_last([&](auto b, int round) { begin_inverse(inputs, b, sum[round]); });
  await_last();
  io.finish_filter(inputs, gradients);
}

}  // namespace

void forward(Problem problem, const void* u, void* y, cudaStream_t stream) {
  launch(fused_conv_forward, "fused_conv_forward", BlockIo::count(problem), kThreads, {kTileBytes},
         stream, problem, static_cast<const Sample*>(u), static_cast<Sample*>(y));
}

void backward(Problem problem, const void* grad, const void* u, Gradients gradients,
              cudaStream_t stream) {
  launch(fused_conv_backward, "fused_conv_backward", BlockIo::count(problem), kThreads,
         {kTiles * kTileBytes + kStagingBytes}, stream, problem, static_cast<const Sample*>(grad),
         static_cast<const Sample*>(u), gradients);
}

}  // namespace seqsweep::fused
