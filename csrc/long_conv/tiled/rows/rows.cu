// Convolves rows: the last forward transform of signal and filter, their product, and the first
// inverse transform, without a trip through device memory between them.
//
// Math:   result = inverse(forward(signal) * forward(filter) * scale), cropped. Real rows are
//         folded, and are then the whole convolution.
// Layout: rows are contiguous, and hold no padding. The result may take the signal's place.
//         A stored spectrum has value j of the last stage's butterfly i at j * butterflies + i, so
//         that lanes read neighbours.
// Work:   see stages.cuh.

#include "common/launch.cuh"
#include "long_conv/tiled/rows/stages.cuh"

namespace seqsweep::tiled {
namespace {

constexpr int kThreads = std::min(256, kRows* kButterflies);
constexpr size_t kTileBytes = Plan::kStages == 1 ? 0 : Tile::kPoints * sizeof(float2);
// That leaves 128 registers a thread. With a stored spectrum, a small block does better with 96.
template <bool Transformed>
constexpr int kResidentBlocks =
    (Transformed && kThreads < 128 && kFirstRadix <= 16 ? 672 : 512) / kThreads;

// A last butterfly's values in a stored spectrum, as if they were a whole short line.
using StoredButterfly = fft::Butterfly<fft::Plan<false, kLastRadix>, 0>;

template <typename Butterfly>
__device__ Line<Stored<kSpectrum>, 1, true> spectrum_of(void* spectrum, unsigned row, Butterfly b) {
  return {static_cast<Stored<kSpectrum>*>(spectrum) + int64_t{row} * kLength + b.index,
          kButterflies};
}

template <bool Transformed>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<Transformed>)
    tiled_rows(Rows result, Rows signal, Filter filter, int start) {
  extern __shared__ float2 shared[];
  const Tile tile{shared}, filter_tile{shared + Tile::kPoints};
  if constexpr (Transformed) {
    begin_transform<kThreads>(signal, tile);
  } else {
    begin_transforms<kThreads, true>(signal, tile, filter, filter_tile);
  }

  fft::for_each_butterfly<Tile, Plan::kLast, kThreads>([&](auto b, auto& v) {
    float2 h[kLastRadix] = {};
    if constexpr (Transformed) {
      spectrum_of(filter.rows.data, row_of(b) % filter.rows.count, b).load(StoredButterfly{}, &h);
    } else {
      end_filter(filter, filter_tile, b, h);
    }
    load_input(signal, tile, b, v);
    b.forward(v);
#pragma unroll
    for (int j = 0; j < kLastRadix; ++j) v[j] = fft::times(v[j], h[j]);
    begin_inverse<kResult>(result, start, tile, b, v);
  });
  end_inverse<kResult, kThreads>(result, start, tile);
}

__global__ void __launch_bounds__(kThreads, kResidentBlocks<false>)
    tiled_rows_spectrum(void* spectrum, Filter filter) {
  extern __shared__ float2 shared[];
  const Tile tile{shared};
  begin_transform<kThreads>(filter, tile);
  fft::for_each_butterfly<Tile, Plan::kLast, kThreads>([&](auto b, auto& h) {
    if (row_of(b) >= filter.rows.count) return;
    end_filter(filter, tile, b, h);
    spectrum_of(spectrum, row_of(b), b).store(StoredButterfly{}, &h);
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
