// Convolves rows: the last forward transform of signal and filter, their product, and the first
// inverse transform, without a trip through device memory between them.
//
// Math:   result = inverse(forward(signal) * forward(filter) * scale), cropped. Real rows are
//         folded, and are then the whole convolution.
// Layout: rows are contiguous, and hold no padding. The result may take the signal's place.
//         A stored spectrum has value j of the last stage's butterfly i at j * butterflies + i, so
//         that lanes read neighbours.
// Work:   a block takes the fewest whole rows that make 1536 points or more, of both the signal and
//         the filter. The last stage has radix 16. A thread runs it forwards on both, multiplies,
//         and runs it backwards, all in registers.

#include <algorithm>
#include <bit>

#include "common/launch.cuh"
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
constexpr int kThreads = std::min(256, kRows* kButterflies);
// That leaves 128 registers a thread. With a stored spectrum, a small block does better with 96.
template <bool Transformed>
constexpr int kResidentBlocks =
    (Transformed && kThreads < 128 && kFirstRadix <= 16 ? 672 : 512) / kThreads;

using Tile = fft::AlongLines<Plan, kRows>;
constexpr size_t kTileBytes = Plan::kStages == 1 ? 0 : Tile::kPoints * sizeof(float2);

template <typename Butterfly>
__device__ unsigned row_of(Butterfly b) {
  return blockIdx.x * kRows + b.line;
}

// Past the last row it is empty.
template <Values V>
__device__ Line<Element<V>> line_of(Rows rows, unsigned row, int start = 0) {
  return {static_cast<Element<V>*>(rows.data) + int64_t{row} * rows.extent - start, 1, start,
          start + (row < rows.count ? rows.extent : 0)};
}

// A last butterfly's values in a stored spectrum, as if they were a whole short line.
using Stored = fft::Butterfly<fft::Plan<false, kLastRadix>, 0>;

template <typename Butterfly>
__device__ Line<Element<kSpectrum>, 1, true> spectrum_of(void* spectrum, unsigned row,
                                                         Butterfly b) {
  return {static_cast<Element<kSpectrum>*>(spectrum) + int64_t{row} * kLength + b.index,
          kButterflies};
}

// A butterfly's input: from device memory in the first stage, and from the tile after it.
template <typename Butterfly>
__device__ __forceinline__ void take(Rows signal, Tile tile, Butterfly b,
                                     typename Butterfly::Values& v) {
  if constexpr (Butterfly::kStage == 0) {
    line_of<kSignal>(signal, row_of(b)).load(b, &v);
  } else {
    fft::read(tile, b, v);
  }
}

template <typename Butterfly>
__device__ __forceinline__ void take(Filter filter, Tile tile, Butterfly b,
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
template <typename Source>
__device__ __forceinline__ void begin_transform(Source source, Tile tile) {
  if constexpr (Plan::kStages > 1) {
    fft::for_each_butterfly<Tile, 0, kThreads>([&](auto b, auto& v) {
      take(source, tile, b, v);
      b.forward(v);
      fft::write(tile, b, v);
    });
    __syncthreads();
    fft::forward_stages<1, Plan::kLast, kThreads>(tile);
  }
}

// The same for two, which share their barriers and twiddles.
__device__ __forceinline__ void begin_transforms(Rows signal, Tile tile, Filter filter,
                                                 Tile filter_tile) {
  if constexpr (Plan::kStages > 1) {
    constexpr bool kBothFit = kFirstRadix <= 16;  // in registers, so that all loads go out at once
    fft::for_each_butterfly<Tile, 0, kThreads>([&](auto b, auto& v) {
      float2 h[kFirstRadix] = {};
      take(signal, tile, b, v);
      if constexpr (kBothFit) take(filter, filter_tile, b, h);
      b.forward(v);
      fft::write(tile, b, v);
      if constexpr (!kBothFit) take(filter, filter_tile, b, h);
      b.forward(h);
      fft::write(filter_tile, b, h);
    });
    __syncthreads();
    fft::forward_stages<1, Plan::kLast, kThreads>(tile, filter_tile);
  }
}

template <typename Butterfly>
__device__ __forceinline__ void end_filter(Filter filter, Tile tile, Butterfly b,
                                           typename Butterfly::Values& h) {
  take(filter, tile, b, h);
  b.forward(h);
#pragma unroll
  for (int j = 0; j < kLastRadix; ++j) h[j] = fft::scaled(h[j], filter.scale);
}

template <bool Transformed>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<Transformed>)
    tiled_rows(Rows result, Rows signal, Filter filter, int start) {
  extern __shared__ float2 shared[];
  const Tile tile{shared}, filter_tile{shared + Tile::kPoints};
  if constexpr (Transformed) {
    begin_transform(signal, tile);
  } else {
    begin_transforms(signal, tile, filter, filter_tile);
  }

  fft::for_each_butterfly<Tile, Plan::kLast, kThreads>([&](auto b, auto& v) {
    float2 h[kLastRadix] = {};
    if constexpr (Transformed) {
      spectrum_of(filter.rows.data, row_of(b) % filter.rows.count, b).load(Stored{}, &h);
    } else {
      end_filter(filter, filter_tile, b, h);
    }
    take(signal, tile, b, v);
    b.forward(v);
#pragma unroll
    for (int j = 0; j < kLastRadix; ++j) v[j] = fft::times(v[j], h[j]);
    b.inverse(v);
    if constexpr (Plan::kStages > 1) {
      fft::write(tile, b, v);
    } else {
      line_of<kResult>(result, row_of(b), start).store(b, &v);
    }
  });

  if constexpr (Plan::kStages > 1) {
    __syncthreads();
    fft::inverse_stages<1, Plan::kLast, kThreads>(tile);
    fft::for_each_butterfly<Tile, 0, kThreads>([&](auto b, auto& v) {
      fft::read(tile, b, v);
      b.inverse(v);
      line_of<kResult>(result, row_of(b), start).store(b, &v);
    });
  }
}

__global__ void __launch_bounds__(kThreads, kResidentBlocks<false>)
    tiled_rows_spectrum(void* spectrum, Filter filter) {
  extern __shared__ float2 shared[];
  const Tile tile{shared};
  begin_transform(filter, tile);
  fft::for_each_butterfly<Tile, Plan::kLast, kThreads>([&](auto b, auto& h) {
    if (row_of(b) >= filter.rows.count) return;
    end_filter(filter, tile, b, h);
    spectrum_of(spectrum, row_of(b), b).store(Stored{}, &h);
  });
}

}  // namespace

void convolve_rows(Rows result, Rows signal, Filter filter, int start, bool transformed,
                   cudaStream_t stream) {
  launch(transformed ? tiled_rows<true> : tiled_rows<false>, "tiled_rows",
         ceil_div(signal.count, kRows), kThreads, {(transformed ? 1 : 2) * kTileBytes}, stream,
         result, signal, filter, start);
}

void transform_rows(void* spectrum, Filter filter, cudaStream_t stream) {
  launch(tiled_rows_spectrum, "tiled_rows_spectrum", ceil_div(filter.rows.count, kRows), kThreads,
         {kTileBytes}, stream, spectrum, filter);
}

}  // namespace seqsweep::tiled
