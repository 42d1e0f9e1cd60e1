// The steps between cuBLAS's projections and the long convolution, at any hidden size.
//
// Math:   gate:   u = norm(conv(q) * conv(k)), with the product rounded to the planes' type.
//         output: gated = convolved * conv(v).
//         All arithmetic is in fp32.
// Layout: the projections give and take a row for each channel, so nothing here transposes.
// Work:   a thread takes a run of 8 tokens along x, in several channels. The norm needs all
// channels
//         before it can write one. So the gate's block takes all channels of 64 tokens or more, and
//         keeps 64 KiB of products in shared memory. Any further ones wait in u itself.
#pragma once

#include <algorithm>
#include <bit>

#include "common/prefetch.cuh"
#include "hyena/tiling.cuh"
#include "tiled/launch.cuh"
#include "tiled_layer/run.cuh"

namespace seqsweep::tiled {
namespace wide {

constexpr int kThreads = 256;
constexpr int kMostTeams = 32;  // which share the channels of a gate's tokens
using Products = Words<PlaneValue, kRun>;
constexpr size_t kTurnBytes = kThreads * sizeof(Products);  // a turn is one channel of each thread
constexpr int kHeld = 64 * 1024 / kTurnBytes;               // turns

// Rows of qkv that a thread convolves at once, for enough loads in flight.
constexpr int kTogether = kRank == 1 ? 4 : 2;
constexpr int kTurnsAhead = 2;
constexpr int kOutputChannels = 4;  // of a thread
constexpr int kOutputThreads = 128;
constexpr bool kCompact = kAligned && kTokenValues == Values::bf16;  // needs fewer registers

struct Place {
  int sample;
  Int3 at;
  int left;  // tokens up to the end of the row, and none past the last run
};

unsigned runs_in(Planes planes) {
  const Int3 size = planes.size;
  return grid_size(int64_t{planes.batch} * size.z * size.y * ceil_div(size.x, kRun));
}

__device__ inline Place place_of(unsigned run, Planes planes) {
  const auto digit = [&](unsigned count) {
    const int found = run % count;
    run /= count;
    return found;
  };
  const int x = digit(ceil_div(planes.size.x, kRun)) * kRun;
  const int y = kRank >= 2 ? digit(planes.size.y) : 0;
  const int z = kRank >= 3 ? digit(planes.size.z) : 0;
  return {int(run), {z, y, x}, run < planes.batch ? planes.size.x - x : 0};
}

// A run with the two more tokens that its short conv reads.
class Window {
 public:
  __device__ __forceinline__ void load(const TokenValue* from, Place place) {
    run_.load(from, kAligned ? kRun : place.left);
    if (place.at.x > 0) ends_[0].load(from - kTapsBefore);
    if (kCausal ? place.at.x > 0 : place.left > kRun) ends_[1].load(from + (kCausal ? -1 : kRun));
  }

  __device__ __forceinline__ void add_to(float (&sums)[kRun], const float* weights,
                                         bool counts) const {
    float values[kRun + 2];
    run_.get(values + kTapsBefore);
    values[0] = ends_[0].value();
    values[kCausal ? 1 : kRun + 1] = ends_[1].value();
#pragma unroll
    for (int dx = 0; dx < 3; ++dx) {
      const float weight = counts ? __ldg(weights + dx) : 0.f;
#pragma unroll
      for (int i = 0; i < kRun; ++i) sums[i] += weight * values[i + dx];
    }
  }

 private:
  Run<TokenValue, kRun> run_;
  Loaded<TokenValue> ends_[2] = {};
};

// Adds the short conv of these rows of qkv to `sums`, for a place that has tokens. Past an end of
// y, it reads the place's own row and weighs it by zero: conditions would keep the loads apart.
__device__ __forceinline__ void convolve(float (&sums)[kTogether][kRun],
                                         const int (&rows)[kTogether], WideInput input, Int3 size,
                                         Place place) {
  const int first_dz = kRank == 3 && place.at.z == 0;
  const int end_dz = kTapsZ - (kRank == 3 && place.at.z == size.z - 1);
  const TokenValue* const tokens = static_cast<const TokenValue*>(input.qkv) +
                                   place.sample * size.volume() +
                                   size.offset_of(place.at + Int3{first_dz - kTapsZ / 2, 0, 0});
  const TokenValue* from[kTogether];
  const float* weights[kTogether];
#pragma unroll
  for (int n = 0; n < kTogether; ++n) {
    from[n] = tokens + rows[n] * input.pitch;
    weights[n] = input.short_conv + rows[n] * kTaps + first_dz * 3 * kTapsY;
  }
  const auto exists = [&](int dy) {
    return dy == kTapsY / 2 || (dy == 0 ? place.at.y > 0 : place.at.y < size.y - 1);
  };
  // Single values take too many registers to load all three rows of y at once.
  constexpr int kLoadedY = kAligned ? kTapsY : 1;
#pragma unroll 1
  for (int dz = first_dz; dz < end_dz; ++dz) {
#pragma unroll 1
    for (int first = 0; first < kTapsY; first += kLoadedY) {
      Window windows[kTogether * kLoadedY];
#pragma unroll
      for (int i = 0; i < kTogether * kLoadedY; ++i) {
        const int n = i % kTogether, dy = first + i / kTogether;
        windows[i].load(from[n] + (exists(dy) ? (dy - kTapsY / 2) * size.x : 0), place);
      }
#pragma unroll
      for (int i = 0; i < kTogether * kLoadedY; ++i) {
        const int n = i % kTogether, dy = first + i / kTogether;
        windows[i].add_to(sums[n], weights[n] + 3 * dy, exists(dy));
      }
    }
#pragma unroll
    for (int n = 0; n < kTogether; ++n) {
      from[n] += size.offset_of({1, 0, 0});
      weights[n] += 3 * kTapsY;
    }
  }
}

// Replaces each token's value by its sum over the teams, times `scale`. The whole block calls it.
__device__ inline void sum_over_teams(float (&values)[kRun], float scale, int team_size) {
  __shared__ float parts[kRun][kThreads];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kRun; ++i) parts[i][threadIdx.x] = values[i];
  __syncthreads();
  // Each row starts at another team, so that a warp meets no bank twice.
  const int member = threadIdx.x & (team_size - 1);
  for (int i = threadIdx.x / team_size; i < kRun; i += kThreads / team_size) {
    float sum = 0.f;
    for (int at = 0; at < kThreads; at += team_size) {
      sum += parts[i][(at + i * team_size + member) % kThreads];
    }
    parts[i][member] = sum * scale;
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kRun; ++i) values[i] = parts[i][member];
}

__global__ void __launch_bounds__(kThreads, kCompact&& kRank < 3 ? 3 : 2)
    tiled_wide_gate(Planes u, WideInput input, Norm norm, int teams) {
  extern __shared__ Products held[];
  const int team_size = kThreads / teams, team = threadIdx.x / team_size;
  const Place place = place_of(blockIdx.x * team_size + threadIdx.x % team_size, u);
  const int turns = place.left > 0 ? (u.channels - team + teams - 1) / teams : 0;
  PlaneValue* const first =
      static_cast<PlaneValue*>(u.data) + u.offset_of(place.sample, team, place.at);
  const int64_t jump = teams * u.size.volume();

  const auto keep = [&](int turn, float (&values)[kRun]) {
    const Products products = narrowed<PlaneValue, kRun>(values);
    widen<PlaneValue, kRun>(values, products);
    if (turn < kHeld) {
      held[turn * kThreads + threadIdx.x] = products;
    } else {
      store_run(first + turn * jump, place.left, values);
    }
  };
  const auto recall = [&](int turn, float (&values)[kRun]) {
    if (turn < kHeld) return widen<PlaneValue, kRun>(values, held[turn * kThreads + threadIdx.x]);
    const PlaneValue* const from = first + turn * jump;  // Written here, so not for __ldg.
    if constexpr (kAligned) {
      widen<PlaneValue, kRun>(values, *reinterpret_cast<const Products*>(from));
    } else {
#pragma unroll
      for (int i = 0; i < kRun; ++i) values[i] = i < place.left ? float(from[i]) : 0.f;
    }
  };

  // A thread's few loads would leave device memory idle, so it asks for later turns ahead of time.
  const TokenValue* const tokens = static_cast<const TokenValue*>(input.qkv) +
                                   place.sample * u.size.volume() + u.size.offset_of(place.at);
  const auto ask_for = [&](int turn) {
    if (turn >= turns) return;
    const TokenValue* const q = tokens + (team + turn * teams) * input.pitch;
    prefetch_into_l2(q);
    prefetch_into_l2(q + u.channels * input.pitch);
  };
#pragma unroll
  for (int turn = kTogether / 2; turn < kTurnsAhead; ++turn) ask_for(turn);

  float means[kRun] = {};
#pragma unroll 1
  for (int turn = 0; turn < turns; turn += kTogether / 2) {
    int rows[kTogether];
#pragma unroll
    for (int n = 0; n < kTogether; ++n) {
      rows[n] = n % 2 * u.channels + team + min(turn + n / 2, turns - 1) * teams;
      if (n % 2 == 0) ask_for(turn + n / 2 + kTurnsAhead);
    }
    float sums[kTogether][kRun] = {};
    convolve(sums, rows, input, u.size, place);
#pragma unroll
    for (int n = 0; n < kTogether; n += 2) {
      if (turn + n / 2 >= turns) break;
#pragma unroll
      for (int i = 0; i < kRun; ++i) sums[n][i] *= sums[n + 1][i];
      keep(turn + n / 2, sums[n]);
#pragma unroll
      for (int i = 0; i < kRun; ++i) means[i] += sums[n][i];
    }
  }
  sum_over_teams(means, 1.f / u.channels, team_size);

  float scales[kRun] = {}, values[kRun];
  for (int turn = 0; turn < turns; ++turn) {
    recall(turn, values);
#pragma unroll
    for (int i = 0; i < kRun; ++i) scales[i] += (values[i] - means[i]) * (values[i] - means[i]);
  }
  sum_over_teams(scales, 1.f / u.channels, team_size);
#pragma unroll
  for (int i = 0; i < kRun; ++i) scales[i] = rsqrtf(scales[i] + norm.eps);

#pragma unroll 2
  for (int turn = 0; turn < turns; ++turn) {
    const int channel = team + turn * teams;
    const float weight = __ldg(norm.weight + channel), bias = __ldg(norm.bias + channel);
    recall(turn, values);
#pragma unroll
    for (int i = 0; i < kRun; ++i) values[i] = (values[i] - means[i]) * scales[i] * weight + bias;
    store_run(first + turn * jump, place.left, values);
  }
}

__global__ void __launch_bounds__(kOutputThreads, kCompact ? 5 : 3)
    tiled_wide_output(TokenValue* gated, Planes convolved, WideInput input, unsigned run_blocks) {
  const Int3 size = convolved.size;
  const Place place = place_of(blockIdx.x % run_blocks * kOutputThreads + threadIdx.x, convolved);
  if (place.left <= 0) return;
  const int first = blockIdx.x / run_blocks * kOutputChannels;
  const int end = min(first + kOutputChannels, convolved.channels);
#pragma unroll 1
  for (int channel = first; channel < end; channel += kTogether) {
    int rows[kTogether];
    Run<PlaneValue, kRun> runs[kTogether];
#pragma unroll
    for (int n = 0; n < kTogether; ++n) {
      const int own = min(channel + n, end - 1);
      rows[n] = 2 * convolved.channels + own;
      runs[n].load(static_cast<const PlaneValue*>(convolved.data) +
                       convolved.offset_of(place.sample, own, place.at),
                   place.left);
    }
    float sums[kTogether][kRun] = {};
    convolve(sums, rows, input, size, place);
    TokenValue* const to = gated + place.sample * size.volume() + size.offset_of(place.at);
#pragma unroll
    for (int n = 0; n < kTogether; ++n) {
      float values[kRun];
      runs[n].get(values);
#pragma unroll
      for (int i = 0; i < kRun; ++i) values[i] *= sums[n][i];
      store_run(to + (channel + n) * input.pitch, channel + n < end ? place.left : 0, values);
    }
  }
}

}  // namespace wide

void wide_gate(Planes u, WideInput input, Norm norm, cudaStream_t stream) {
  using namespace wide;
  const int teams =
      std::min<unsigned>(kMostTeams, std::bit_ceil<unsigned>(ceil_div(u.channels, kHeld / 2)));
  const int held = std::min(kHeld, ceil_div(u.channels, teams));
  launch(tiled_wide_gate, "tiled_wide_gate", ceil_div(runs_in(u), kThreads / teams), kThreads,
         {held * kTurnBytes, kHeld * kTurnBytes}, stream, u, input, norm, teams);
}

void wide_output(void* gated, Planes convolved, WideInput input, cudaStream_t stream) {
  using namespace wide;
  const unsigned run_blocks = ceil_div(runs_in(convolved), kOutputThreads);
  launch(tiled_wide_output, "tiled_wide_output",
         int64_t{run_blocks} * ceil_div(convolved.channels, kOutputChannels), kOutputThreads, {},
         stream, static_cast<TokenValue*>(gated), convolved, input, run_blocks);
}

}  // namespace seqsweep::tiled
