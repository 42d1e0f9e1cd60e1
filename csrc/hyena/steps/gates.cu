// Runs a formula of formulas.cuh over all channels and tokens.
//
// Work:   a block takes all channels of a few tokens, and each thread one channel a step. It needs
//         their values twice: for the means over the channels, and then for the result. Those of
//         the first steps wait in shared memory. Any further ones are read again, and first, while
//         they are likeliest to be in the L2 cache.

#include <algorithm>
#include <array>

#include "common/launch.cuh"
#include "hyena/steps/tokens.cuh"

namespace seqsweep::hyena {
namespace {

constexpr int kMostWarps = 8;
constexpr size_t kSharedBytes = 99 * 1024;  // what a block can have on any card from Ampere on
constexpr int kLoadsAtOnce = 4;

template <typename Formula>
using MeansOf = Means<Formula::kMeans ? Formula::kMeans : 1>;

// Replaces each token's sums by the formula's statistics. `parts` is [warps, kTogether, lanes].
template <typename Formula>
__device__ __forceinline__ void find_statistics(MeansOf<Formula> (&sums)[kTogether],
                                                MeansOf<Formula>* parts, const Loads& first,
                                                const GateOperands& o) {
  constexpr int kCount = Formula::kMeans;
  for (int distance = o.lanes; distance < kWarpSize; distance *= 2) {
#pragma unroll
    for (int i = 0; i < kTogether * kCount; ++i) {
      float& sum = sums[i / kCount].values[i % kCount];
      sum += __shfl_xor_sync(kWholeWarp, sum, distance);
    }
  }
  const int warp = threadIdx.x / kWarpSize, warps = blockDim.x / kWarpSize;
  const bool leads = threadIdx.x % kWarpSize < o.lanes;
  const auto part = [&](int of_warp, int i) -> auto& {
    return parts[(of_warp * kTogether + i) * o.lanes + lane_of(o)];
  };
#pragma unroll
  for (int i = 0; leads && i < kTogether; ++i) part(warp, i) = sums[i];
  __syncthreads();
  // A thread adds up all parts of a token.
#pragma unroll 1
  for (int i = threadIdx.x / o.lanes; i < kTogether; i += blockDim.x / o.lanes) {
    Means<kCount> total = {};
    for (int other = 0; other < warps; ++other) {
#pragma unroll
      for (int n = 0; n < kCount; ++n) total.values[n] += part(other, i).values[n];
    }
#pragma unroll
    for (int n = 0; n < kCount; ++n) total.values[n] /= float(o.norm.channels);
    Slot own = first[0];
#pragma unroll
    for (int j = 1; j < kTogether; ++j) own = j == i ? first[j] : own;
    part(0, i) = Formula::statistics(total, own, o.norm);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kTogether; ++i) sums[i] = part(0, i);
}

// Stores a channel's results, and the block's part of its norm's gradients.
template <typename Formula>
__device__ __forceinline__ void apply(const Loads& loads, int channel, const Tokens& tokens,
                                      const MeansOf<Formula> (&statistics)[kTogether],
                                      const GateOperands& o) {
  const int channels = o.planes.channels;
  const float weight = Formula::kMeans && channel < channels ? __ldg(o.norm.weight + channel) : 0.f;
  Slot slots[kTogether];
  float gradients[2] = {};
#pragma unroll
  for (int i = 0; i < kTogether; ++i) {
    slots[i] = loads[i];
    const float2 terms = Formula::apply(slots[i], statistics[i], weight);
    gradients[0] += terms.x, gradients[1] += terms.y;
  }
  tokens.store<Formula::kWrites>(slots, channel);
#pragma unroll
  for (int n = 0; n < Formula::kNormGradients; ++n) {
    for (int distance = 1; distance < o.lanes; distance *= 2) {
      gradients[n] += __shfl_xor_sync(kWholeWarp, gradients[n], distance);
    }
    const int64_t row = int64_t{blockIdx.x} * Formula::kNormGradients + n;
    if (lane_of(o) == 0 && channel < channels) {
      o.norm_parts[row * channels + channel] = gradients[n];
    }
  }
}

template <typename Formula>
__global__ void __launch_bounds__(kMostWarps* kWarpSize, 2)
    hyena_gate(const __grid_constant__ GateOperands o, int steps, int held_steps) {
  constexpr int kReads = Formula::kReads;
  extern __shared__ uint4 memory[];
  const auto held = reinterpret_cast<Held<kReads>*>(memory);  // [held_steps, threads]
  const Tokens tokens(o);
  const int own = threadIdx.x / o.lanes, stride = blockDim.x / o.lanes;

  MeansOf<Formula> statistics[kTogether] = {};  // at first, this thread's sums of the terms
  if constexpr (Formula::kMeans > 0) {
    const Loads first = tokens.load<kReads>(0);  // A LayerNorm counts from the first channel.
#pragma unroll 1
    for (int start = 0; start < steps; start += kLoadsAtOnce) {
      Loads loads[kLoadsAtOnce];
#pragma unroll
      for (int n = 0; n < kLoadsAtOnce; ++n) {
        loads[n] = tokens.load<kReads>((start + n) * stride + own);
      }
#pragma unroll
      for (int n = 0; n < kLoadsAtOnce; ++n) {
        const int step = start + n, channel = step * stride + own;
        if (step < held_steps) held[step * blockDim.x + threadIdx.x] = Held<kReads>::of(loads[n]);
        if (channel >= o.norm.channels) continue;
        const float weight = __ldg(o.norm.weight + channel);
#pragma unroll
        for (int i = 0; i < kTogether; ++i) {
          const MeansOf<Formula> terms = Formula::terms(loads[n][i], first[i], weight);
#pragma unroll
          for (int m = 0; m < Formula::kMeans; ++m) statistics[i].values[m] += terms.values[m];
        }
      }
    }
    const auto parts = reinterpret_cast<MeansOf<Formula>*>(held + held_steps * blockDim.x);
    find_statistics<Formula>(statistics, parts, first, o);
  }

  // A step's loads go out before the stores of the one before it, which might overwrite them for
  // all that the compiler knows.
  const auto load = [&](int step) {
    return step < held_steps ? held[step * blockDim.x + threadIdx.x].get()
                             : tokens.load<kReads>(step * stride + own);
  };
  Loads next = load(steps - 1);
#pragma unroll 1
  for (int step = steps - 1; step >= 0; --step) {
    const Loads loads = next;
    if (step > 0) next = load(step - 1);
    apply<Formula>(loads, step * stride + own, tokens, statistics, o);
  }
}

template <typename Formula>
void run(const GateOperands& o, cudaStream_t stream) {
  // With few channels, more steps for each warp spare it some of the sums over warps.
  const int warps = std::clamp(o.planes.channels * o.lanes / kWarpSize / 4, 1, kMostWarps);
  const int threads = warps * kWarpSize, steps = ceil_div(o.planes.channels, threads / o.lanes);
  const size_t of_parts = warps * kTogether * o.lanes * sizeof(MeansOf<Formula>),
               of_step = threads * sizeof(Held<Formula::kReads>);
  const int held_steps =
      Formula::kMeans ? std::min<int>(steps, (kSharedBytes - of_parts) / of_step) : 0;
  launch(hyena_gate<Formula>, "hyena_gate",
         ceil_div(o.planes.batch * o.planes.size.volume(), o.lanes * kTogether), threads,
         {of_parts + held_steps * of_step, kSharedBytes}, stream, o, steps, held_steps);
}

}  // namespace

void run_gate(Gate gate, const GateOperands& operands, cudaStream_t stream) {
#if SEQSWEEP_GATED
  constexpr std::array kRuns = {run<GatedInner>, run<GatedOuter>, run<GatedInnerGradient>,
                                run<GatedOuterGradient>};
  kRuns[int(gate)](operands, stream);
#else
  (gate == Gate::kInnerGradient ? run<PlainInnerGradient> : run<PlainOuterGradient>)(operands,
                                                                                     stream);
#endif
}

}  // namespace seqsweep::hyena
