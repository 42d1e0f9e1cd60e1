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

#include "tiled_layer/run.cuh"

namespace seqsweep::tiled {
namespace wide {

constexpr int kThreads = 256;
constexpr int kMostTeams = 32;  // which share the channels of a gate's tokens
using Products = Words<PlaneValue, kRun>;
constexpr int kHeld = 64 * 1024 / (kThreads * sizeof(Products));  // channels of a thread

// Rows of qkv that a thread convolves at once, for enough loads in flight.
constexpr int kTogether = kRank == 1 ? 4 : 2;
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
  __device__ __forceinline__ void load(const TokenValue* from, int x, int left) {
    run_.load(from, left);
    if (left > 0 && x > 0) ends_[0].load(from - kTapsBefore);
    if (kCausal ? left > 0 && x > 0 : left > kRun) ends_[1].load(from + (kCausal ? -1 : kRun));
  }

  __device__ __forceinline__ void add_to(float (&sums)[kRun], const float* weights) const {
    float values[kRun + 2];
    run_.get(values + kTapsBefore);
    values[0] = ends_[0].value();
    values[kCausal ? 1 : kRun + 1] = ends_[1].value();
#pragma unroll
    for (int dx = 0; dx < 3; ++dx) {
      const float weight = __ldg(weights + dx);
#pragma unroll
      for (int i = 0; i < kRun; ++i) sums[i] += weight * values[i + dx];
    }
  }

 private:
  Run<TokenValue, kRun> run_;
  Loaded<TokenValue> ends_[2] = {};
};

// Adds the short conv of these rows of qkv to `sums`.
__device__ __forceinline__ void convolve(float (&sums)[kTogether][kRun],
                                         const int (&rows)[kTogether], WideInput input, Int3 size,
                                         Place place) {
  const TokenValue* const tokens = static_cast<const TokenValue*>(input.qkv) +
                                   place.sample * size.volume() + size.offset_of(place.at);
  // Single values take too many registers to load all three rows of y at once.
  constexpr int kLoadedY = kAligned ? kTapsY : 1;
#pragma unroll 1
  for (int first = 0; first < kTapsZ * kTapsY; first += kLoadedY) {
    Window windows[kTogether][kLoadedY];
#pragma unroll
    for (int i = 0; i < kLoadedY; ++i) {
      const int dz = first / kTapsY - kTapsZ / 2;
      const int dy = (kAligned ? i : first % kTapsY) - kTapsY / 2;
      const bool exists = kRank == 1 || size.contains({place.at.z + dz, place.at.y + dy, 0});
#pragma unroll
      for (int n = 0; n < kTogether; ++n) {
        windows[n][i].load(tokens + rows[n] * input.pitch + size.offset_of({dz, dy, 0}), place.at.x,
                           exists ? place.left : 0);
      }
    }
#pragma unroll
    for (int n = 0; n < kTogether; ++n) {
      const float* const weights = input.short_conv + rows[n] * kTaps + 3 * first;
#pragma unroll
      for (int i = 0; i < kLoadedY; ++i) windows[n][i].add_to(sums[n], weights + 3 * i);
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

__global__ void __launch_bounds__(kThreads, kCompact ? 3 : 2)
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

  float means[kRun] = {};
#pragma unroll 1
  for (int turn = 0; turn < turns; turn += kTogether / 2) {
    int rows[kTogether];
#pragma unroll
    for (int n = 0; n < kTogether; ++n) {
      rows[n] = n % 2 * u.channels + team + min(turn + n / 2, turns - 1) * teams;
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

__global__ void __launch_bounds__(kOutputThreads, kCompact ? 5 : 4)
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
         held * kThreads * sizeof(Products), stream, u, input, norm, teams);
}

void wide_output(void* gated, Planes convolved, WideInput input, cudaStream_t stream) {
  using namespace wide;
  const unsigned run_blocks = ceil_div(runs_in(convolved), kOutputThreads);
  launch(tiled_wide_output, "tiled_wide_output",
         int64_t{run_blocks} * ceil_div(convolved.channels, kOutputChannels), kOutputThreads, 0,
         stream, static_cast<TokenValue*>(gated), convolved, input, run_blocks);
}

}  // namespace seqsweep::tiled
