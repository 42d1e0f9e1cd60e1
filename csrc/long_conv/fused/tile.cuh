// The transform of one tile in shared memory, up to the last stage, and back from there.
//
// Math:   y comes first, by a folded plan (see block_fft.cuh): its real values become half as many
//         complex ones, and its wrap-around changes sign. In 2D a plain plan along x follows.
// Layout: a matrix of kFolded rows with an odd pitch. In 1D, one line for each channel.
// Work:   along y, lanes run over x, so they read and write neighbours in global memory. Only
//         `Filled` of the tile is read on the way in, or wanted on the way out: the other columns
//         are not transformed along y, and sums with them are left out along x.
#pragma once

#include <type_traits>

#include "common/block_fft.cuh"
#include "long_conv/fused/launch.h"

namespace seqsweep::fused {
namespace {

constexpr int kThreads = SEQSWEEP_THREADS;
constexpr int kFolded = kPadded.y / 2;

template <int Y, int X>
struct Filled {
  static constexpr int kY = Y, kX = X;
};
using Signal = Filled<kLive.y, kLive.x>;
using Whole = Filled<kPadded.y, kPadded.x>;

template <int Rank, int Folded = kFolded>
struct Layout;

template <int Folded>
struct Layout<1, Folded> {
  static constexpr int kRest = Folded / 16;
  static constexpr int kMiddle = kRest > 512 ? 32 : kRest >= 128 ? 16 : kRest >= 48 ? 8 : 4;
  using Plan = std::conditional_t<kRest <= 16, fft::Plan<true, kRest, 16>,
                                  fft::Plan<true, kRest / kMiddle, kMiddle, 16>>;
  template <int Lines>
  using AlongY = fft::AlongLines<Plan, Lines>;
  using Last = AlongY<kPadded.x>;
  static constexpr int kStagesAlongY = Plan::kLast;
  static constexpr float kScale = 1.f / Folded;
};

// A last radix of 8 lets the backward pass hold two spectra and its running sum in registers.
template <int Folded>
struct Layout<2, Folded> {
  static constexpr int kPitch = kPadded.x + 1;
  static constexpr int kSecond = Folded >= 40 ? 8 : 4;
  template <int Lines>
  using AlongY = fft::AcrossLines<fft::Plan<true, Folded / kSecond, kSecond>, Lines, 1, kPitch>;
  using Last = fft::AcrossLines<fft::Plan<false, kPadded.x / 8, 8>, Folded, kPitch, 1>;
  static constexpr int kStagesAlongY = 2;
  static constexpr float kScale = 1.f / (Folded * kPadded.x);
};

template <typename Part>
using AlongY = typename Layout<kRank>::template AlongY<Part::kX>;
using Last = Layout<kRank>::Last;
using LastButterfly = fft::Butterfly<Last::Plan, Last::Plan::kLast>;

constexpr float kScale = Layout<kRank>::kScale;  // undoes a transform and its inverse
constexpr int kTilePoints = Last::kPoints;
constexpr int kLastRadix = LastButterfly::kRadix;
constexpr int kLastItems = Last::kLines * LastButterfly::kInLine;
constexpr int kRounds = (kLastItems + kThreads - 1) / kThreads;

// A thread's part of a spectrum: one butterfly of the last stage in each round. It has the same
// butterflies in every tile.
using Spectrum = float2[kRounds][kLastRadix];

// The real value at (top + down, x). The values of one butterfly differ only in the constant
// `down`.
struct Spot {
  int top, down, x;
};

// The first stage, from `value(spot)`.
template <typename Part, typename Value>
__device__ __forceinline__ void begin_forward(float2* data, Value value) {
  using Tile = AlongY<Part>;
  fft::for_each_butterfly<Tile, 0, kThreads>([&](auto b, auto& v) {
    using B = decltype(b);
    constexpr int kReached = (Part::kY + B::kStride - 1) / B::kStride;
#pragma unroll
    for (int j = 0; j < B::kRadix; ++j) {
      if (j < kReached) v[j].x = value(Spot{b.offset(), j * B::kStride, b.line});
      if (j + B::kRadix < kReached)
        v[j].y = -value(Spot{b.offset(), j * B::kStride + kFolded, b.line});
    }
    b.template forward<(kReached < B::kRadix ? kReached : B::kRadix)>(v);
    fft::write(Tile{data}, b, v);
  });
}

// All stages but the first and the last, with a barrier before and after each.
template <typename Part, typename... Tiles>
__device__ __forceinline__ void continue_forward(Tiles... data) {
  __syncthreads();
  fft::forward_stages<1, Layout<kRank>::kStagesAlongY, kThreads>(AlongY<Part>{data}...);
  if constexpr (kRank == 2) {
    fft::for_each_butterfly<Last, 0, kThreads>([&](auto b, auto&) {
      using B = decltype(b);
      constexpr int kReached = Part::kX / B::kStride;
      const auto transform = [&](Last tile) {
        typename B::Values v = {};
#pragma unroll
        for (int j = 0; j < kReached; ++j) v[j] = tile.at(b, j);
        b.template forward<kReached>(v);
        fft::write(tile, b, v);
      };
      (transform(Last{data}), ...);
    });
    __syncthreads();
  }
}

// Calls `body(butterfly, round)` for this thread's share of the last stage.
template <typename Body>
__device__ __forceinline__ void for_each_last(Body body) {
#pragma unroll
  for (int round = 0; round < kRounds; ++round) {
    const unsigned item = round * kThreads + threadIdx.x;
    if ((round + 1) * kThreads <= kLastItems || item < kLastItems) {
      body(Last::butterfly<Last::Plan::kLast>(item), round);
    }
  }
}

// The barrier between the last stage's inverse and the rest.
__device__ __forceinline__ void await_last() {
  fft::await_stage<Last, Last::Plan::kLast - 1, kThreads>();
}

__device__ __forceinline__ void finish_forward(float2* data, LastButterfly b,
                                               float2 (&v)[kLastRadix]) {
  fft::read(Last{data}, b, v);
  b.forward(v);
}

__device__ __forceinline__ void begin_inverse(float2* data, LastButterfly b,
                                              float2 (&v)[kLastRadix]) {
  b.inverse(v);
  fft::write(Last{data}, b, v);
}

// The other stages, into `keep(spot, value)`. It needs `await_last` before it. The next
// `begin_forward` needs no barrier, since each thread writes the places that it has read last.
template <typename Part, bool KeepsTwiddles = false, typename Keep>
__device__ __forceinline__ void finish_inverse(float2* data, Keep keep) {
  if constexpr (kRank == 2) {
    fft::for_each_butterfly<Last, 0, kThreads>([&](auto b, auto& v) {
      fft::read(Last{data}, b, v);
      b.inverse(v);
#pragma unroll
      for (int j = 0; j < Part::kX / decltype(b)::kStride; ++j) Last{data}.at(b, j) = v[j];
    });
    __syncthreads();
  }
  using Tile = AlongY<Part>;
  fft::inverse_stages<1, Layout<kRank>::kStagesAlongY, kThreads, KeepsTwiddles>(Tile{data});
  fft::for_each_butterfly<Tile, 0, kThreads>([&](auto b, auto& v) {
    using B = decltype(b);
    fft::read(Tile{data}, b, v);
    b.template inverse<KeepsTwiddles>(v);
#pragma unroll
    for (int j = 0; j < B::kRadix; ++j) {
      const int down = j * B::kStride;
      if (down < Part::kY) keep(Spot{b.offset(), down, b.line}, v[j].x);
      if (down + kFolded < Part::kY) keep(Spot{b.offset(), down + kFolded, b.line}, -v[j].y);
    }
  });
}

}  // namespace
}  // namespace seqsweep::fused
