// The plain form's steps between cuBLAS's projections and the long convolution, at any hidden size.
//
// Math:   gate:   u = norm(conv(q) * conv(k)), with the product rounded to the planes' type.
//         output: gated = convolved * conv(v).
// Layout: the projections give and take a row for each channel, so nothing here transposes.
// Work:   the norm needs all channels before it can write one, so a block of the gate takes all
//         channels of 64 tokens or more. Its threads form groups, which take different channels of
//         the same tokens, one channel in each step. The block holds up to 64 KiB of products in
//         shared memory, and spills the rest to u.
//         In 1D the gate also computes the products. In 2D and 3D, blocks of so few tokens would
//         load each neighbour many times, so a kernel with larger patches computes them first.
#pragma once

#include <algorithm>
#include <bit>

#include "common/launch.cuh"
#include "common/prefetch.cuh"
#include "hyena/forward/launch.h"
#include "hyena/patch.cuh"

namespace seqsweep::hyena {
namespace wide {

constexpr int kThreads = 256;
constexpr int kMostGroups = 32;  // of threads, in a block of the gate
using Products = Words<PlaneValue, kRun>;
constexpr size_t kStepBytes = kThreads * sizeof(Products);
constexpr int kHeldSteps = 64 * 1024 / kStepBytes;  // whose products fit in shared memory

// Channels that a thread loads at once, for enough loads in flight.
constexpr int kNormTogether = kRank == 1 ? 2 : kAligned ? 8 : 2;
constexpr int kOutputTogether = kRank == 1 ? 4 : kRank == 2 && kAligned ? 2 : 1;
constexpr int kPrefetchSteps = 2;
constexpr int kPatchThreads = 128;
constexpr bool kCompact = kAligned && kTokenValues == Values::bf16;  // needs fewer registers

// Replaces each token's value by its sum over the groups, times `scale`. The whole block calls it.
__device__ inline void sum_over_groups(float (&values)[kRun], float scale, int group_size) {
  __shared__ float parts[kRun][kThreads];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kRun; ++i) parts[i][threadIdx.x] = values[i];
  __syncthreads();
  // Each row starts at another group, to avoid bank conflicts.
  const int member = threadIdx.x & (group_size - 1);
  for (int i = threadIdx.x / group_size; i < kRun; i += kThreads / group_size) {
    float sum = 0.f;
    for (int at = 0; at < kThreads; at += group_size) {
      sum += parts[i][(at + i * group_size + member) % kThreads];
    }
    parts[i][member] = sum * scale;
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kRun; ++i) values[i] = parts[i][member];
}

// A run's products in these channels. In 1D it also prefetches the inputs `ahead` channels on.
__device__ __forceinline__ void take_products(float (&products)[kNormTogether][kRun],
                                              const int (&channels)[kNormTogether], Planes u,
                                              WideInput input, Place place, int ahead) {
  if constexpr (kRank == 1) {
    const TokenValue* const tokens =
        static_cast<const TokenValue*>(input.qkv) + place.sample * u.size.volume() + place.at.x;
    int rows[2 * kNormTogether];
#pragma unroll
    for (int n = 0; n < 2 * kNormTogether; ++n) {
      rows[n] = n % 2 * u.channels + channels[n / 2];
      // A thread's few loads would leave device memory idle.
      if (channels[n / 2] + ahead < u.channels) {
        prefetch_into_l2(tokens + (rows[n] + ahead) * input.pitch);
      }
    }
    Patch sums[2 * kNormTogether] = {};
    convolve(sums, rows, input, u.size, place);
#pragma unroll
    for (int i = 0; i < kNormTogether * kRun; ++i) {
      const int n = i / kRun, j = i % kRun;
      products[n][j] = sums[2 * n][0][j] * sums[2 * n + 1][0][j];
    }
  } else {
    Run<PlaneValue, kRun> runs[kNormTogether];
#pragma unroll
    for (int n = 0; n < kNormTogether; ++n) {
      runs[n].load(
          static_cast<const PlaneValue*>(u.data) + u.offset_of(place.sample, channels[n], place.at),
          kAligned ? kRun : place.remaining);
    }
#pragma unroll
    for (int n = 0; n < kNormTogether; ++n) runs[n].get(products[n]);
  }
}

__global__ void __launch_bounds__(kThreads, kCompact ? 3 : 2)
    hyena_wide_gate(Planes u, WideInput input, Norm norm, int groups) {
  extern __shared__ Products held[];
  const int group_size = kThreads / groups, group = threadIdx.x / group_size;
  const Place place = place_of<1>(blockIdx.x * group_size + threadIdx.x % group_size, u);
  const int steps = place.remaining > 0 ? (u.channels - group + groups - 1) / groups : 0;
  PlaneValue* const first =
      static_cast<PlaneValue*>(u.data) + u.offset_of(place.sample, group, place.at);
  const int64_t step_stride = groups * u.size.volume();

  const auto save = [&](int step, float (&values)[kRun]) {
    const Products products = narrowed<PlaneValue, kRun>(values);
    widen<PlaneValue, kRun>(values, products);
    if (step < kHeldSteps) {
      held[step * kThreads + threadIdx.x] = products;
    } else {
      store_run(first + step * step_stride, place.remaining, values);
    }
  };
  const auto restore = [&](int step, float (&values)[kRun]) {
    if (step < kHeldSteps)
      return widen<PlaneValue, kRun>(values, held[step * kThreads + threadIdx.x]);
    const PlaneValue* const from = first + step * step_stride;  // This kernel wrote it: no __ldg.
    if constexpr (kAligned) {
      widen<PlaneValue, kRun>(values, *reinterpret_cast<const Products*>(from));
    } else {
#pragma unroll
      for (int i = 0; i < kRun; ++i) values[i] = i < place.remaining ? float(from[i]) : 0.f;
    }
  };

  float means[kRun] = {};
#pragma unroll 1
  for (int step = 0; step < steps; step += kNormTogether) {
    int channels[kNormTogether];
#pragma unroll
    for (int n = 0; n < kNormTogether; ++n) channels[n] = group + min(step + n, steps - 1) * groups;
    float products[kNormTogether][kRun];
    take_products(products, channels, u, input, place, kPrefetchSteps * groups);
#pragma unroll
    for (int n = 0; n < kNormTogether; ++n) {
      if (step + n >= steps) break;
      save(step + n, products[n]);
#pragma unroll
      for (int i = 0; i < kRun; ++i) means[i] += products[n][i];
    }
  }
  sum_over_groups(means, 1.f / u.channels, group_size);

  float scales[kRun] = {}, values[kRun];
  for (int step = 0; step < steps; ++step) {
    restore(step, values);
#pragma unroll
    for (int i = 0; i < kRun; ++i) scales[i] += (values[i] - means[i]) * (values[i] - means[i]);
  }
  sum_over_groups(scales, 1.f / u.channels, group_size);
#pragma unroll
  for (int i = 0; i < kRun; ++i) scales[i] = rsqrtf(scales[i] + norm.eps);

#pragma unroll 2
  for (int step = 0; step < steps; ++step) {
    const int channel = group + step * groups;
    const float weight = __ldg(norm.weight + channel), bias = __ldg(norm.bias + channel);
    restore(step, values);
#pragma unroll
    for (int i = 0; i < kRun; ++i) values[i] = (values[i] - means[i]) * scales[i] * weight + bias;
    store_run(first + step * step_stride, place.remaining, values);
  }
}

// Calls body(place, first channel) for this thread's patch of `Channels` channels, if it has one.
template <int Channels, typename Body>
__device__ __forceinline__ void with_patch(Planes planes, unsigned blocks, Body body) {
  const Place place =
      place_of<kPatchRows>(blockIdx.x % blocks * kPatchThreads + threadIdx.x, planes);
  if (place.remaining > 0) body(place, int(blockIdx.x / blocks * Channels));
}

#if SEQSWEEP_RANK > 1
__global__ void __launch_bounds__(kPatchThreads, !kCompact    ? 3
                                                 : kRank == 3 ? 4
                                                              : 7)
    hyena_wide_product(Planes u, WideInput input, unsigned blocks) {
  with_patch<1>(u, blocks, [&](Place place, int channel) {
    const TokenValue* const later = static_cast<const TokenValue*>(input.qkv) +
                                    (u.channels + channel) * input.pitch +
                                    place.sample * u.size.volume() + u.size.offset_of(place.at);
#pragma unroll
    for (int row = 0; row < kPatchRows; ++row) {
      if (remaining_in(row, place, u.size) > 0) prefetch_into_l2(later + int64_t{row} * u.size.x);
    }
    Patch q[1] = {}, k[1] = {};
    convolve(q, {channel}, input, u.size, place);
    convolve(k, {u.channels + channel}, input, u.size, place);
    PlaneValue* const to =
        static_cast<PlaneValue*>(u.data) + u.offset_of(place.sample, channel, place.at);
#pragma unroll
    for (int row = 0; row < kPatchRows; ++row) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) q[0][row][i] *= k[0][row][i];
      store_run(to + int64_t{row} * u.size.x, remaining_in(row, place, u.size), q[0][row]);
    }
  });
}
#endif

__global__ void __launch_bounds__(kPatchThreads, !kCompact    ? 3
                                                 : kRank == 3 ? 4
                                                              : 5)
    hyena_wide_output(TokenValue* gated, Planes convolved, WideInput input, unsigned blocks) {
  const Int3 size = convolved.size;
  with_patch<kOutputTogether>(convolved, blocks, [&](Place place, int first) {
    int rows[kOutputTogether];
    Run<PlaneValue, kRun> runs[kOutputTogether][kPatchRows];
#pragma unroll
    for (int i = 0; i < kOutputTogether * kPatchRows; ++i) {
      const int n = i / kPatchRows, row = i % kPatchRows;
      const int channel = min(first + n, convolved.channels - 1);
      rows[n] = 2 * convolved.channels + channel;
      runs[n][row].load(static_cast<const PlaneValue*>(convolved.data) +
                            convolved.offset_of(place.sample, channel, place.at + Int3{0, row, 0}),
                        remaining_in(row, place, size));
    }
    Patch sums[kOutputTogether] = {};
    convolve(sums, rows, input, size, place);
    TokenValue* const to = gated + place.sample * size.volume() + size.offset_of(place.at);
#pragma unroll
    for (int i = 0; i < kOutputTogether * kPatchRows; ++i) {
      const int n = i / kPatchRows, row = i % kPatchRows;
      float values[kRun];
      runs[n][row].get(values);
#pragma unroll
      for (int j = 0; j < kRun; ++j) values[j] *= sums[n][row][j];
      store_run(to + (first + n) * input.pitch + int64_t{row} * size.x,
                first + n < convolved.channels ? remaining_in(row, place, size) : 0, values);
    }
  });
}

}  // namespace wide

void wide_gate(Planes u, WideInput input, Norm norm, cudaStream_t stream) {
  using namespace wide;
#if SEQSWEEP_RANK > 1
  const unsigned blocks = ceil_div(patches_in<kPatchRows>(u), kPatchThreads);
  launch(hyena_wide_product, "hyena_wide_product", int64_t{blocks} * u.channels, kPatchThreads, {},
         stream, u, input, blocks);
#endif
  const int groups = std::min<unsigned>(
      kMostGroups, std::bit_ceil<unsigned>(ceil_div(u.channels, kHeldSteps / 2)));
  const int held = std::min(kHeldSteps, ceil_div(u.channels, groups));
  launch(hyena_wide_gate, "hyena_wide_gate", ceil_div(patches_in<1>(u), kThreads / groups),
         kThreads, {held * kStepBytes, kHeldSteps * kStepBytes}, stream, u, input, norm, groups);
}

void wide_output(void* gated, Planes convolved, WideInput input, cudaStream_t stream) {
  using namespace wide;
  const unsigned blocks = ceil_div(patches_in<kPatchRows>(convolved), kPatchThreads);
  launch(hyena_wide_output, "hyena_wide_output",
         int64_t{blocks} * ceil_div(convolved.channels, kOutputTogether), kPatchThreads, {}, stream,
         static_cast<TokenValue*>(gated), convolved, input, blocks);
}

}  // namespace seqsweep::hyena
