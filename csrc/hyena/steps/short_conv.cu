// The short conv of rows as a step of its own, and its gradients.
//
// Math:   with D(s, k) the gradient of the output that tap k makes of token s,
//         grad_qkv[s] = sum over k of w[k] D(s, k), and grad_w[k] = sum over s of qkv[s] D(s, k).
//         So one window of the gradient gives both.
// Work:   a block takes one row. Backwards, its threads go through several patches each, and then
//         add up their part of grad_w.

#include "common/launch.cuh"
#include "common/prefetch.cuh"
#include "hyena/patch.cuh"
#include "hyena/steps/launch.h"

namespace seqsweep::hyena {
namespace {

using namespace wide;

constexpr int kThreads = 128;
// A run of less aligned tokens takes so many loads that their number sets the pace.
constexpr bool kWideLoads = kAlignment >= 4;
constexpr int kBackRows = kWideLoads ? std::min(kPatchRows, 2) : 1;
constexpr int kPrefetchDistance = 1 << 21;  // about the values of all blocks that run at once

__device__ int64_t offset_of(int row, Place place, WideInput input, Int3 size) {
  return row * input.pitch + place.sample * size.volume() + size.offset_of(place.at);
}

// Asks for a patch's worth of values from `offset` on. A thread's few loads would leave device
// memory idle.
template <int Rows>
__device__ __forceinline__ void prefetch(const void* rows, int64_t offset, WideInput input,
                                         Planes shape) {
#pragma unroll
  for (int y = 0; y < Rows; ++y, offset += shape.size.x) {
    if (offset < 3 * shape.channels * input.pitch) {
      prefetch_into_l2(static_cast<const TokenValue*>(rows) + offset);
    }
  }
}

__global__ void __launch_bounds__(kThreads, 4)
    hyena_short_conv(TokenValue* mixed, WideInput input, Planes shape, unsigned blocks) {
  const Place place = place_of<kPatchRows>(blockIdx.x % blocks * kThreads + threadIdx.x, shape);
  if (place.remaining <= 0) return;
  const int row = blockIdx.x / blocks;
  const int64_t offset = offset_of(row, place, input, shape.size);
  if (kWideLoads) prefetch<kPatchRows>(input.qkv, offset + kPrefetchDistance, input, shape);
  Patch sums[1] = {};
  convolve(sums, {row}, input, shape.size, place);
  TokenValue* const to = mixed + offset;
#pragma unroll
  for (int y = 0; y < kPatchRows; ++y) {
    store_run(to + int64_t{y} * shape.size.x, remaining_in(y, place, shape.size), sums[0][y]);
  }
}

// `grad` and `qkv` lead to the patch. Tap k of a window is the conv's tap kTaps - 1 - k.
__device__ __forceinline__ void differentiate(TokenValue* to, float (&grad_weights)[kTaps],
                                              const float (&weights)[kTaps], const TokenValue* grad,
                                              const TokenValue* qkv, Int3 size, Place place) {
  constexpr int kRead = kBackRows + kTapsY - 1;
  float inputs[kBackRows][kRun], sums[kBackRows][kRun] = {};
#pragma unroll
  for (int y = 0; y < kBackRows; ++y) {
    Run<TokenValue, kRun> run;
    run.load(qkv + int64_t{y} * size.x, remaining_in(y, place, size));
    run.get(inputs[y]);
  }
#pragma unroll
  for (int n = 0; n < kTapsZ * kRead; ++n) {
    const int dz = n / kRead, y = n % kRead;
    const Int3 step = {dz - kTapsZ / 2, y - kTapsY / 2, 0}, at = place.at + step;
    Window<2 - kTapsBefore> window;
    window.load(grad + size.offset_of(step), place,
                unsigned(at.z) < size.z && unsigned(at.y) < size.y);
    float grads[kRun + 2];
    window.get(grads);
#pragma unroll
    for (int k = 0; k < 3 * kTapsY; ++k) {
      const int own = y - k / 3, tap = kTaps - 1 - (dz * 3 * kTapsY + k);
      if (own < 0 || own >= kBackRows) continue;
#pragma unroll
      for (int j = 0; j < kRun; ++j) {
        sums[own][j] += weights[tap] * grads[j + k % 3];
        grad_weights[tap] += inputs[own][j] * grads[j + k % 3];
      }
    }
  }
#pragma unroll
  for (int y = 0; y < kBackRows; ++y)
    store_run(to + int64_t{y} * size.x, remaining_in(y, place, size), sums[y]);
}

__global__ void __launch_bounds__(kThreads, kRank == 3 ? 3 : 4)
    hyena_short_conv_gradients(TokenValue* grad_qkv, float* weight_parts, unsigned parts,
                               const TokenValue* grad, WideInput input, Planes shape,
                               unsigned patches) {
  const int row = blockIdx.x / parts, part = blockIdx.x % parts;
  float weights[kTaps], grad_weights[kTaps] = {};
#pragma unroll
  for (int tap = 0; tap < kTaps; ++tap) weights[tap] = input.short_conv[row * kTaps + tap];
#pragma unroll 1
  for (unsigned patch = part * kThreads + threadIdx.x; patch < patches; patch += parts * kThreads) {
    const Place place = place_of<kBackRows>(patch, shape);
    const int64_t offset = offset_of(row, place, input, shape.size);
    if (kAligned && patch + parts * kThreads < patches) {
      // Not quite this thread's next patch, but together the threads cover them all.
      const int64_t later = offset + parts * kThreads * kBackRows * kRun;
      prefetch<kBackRows>(grad, later, input, shape);
      prefetch<kBackRows>(input.qkv, later, input, shape);
    }
    differentiate(grad_qkv + offset, grad_weights, weights, grad + offset,
                  static_cast<const TokenValue*>(input.qkv) + offset, shape.size, place);
  }

  __shared__ float totals[kTaps][kThreads / kWarpSize];
#pragma unroll
  for (int tap = 0; tap < kTaps; ++tap) {
    const float total = warp_sum(grad_weights[tap]);
    if (threadIdx.x % kWarpSize == 0) totals[tap][threadIdx.x / kWarpSize] = total;
  }
  __syncthreads();
  if (threadIdx.x >= kTaps) return;
  float total = 0.f;
  for (const float of_warp : totals[threadIdx.x]) total += of_warp;
  weight_parts[(int64_t{part} * 3 * shape.channels + row) * kTaps + threadIdx.x] = total;
}

}  // namespace

void short_conv(void* mixed, WideInput input, Planes shape, cudaStream_t stream) {
  const unsigned blocks = ceil_div(patches_in<kPatchRows>(shape), kThreads);
  launch(hyena_short_conv, "hyena_short_conv", int64_t{blocks} * 3 * shape.channels, kThreads, {},
         stream, static_cast<TokenValue*>(mixed), input, shape, blocks);
}

void short_conv_gradients(void* grad_qkv, float* weight_parts, int parts, const void* grad_mixed,
                          WideInput input, Planes shape, cudaStream_t stream) {
  launch(hyena_short_conv_gradients, "hyena_short_conv_gradients",
         int64_t{parts} * 3 * shape.channels, kThreads, {}, stream,
         static_cast<TokenValue*>(grad_qkv), weight_parts, unsigned(parts),
         static_cast<const TokenValue*>(grad_mixed), input, shape, patches_in<kBackRows>(shape));
}

}  // namespace seqsweep::hyena
