// The filter network at a warp's 16 taps, in the precision that the layer's dtype needs.
//
// Both forms have the same members. The whole block constructs one, for `channels` outputs, and
// then waits at a barrier. `enter_row` takes the z and y of this lane's two taps, and
// `evaluate_hidden` their x. `outputs` then gives 8 channels at a time.
#pragma once

#include <cfloat>

#include "hyena/forward/mma.cuh"
#include "hyena/forward/staged.cuh"
#include "hyena/run.cuh"

namespace seqsweep::hyena::filter {

constexpr int kBlockChannels = 128;

// Products in 3xTF32 (see tf32.cuh), with the weights in shared memory.
class PreciseNetwork {
 public:
  struct Shared {
    float4 embed[kFilterWidth];
    StagedLinear<kFilterWidth> first, second;
    StagedLinear<kBlockChannels> out;
  };

  __device__ PreciseNetwork(Shared& shared, Network network, int channels) : shared_(shared) {
    stage_embedding(shared.embed, network);
    stage(shared.first, network.first, kFilterWidth);
    stage(shared.second, network.second, kFilterWidth);
    stage(shared.out, network.out, channels);
  }

  __device__ void enter_row(float z, float y) { z_ = z, y_ = y; }

  __device__ __forceinline__ void evaluate_hidden(float x0, float x1) {
    features(hidden_, shared_.embed, shared_.first, shared_.second, z_, y_, x0, x1);
  }

  __device__ Fragment outputs(int step) const { return apply(shared_.out, step, hidden_); }

 private:
  const Shared& shared_;
  float z_, y_;
  Fragment hidden_[kSteps];
};

// Products in fp16, which holds a sine as exactly as tf32 does. So all but the last layer fit in
// registers. The last layer's weights can be tiny, and each of its rows is scaled to fp16's range.
class HalfNetwork {
 public:
  struct Shared {
    float4 embed[kFilterWidth];
    Pack<uint32_t, kSteps> weight[kBlockChannels / kStep][kWarpSize];
    Pack<float2, 2> scale_and_bias[kBlockChannels / 2];
  };

  __device__ __forceinline__ HalfNetwork(Shared& shared, Network network, int channels)
      : shared_(shared), first_(network.first), second_(network.second) {
    stage_embedding(shared.embed, network);
    for (int step = threadIdx.x / kWarpSize; step * kStep < channels; step += kWarps) {
      const int channel = step * kStep + g(), read = min(channel, channels - 1);
      float2 weights[kSteps];
      float scale = FLT_MIN;
#pragma unroll
      for (int k = 0; k < kSteps; ++k) {
        weights[k] = own_weights(network.out, read, k);
        scale = fmaxf(scale, fmaxf(fabsf(weights[k].x), fabsf(weights[k].y)));
      }
      scale = fmaxf(scale, __shfl_xor_sync(kWholeWarp, scale, 1));
      scale = fmaxf(scale, __shfl_xor_sync(kWholeWarp, scale, 2));
      const float unit = 1.f / scale;
#pragma unroll
      for (int k = 0; k < kSteps; ++k) {
        shared.weight[step][threadIdx.x % kWarpSize].values[k] =
            word_of<__half>({weights[k].x * unit, weights[k].y * unit});
      }
      if (t() == 0) {
        shared.scale_and_bias[channel / 2].values[channel % 2] = {scale, network.out.bias[read]};
      }
    }
  }

  __device__ __forceinline__ void enter_row(float z, float y) {
#pragma unroll
    for (int i = 0; i < 2 * kSteps; ++i) {
      const float4 w = shared_.embed[i / 2 * kStep + 2 * t() + i % 2];
      embed_[i] = {w.x, w.w + w.z * z + w.y * y};
    }
  }

  __device__ __forceinline__ void evaluate_hidden(float x0, float x1) {
#pragma unroll
    for (int k = 0; k < kSteps; ++k) {
      const float2 a = embed_[2 * k], b = embed_[2 * k + 1];
      hidden_[k] = sines({a.y + a.x * x0, b.y + b.x * x0, a.y + a.x * x1, b.y + b.x * x1});
    }
    first_.apply(hidden_);
    second_.apply(hidden_);
  }

  __device__ Fragment outputs(int step) const {
    const auto weights = shared_.weight[step][threadIdx.x % kWarpSize];
    const auto [a, b] = shared_.scale_and_bias[step * kStep / 2 + t()].values;
    Fragment sum = {};
#pragma unroll
    for (int k = 0; k < kSteps; ++k) multiply_add<__half>(sum, hidden_[k], weights.values[k]);
    return {sum.x * a.x + a.y, sum.y * b.x + b.y, sum.z * a.x + a.y, sum.w * b.x + b.y};
  }

 private:
  __device__ static int g() { return threadIdx.x % kWarpSize / 4; }
  __device__ static int t() { return threadIdx.x % 4; }

  __device__ static float2 own_weights(Linear linear, int output, int k) {
    const float* const pair = linear.weight + output * kFilterWidth + k * kStep + 2 * t();
    return {pair[0], pair[1]};
  }

  __device__ static uint2 sines(Fragment angles) {
    const Fragment v = sine<false>(angles);
    return {word_of<__half>({v.x, v.y}), word_of<__half>({v.z, v.w})};
  }

  struct Hidden {
    uint32_t weights[kSteps][kSteps];
    float2 bias[kSteps];

    __device__ __forceinline__ explicit Hidden(Linear linear) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        bias[step] = {linear.bias[step * kStep + 2 * t()], linear.bias[step * kStep + 2 * t() + 1]};
#pragma unroll
        for (int k = 0; k < kSteps; ++k) {
          weights[step][k] = word_of<__half>(own_weights(linear, step * kStep + g(), k));
        }
      }
    }

    __device__ __forceinline__ void apply(uint2 (&values)[kSteps]) const {
      Fragment sums[kSteps];
#pragma unroll
      for (int i = 0; i < kSteps * kSteps; ++i) {
        const int k = i / kSteps, step = i % kSteps;
        if (k == 0) sums[step] = {bias[step].x, bias[step].y, bias[step].x, bias[step].y};
        multiply_add<__half>(sums[step], values[k], weights[step][k]);
      }
#pragma unroll
      for (int step = 0; step < kSteps; ++step) values[step] = sines(sums[step]);
    }
  };

  const Shared& shared_;
  float2 embed_[2 * kSteps];  // the weight of x, and all that the row adds
  Hidden first_, second_;
  uint2 hidden_[kSteps];
};

}  // namespace seqsweep::hyena::filter
