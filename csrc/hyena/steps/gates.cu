// Runs a formula of formulas.cuh over all channels and tokens.
//
// Layout: tokens count through the batch, so the axes of the data play no part.
// Work:   a block takes up to 256 tokens, and its warps take turns in the channels. They read their
//         values twice: for the means over the channels, and then for the result. The second time
//         begins with the last channel, which is likeliest to be in the cache still.

#include <algorithm>
#include <array>

#include "common/launch.cuh"
#include "hyena/run.cuh"
#include "hyena/steps/formulas.cuh"
#include "hyena/steps/launch.h"

namespace seqsweep::hyena {
namespace {

constexpr int kMostWarps = 8;

using Floats = Pack<float, kTogether>;
template <typename T>
using Group = std::conditional_t<kTogether == 1, T, Words<T, kTogether>>;

template <typename T>
__device__ __forceinline__ Floats widened(Group<T> group) {
  Floats floats;
  if constexpr (std::is_same_v<Group<T>, T>) {
    floats.values[0] = float(group);
  } else {
    widen<T, kTogether>(floats.values, group);
  }
  return floats;
}

// A channel's values as they were loaded. Taking them apart waits for them.
struct Loads {
  Group<TokenValue> a, b;
  Group<PlaneValue> plane;

  __device__ __forceinline__ Slot operator[](int i) const {
    return {widened<TokenValue>(a).values[i], widened<TokenValue>(b).values[i],
            widened<PlaneValue>(plane).values[i]};
  }
};

// This thread's tokens.
class Tokens {
 public:
  __device__ explicit Tokens(const GateOperands& o) : o_(o), volume_(o.planes.size.volume()) {
    in_rows_ = int64_t{blockIdx.x} * kGateTokens + threadIdx.x % kWarpSize * kTogether;
    exists_ = in_rows_ < o.planes.batch * volume_;
    in_planes_ = in_rows_ + in_rows_ / volume_ * (o.planes.channels - 1) * volume_;
  }

  // Zeros past the last token.
  template <int Which>
  __device__ __forceinline__ Loads load(int channel) const {
    return {read<TokenValue>(Which & kA, o_.a, row(channel)),
            read<TokenValue>(Which & kB, o_.b, row(channel)),
            read<PlaneValue>(Which & kPlane, o_.planes.data, in_planes(channel))};
  }

  template <int Which>
  __device__ __forceinline__ void store(const Slot (&slots)[kTogether], int channel) const {
    if (Which & kA) write<TokenValue>(o_.a, row(channel), slots, &Slot::a);
    if (Which & kB) write<TokenValue>(o_.b, row(channel), slots, &Slot::b);
    if (Which & kPlane) write<PlaneValue>(o_.planes_out, in_planes(channel), slots, &Slot::plane);
  }

 private:
  __device__ int64_t row(int channel) const { return in_rows_ + channel * o_.pitch; }
  __device__ int64_t in_planes(int channel) const { return in_planes_ + channel * volume_; }

  template <typename T>
  __device__ __forceinline__ Group<T> read(bool wanted, void* data, int64_t offset) const {
    return wanted && exists_ ? *reinterpret_cast<Group<T>*>(static_cast<T*>(data) + offset)
                             : Group<T>{};
  }

  template <typename T>
  __device__ __forceinline__ void write(void* data, int64_t offset, const Slot (&slots)[kTogether],
                                        float Slot::* slot) const {
    Floats floats;
#pragma unroll
    for (int i = 0; i < kTogether; ++i) floats.values[i] = slots[i].*slot;
    if (exists_)
      *reinterpret_cast<Group<T>*>(static_cast<T*>(data) + offset) = packed<T>(floats.values);
  }

  const GateOperands& o_;
  int64_t volume_, in_rows_, in_planes_;
  bool exists_;
};

template <typename Formula, int Count>
__device__ __forceinline__ void find_means(Means<Count> (&means)[kTogether], const Tokens& tokens,
                                           Norm norm) {
  const int lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize,
            warps = blockDim.x / kWarpSize;
  const Loads first = tokens.load<Formula::kReads>(0);
#pragma unroll 4
  for (int channel = warp; channel < norm.channels; channel += warps) {
    const Loads slots = tokens.load<Formula::kReads>(channel);
    const float weight = __ldg(norm.weight + channel);
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      const Means<Count> terms = Formula::gather(slots[i], first[i], weight);
#pragma unroll
      for (int n = 0; n < Count; ++n) means[i].values[n] += terms.values[n];
    }
  }

  // Each warp adds up all parts of some of the tokens.
  __shared__ Means<Count> parts[kMostWarps][kTogether][kWarpSize];
#pragma unroll
  for (int i = 0; i < kTogether; ++i) parts[warp][i][lane] = means[i];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kTogether; ++i) {
    if (i % warps != warp) continue;
    Means<Count> total = {};
    for (int other = 0; other < warps; ++other) {
#pragma unroll
      for (int n = 0; n < Count; ++n) total.values[n] += parts[other][i][lane].values[n];
    }
#pragma unroll
    for (int n = 0; n < Count; ++n) total.values[n] /= float(norm.channels);
    parts[0][i][lane] = Formula::settle(total, first[i], norm);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kTogether; ++i) means[i] = parts[0][i][lane];
}

template <typename Formula>
__global__ void __launch_bounds__(kMostWarps* kWarpSize, 2)
    hyena_gate(const __grid_constant__ GateOperands o) {
  const Tokens tokens(o);
  const int channels = o.planes.channels, warps = blockDim.x / kWarpSize;
  Means<Formula::kMeans ? Formula::kMeans : 1> settled[kTogether] = {};
  if constexpr (Formula::kMeans > 0) find_means<Formula>(settled, tokens, o.norm);

  // A channel's loads go out before the stores of the one before it, which might overwrite them
  // for all that the compiler knows.
  const int last = channels - 1 - threadIdx.x / kWarpSize;
  Loads next = tokens.load<Formula::kReads>(last);
#pragma unroll 1
  for (int channel = last; channel >= 0; channel -= warps) {
    Slot slots[kTogether];
#pragma unroll
    for (int i = 0; i < kTogether; ++i) slots[i] = next[i];
    if (channel >= warps) next = tokens.load<Formula::kReads>(channel - warps);
    const float weight = Formula::kMeans ? __ldg(o.norm.weight + channel) : 0.f;
    float gradients[2] = {};
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      const float2 terms = Formula::apply(slots[i], settled[i], weight);
      gradients[0] += terms.x, gradients[1] += terms.y;
    }
    tokens.store<Formula::kWrites>(slots, channel);
#pragma unroll
    for (int n = 0; n < Formula::kNormGradients; ++n) {
      const float total = warp_sum(gradients[n]);
      const int64_t row = int64_t{blockIdx.x} * Formula::kNormGradients + n;
      if (threadIdx.x % kWarpSize == 0) o.norm_parts[row * channels + channel] = total;
    }
  }
}

template <typename Formula>
void run(const GateOperands& o, cudaStream_t stream) {
  // With few channels, more of them to a warp spare it some of the sums over warps.
  const int warps = std::clamp(o.planes.channels / 4, 1, kMostWarps);
  launch(hyena_gate<Formula>, "hyena_gate",
         ceil_div(o.planes.batch * o.planes.size.volume(), kGateTokens), warps * kWarpSize, {},
         stream, o);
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
