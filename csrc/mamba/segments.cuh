// Lets a sample's segments be scanned side by side.
//
// Math:   a first pass scans each segment but the last from zeros, and keeps only its decay and
//         its final state, or end. `mamba_carry` scans those: end[k] += decay[k] end[k - 1]. A
//         second pass scans each segment from the end before it, and gives the outputs.
// Work:   a block of `mamba_carry` takes 32 values of a state. Its groups of threads each take a
//         run of segments, twice: first from zeros, and then from the state that the earlier runs
//         end in.
#pragma once

#include <algorithm>

#include "common/launch.cuh"
#include "mamba/scan.cuh"

namespace seqsweep::mamba {
namespace {

// One warp's part of a pass: the channels from `channel` on, in one segment. `Outputs` is true in
// the second pass.
template <bool Outputs>
struct Segment {
  int64_t sample;
  int index, channel;

  __host__ __device__ static int in_sample(Sequence s) { return s.segments - !Outputs; }

  __device__ Segment(Sequence s, int64_t number, int channel)
      : sample(number / in_sample(s)), index(int(number % in_sample(s))), channel(channel) {}

  __device__ int chunks(Sequence s) const {
    return min(s.segment_chunks, s.chunks - index * s.segment_chunks);
  }

  // The sample's chunk that the scan takes in this iteration. The first pass goes backwards.
  __device__ int chunk(Sequence s, int iteration) const {
    return index * s.segment_chunks + (Outputs ? iteration : s.segment_chunks - 1 - iteration);
  }

  __device__ const float* start(Sequence s, States states, int inner) const {
    if (!Outputs || (index == 0 && states.before == nullptr)) return nullptr;
    if (index == 0) return states.before + (sample * inner + channel) * kState;
    return states.ends + ((number_of_end(s) - 1) * inner + channel) * kState;
  }

  __device__ __forceinline__ void keep(Scan<Outputs>& scan, Sequence s, States states,
                                       int inner) const {
    if constexpr (!Outputs) {
      scan.store(states.ends + (number_of_end(s) * inner + channel) * kState);
      scan.store_decays(states.decays + (number_of_end(s) * inner + channel) / kLeastHead);
    } else if (states.after != nullptr && index == s.segments - 1) {
      scan.store(states.after + (sample * inner + channel) * kState);
    }
  }

 private:
  __device__ int64_t number_of_end(Sequence s) const { return sample * (s.segments - 1) + index; }
};

constexpr int kPairsInBlock = 16;
constexpr int kMostRuns = 64;
constexpr int kLoadsAtOnce = 8;

__global__ void __launch_bounds__(kPairsInBlock* kMostRuns)
    mamba_carry(States states, int inner, int ends) {
  // Two values of a state, and the factor by which the state before them has decayed.
  struct Carried {
    float x, y, decay;
    __device__ Carried then(Carried next) const {
      return {x * next.decay + next.x, y * next.decay + next.y, decay * next.decay};
    }
  };
  __shared__ Carried runs[kMostRuns][kPairsInBlock];
  const int column = threadIdx.x % kPairsInBlock, run = threadIdx.x / kPairsInBlock;
  const int pairs = inner * kState / 2, octets = inner / kLeastHead;
  const int64_t number = int64_t{blockIdx.x} * kPairsInBlock + column, sample = number / pairs;
  const int pair = int(number % pairs), octet = pair / (kSide * kState / 2) * 2 + pair % 2;
  float2* const values = reinterpret_cast<float2*>(states.ends) + sample * ends * pairs + pair;
  const float* const decays = states.decays + sample * ends * octets + octet;
  const int length = ceil_div(ends, blockDim.x / kPairsInBlock);
  const int end = min(ends, (run + 1) * length);

  const auto go_through = [&](Carried carried, bool writes) {
    for (int first = run * length; first < end; first += kLoadsAtOnce) {
      Carried next[kLoadsAtOnce];
#pragma unroll
      for (int i = 0; i < kLoadsAtOnce; ++i) {
        const int64_t segment = min(first + i, end - 1);
        const float2 value = values[segment * pairs];
        next[i] = {value.x, value.y, decays[segment * octets]};
      }
#pragma unroll
      for (int i = 0; i < kLoadsAtOnce; ++i) {
        if (first + i >= end) break;
        carried = carried.then(next[i]);
        if (writes) values[int64_t{first + i} * pairs] = {carried.x, carried.y};
      }
    }
    return carried;
  };
  runs[run][column] = go_through({0.f, 0.f, 1.f}, false);
  __syncthreads();
  const float2 before =
      states.before ? reinterpret_cast<const float2*>(states.before)[number] : float2{};
  Carried carried = {before.x, before.y, 1.f};
  for (int earlier = 0; earlier < run; ++earlier) carried = carried.then(runs[earlier][column]);
  go_through(carried, true);
}

void carry(Sequence sequence, States states, int inner, cudaStream_t stream) {
  const int ends = sequence.segments - 1;
  const int runs = std::min(kMostRuns, ceil_div(ends, kLoadsAtOnce));
  launch(mamba_carry, "mamba_carry", sequence.batch * inner * kState / 2 / kPairsInBlock,
         kPairsInBlock * runs, {}, stream, states, inner, ends);
}

}  // namespace
}  // namespace seqsweep::mamba
