// The steps before and after the long convolution at hidden size 8, projections included.
//
// Math:   with q = conv(Wq x) and so on, and the gated form in brackets,
//         gate:   u = LayerNorm(q * k)        [RMSNorm(q / |q| * SiLU(k))].
//         output: y = Wout (convolved * v)    [Wout RMSNorm(convolved * sigmoid(v))].
//         rows:   q, k and v themselves, for the gradients.
//         Computing v again is cheaper than keeping it.
//         Wout is applied in tf32, or as three tf32 products for fp32. The norm is in fp32.
// Layout and work: see strip.cuh.
#pragma once

#include "common/launch.cuh"
#include "hyena/forward/narrow_conv.cuh"
#include "hyena/gates.cuh"

namespace seqsweep::hyena {
namespace narrow {

__device__ inline float channel_mean(float2 own) {
  float sum = own.x + own.y;
  sum += __shfl_xor_sync(kWholeWarp, sum, 1);
  sum += __shfl_xor_sync(kWholeWarp, sum, 2);
  return sum * (1.f / kChannels);
}

__device__ inline float mean_square(float2 own) {
  return channel_mean({own.x * own.x, own.y * own.y});
}

__global__ void __launch_bounds__(kThreads, kRank == 1 || (kMerged && kRank == 2) ? 4 : 3)
    hyena_narrow_gate(Planes u, NarrowInput input, Norm norm, Strips strips) {
  const int channel = own_channel();
  const float2 weight = {norm.weight[channel], norm.weight[channel + 1]};
  const float2 bias = kGated ? float2{} : float2{norm.bias[channel], norm.bias[channel + 1]};
  const auto finish = [&](int sample, Int3 at, const float2(&parts)[2][kTokens]) {
    float even[kTokens], odd[kTokens];
#pragma unroll
    for (int i = 0; i < kTokens; ++i) {
      const float2 q = parts[0][i], k = parts[1][i];
      float2 value = {q.x * k.x, q.y * k.y};
      float scale;
      if constexpr (kGated) {
        value = {value.x * sigmoid(k.x), value.y * sigmoid(k.y)};
        scale = inner_scale(mean_square(value), kChannels * mean_square(q), norm.eps);
      } else {
        const float mean = channel_mean(value);
        value = {value.x - mean, value.y - mean};
        scale = rsqrtf(mean_square(value) + norm.eps);
      }
      even[i] = value.x * scale * weight.x + bias.x;
      odd[i] = value.y * scale * weight.y + bias.y;
    }
    PlaneValue* const to = static_cast<PlaneValue*>(u.data) + u.offset_of(sample, channel, at);
    store_run(to, u.size.x - at.x, even);
    store_run(to + u.size.volume(), u.size.x - at.x, odd);
  };
  convolve<0, 2>(u.size, input, strips, [](int, Int3) {}, finish);
}

__global__ void __launch_bounds__(kThreads, 4)
    hyena_narrow_output(TokenValue* y, Planes convolved, NarrowInput input, const float* out_weight,
                        Norm norm, Strips strips) {
  const Int3 size = convolved.size;
  const float2 matrix = matrix_part(out_weight);
  const float2 weight =
      kGated ? float2{norm.weight[own_channel()], norm.weight[own_channel() + 1]} : float2{};
  Run<PlaneValue, kTokens> even_run, odd_run;
  const auto begin = [&](int sample, Int3 at) {
    const PlaneValue* const from = static_cast<const PlaneValue*>(convolved.data) +
                                   convolved.offset_of(sample, own_channel(), at);
    even_run.load(from, size.x - at.x);
    odd_run.load(from + size.volume(), size.x - at.x);
    if (kMerged && at.y + kRowsAhead < size.y && at.x < size.x) {
      prefetch_into_l2(from + int64_t{kRowsAhead} * size.x + threadIdx.x / 4 % 2 * size.volume());
    }
  };
  const auto finish = [&](int sample, Int3 at, const float2(&v)[1][kTokens]) {
    float even[kTokens], odd[kTokens];
    even_run.get(even);
    odd_run.get(odd);
    float2 gated[kTokens], result[kTokens];
#pragma unroll
    for (int i = 0; i < kTokens; ++i) {
      const float2 gate = kGated ? float2{sigmoid(v[0][i].x), sigmoid(v[0][i].y)} : v[0][i];
      gated[i] = {even[i] * gate.x, odd[i] * gate.y};
      if constexpr (kGated) {
        const float scale = rsqrtf(mean_square(gated[i]) + norm.eps);
        gated[i] = {gated[i].x * scale * weight.x, gated[i].y * scale * weight.y};
      }
    }
    project(result, gated, matrix);
    TokenValue* const to =
        y + (sample * size.volume() + size.offset_of(at)) * kChannels + own_channel();
#pragma unroll
    for (int i = 0; i < kTokens; ++i) {
      const float pair[] = {result[i].x, result[i].y};
      if (at.x + i < size.x) {
        *reinterpret_cast<Words<TokenValue, 2>*>(to + i * kChannels) =
            narrowed<TokenValue, 2>(pair);
      }
    }
  };
  convolve<2, 1>(size, input, strips, begin, finish);
}

// One of q, k and v for each blockIdx.y.
__global__ void __launch_bounds__(kThreads, 4)
    hyena_narrow_rows(TokenValue* rows, int64_t pitch, Int3 size, NarrowInput input,
                      Strips strips) {
  const int first = blockIdx.y * kChannels;
  input.qkv_weight += first * kChannels;
  input.short_conv += first * kTaps;
  const auto finish = [&](int sample, Int3 at, const float2(&part)[1][kTokens]) {
    float even[kTokens], odd[kTokens];
#pragma unroll
    for (int i = 0; i < kTokens; ++i) even[i] = part[0][i].x, odd[i] = part[0][i].y;
    TokenValue* const to =
        rows + (first + own_channel()) * pitch + sample * size.volume() + size.offset_of(at);
    store_run(to, size.x - at.x, even);
    store_run(to + pitch, size.x - at.x, odd);
  };
  convolve<0, 1>(size, input, strips, [](int, Int3) {}, finish);
}

}  // namespace narrow

void narrow_gate(Planes u, NarrowInput input, Norm norm, cudaStream_t stream) {
  using namespace narrow;
  const Strips strips = strips_over(u);
  launch(hyena_narrow_gate, "hyena_narrow_gate", ceil_div(strips.total, kWarps), kThreads, {},
         stream, u, input, norm, strips);
}

void narrow_rows(void* rows, int64_t pitch, Planes shape, NarrowInput input, cudaStream_t stream) {
  using namespace narrow;
  const Strips strips = strips_over(shape);
  launch(hyena_narrow_rows, "hyena_narrow_rows", {ceil_div(strips.total, kWarps), 3}, kThreads, {},
         stream, static_cast<TokenValue*>(rows), pitch, shape.size, input, strips);
}

void narrow_output(void* y, Planes convolved, NarrowInput input, const float* out_weight, Norm norm,
                   cudaStream_t stream) {
  using namespace narrow;
  const Strips strips = strips_over(convolved);
  launch(hyena_narrow_output, "hyena_narrow_output", ceil_div(strips.total, kWarps), kThreads, {},
         stream, static_cast<TokenValue*>(y), convolved, input, out_weight, norm, strips);
}

}  // namespace seqsweep::hyena
