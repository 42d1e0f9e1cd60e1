// The transforms of a block's rows, to their last stage and back from it.
//
// Work:   a block takes the fewest whole rows that make 1536 points or more. The last stage has
//         radix 16, and is the caller's: a thread runs it forwards, multiplies, and runs it
//         backwards, all in registers.
#pragma once

#include <algorithm>
#include <bit>

#include "long_conv/tiled/line.cuh"
#include "long_conv/tiled/rows/launch.h"

namespace seqsweep::tiled {
namespace {

constexpr int kLastRadix = kLength <= 16 ? kLength : std::min(16, kLength & -kLength);
constexpr int kButterflies = kLength / kLastRadix;  // of the last stage, in a row
constexpr int kLargestFirst = kFolded ? 24 : 32;    // a real row loads twice as many values
constexpr int kFirstRadix = kButterflies <= kLargestFirst ? kButterflies
                            : kButterflies % 16 == 0      ? 16
                                                          : 8;
constexpr int kMiddleRadix = kButterflies / kFirstRadix;
static_assert(kMiddleRadix <= 32, "a row is too long for three stages");
using Plan = std::conditional_t<
    kFirstRadix == 1, fft::Plan<kFolded, kLastRadix>,
    std::conditional_t<kMiddleRadix == 1, fft::Plan<kFolded, kFirstRadix, kLastRadix>,
                       fft::Plan<kFolded, kFirstRadix, kMiddleRadix, kLastRadix>>>;

// Small blocks, so that some compute while others wait for memory.
constexpr int kRows = std::bit_ceil<unsigned>(ceil_div(96, kButterflies));

using Tile = fft::AlongLines<Plan, kRows>;

template <typename Butterfly>
__device__ unsigned row_of(Butterfly b) {
  return blockIdx.x * kRows + b.line;
}

// Past the last row it is empty.
template <Values V>
__device__ Line<Stored<V>> line_of(Rows rows, unsigned row, int start = 0) {
  return {static_cast<Stored<V>*>(rows.data) + int64_t{row} * rows.extent - start, 1, start,
          start + (row < rows.count ? rows.extent : 0)};
}

// A butterfly's input: from device memory in the first stage, and from the tile after it.
template <typename Butterfly>
__device__ __forceinline__ void load_input(Rows signal, Tile tile, Butterfly b,
                                           typename Butterfly::Values& v) {
  if constexpr (Butterfly::kStage == 0) {
    line_of<kSignal>(signal, row_of(b)).load(b, &v);
  } else {
    fft::read(tile, b, v);
  }
}

// A signal that begins at `start` in its row.
struct Placed {
  Rows rows;
  int start;
};

template <typename Butterfly>
__device__ __forceinline__ void load_input(Placed placed, Tile tile, Butterfly b,
                                           typename Butterfly::Values& v) {
  if constexpr (Butterfly::kStage == 0) {
    line_of<kResult>(placed.rows, row_of(b), placed.start).template load<true>(b, &v);
  } else {
    fft::read(tile, b, v);
  }
}

template <typename Butterfly>
__device__ __forceinline__ void load_input(Filter filter, Tile tile, Butterfly b,
                                           typename Butterfly::Values& v) {
  if constexpr (Butterfly::kStage == 0) {
    const unsigned row = row_of(b) % filter.rows.count;
    line_of<kFilter>(filter.rows, row).load(b, &v);
    if (kFolded && filter.shortcut != nullptr) {
      add_at(filter.center, filter.shortcut + row % filter.channels, b, v);
    }
  } else {
    fft::read(tile, b, v);
  }
}

// All stages but the last.
template <int Threads, typename Source>
__device__ __forceinline__ void begin_transform(Source source, Tile tile) {
  if constexpr (Plan::kStages > 1) {
    fft::for_each_butterfly<Tile, 0, Threads>([&](auto b, auto& v) {
      load_input(source, tile, b, v);
      b.forward(v);
      fft::write(tile, b, v);
    });
    __syncthreads();
    fft::forward_stages<1, Plan::kLast, Threads>(tile);
  }
}

// The same for two, which share their barriers and twiddles.
template <int Threads, bool Together, typename Other>
__device__ __forceinline__ void begin_transforms(Rows signal, Tile tile, Other other,
                                                 Tile other_tile) {
  if constexpr (Plan::kStages > 1) {
    // If both fit in registers, all loads go out at once.
    constexpr bool kBothFit = Together && kFirstRadix <= 16;
    fft::for_each_butterfly<Tile, 0, Threads>([&](auto b, auto& v) {
      float2 h[kFirstRadix] = {};
      load_input(signal, tile, b, v);
      if constexpr (kBothFit) load_input(other, other_tile, b, h);
      b.forward(v);
      fft::write(tile, b, v);
      if constexpr (!kBothFit) load_input(other, other_tile, b, h);
      b.forward(h);
      fft::write(other_tile, b, h);
    });
    __syncthreads();
    fft::forward_stages<1, Plan::kLast, Threads>(tile, other_tile);
  }
}

template <typename Butterfly>
__device__ __forceinline__ void end_filter(Filter filter, Tile tile, Butterfly b,
                                           typename Butterfly::Values& h) {
  load_input(filter, tile, b, h);
  b.forward(h);
#pragma unroll
  for (int j = 0; j < kLastRadix; ++j) h[j] = fft::scaled(h[j], filter.scale);
}

// The last stage's inverse, into the tile, or into the rows if that is the only stage.
template <Values V, typename Butterfly>
__device__ __forceinline__ void begin_inverse(Rows rows, int start, Tile tile, Butterfly b,
                                              typename Butterfly::Values& v) {
  b.inverse(v);
  if constexpr (Plan::kStages > 1) {
    fft::write(tile, b, v);
  } else {
    line_of<V>(rows, row_of(b), start).store(b, &v);
  }
}

// The other stages. The next `begin_transform` needs no barrier, since each thread writes the
// places that it has read last.
template <Values V, int Threads>
__device__ __forceinline__ void end_inverse(Rows rows, int start, Tile tile) {
  if constexpr (Plan::kStages > 1) {
    fft::await_stage<Tile, Plan::kLast - 1, Threads>();
    fft::inverse_stages<1, Plan::kLast, Threads>(tile);
    fft::for_each_butterfly<Tile, 0, Threads>([&](auto b, auto& v) {
      fft::read(tile, b, v);
      b.inverse(v);
      line_of<V>(rows, row_of(b), start).store(b, &v);
    });
  }
}

}  // namespace
}  // namespace seqsweep::tiled
