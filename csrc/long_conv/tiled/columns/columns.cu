// Transforms the columns of slabs: a whole axis of the data, or one factor of a long one.
//
// Math:   an axis of N = L Q points is L rows of Q. Position l Q + q belongs to the transform of
//         length L over l. Its frequency k is then multiplied by exp(-2 pi i k q / N), which leaves
//         L separate transforms of length Q to later passes. Real values are folded, and have
//         k + 1/4 in place of k. The inverse takes the same steps backwards.
// Layout: a slab is [L, width], with width = Q times the extent of all later axes. Rows of the
//         transformed side are in the order of the plan's places.
// Work:   a block takes 16 to 128 neighbouring columns, so each row of its tile is one coalesced
//         access. A thread stays in one column, or in two neighbours. There is one stage, or two
//         with one exchange through shared memory between them.

#include <algorithm>
#include <bit>

#include "common/launch.cuh"
#include "long_conv/tiled/columns/launch.h"
#include "long_conv/tiled/line.cuh"

namespace seqsweep::tiled {
namespace {

constexpr int first_radix() {
  int radix = kLength <= 24 ? kLength : 1;
  while (radix * radix < kLength || kLength % radix != 0) ++radix;
  return radix;
}

constexpr bool kFolded = is_real(kOuter);
constexpr int kFirstRadix = first_radix();
static_assert(kFirstRadix <= 32, "a column is too long for two stages");
using Plan = std::conditional_t<kFirstRadix == kLength, fft::Plan<kFolded, kLength>,
                                fft::Plan<kFolded, kFirstRadix, kLength / kFirstRadix>>;
constexpr int kLastRadix = Plan::radix(Plan::kLast);

// About 4096 points a tile. 16 columns of 16-bit values are one sector of device memory.
constexpr int kWidth =
    std::clamp<int>(std::bit_floor(4096u / kLength), kLength > 192 ? 16 : 32, 128);
constexpr int kLanes = kWidth / kTogether;
// A small block where a large one would leave many threads without a butterfly.
constexpr bool kSmall = kTogether == 2 ? kFirstRadix != kLastRadix : kLength > 256 && kLength < 512;
constexpr int kThreads = Plan::kStages == 1 ? kLanes : kSmall ? 128 : 256;

// The threads that should fit a multiprocessor, which caps the registers of each.
constexpr int resident_threads() {
  if (kFirstRadix > 16 || (kTogether == 2 && kFirstRadix > 12)) return 512;
  return kTogether == 2 && kFirstRadix == 8 && !kSmall ? 1024 : 768;
}
constexpr int kResidentBlocks = resident_threads() / kThreads;

using Tile = fft::AcrossLines<Plan, kLanes>;  // There is one for each of a thread's columns.
constexpr int kTilePoints = Plan::kStages == 1 ? 0 : Tile::kPoints;
using Outer = Stored<kOuter>;
using Inner = Stored<kInner>;

// This thread's columns. Past the last one, `outer` is empty.
struct Column {
  bool exists;
  unsigned index, slab_in_sample;
  Line<Inner, kTogether, true> inner;
  Line<Outer, kTogether> outer;
};

__device__ __forceinline__ Column own_column(const Columns& pass, unsigned block) {
  const unsigned number = block * kWidth + threadIdx.x % kLanes * kTogether;
  const unsigned slab = number / pass.width, index = number % pass.width;
  const unsigned sample = slab / pass.sample_slabs, slab_in_sample = slab % pass.sample_slabs;
  const bool exists = number < pass.columns;
  const auto row_at = [&](SlabPosition position) {
    return exists ? position.row + (index < position.column) : 0;
  };
  const int64_t offset =
      pass.outer_first + sample * pass.outer_sample + slab_in_sample * pass.outer_slab + index;
  return {exists,
          index,
          slab_in_sample,
          {static_cast<Inner*>(pass.inner) + int64_t{slab} * kLength * pass.width + index,
           int(pass.width)},
          {static_cast<Outer*>(pass.outer) + offset, int(pass.width), row_at(pass.begin),
           row_at(pass.end)}};
}

// Twiddles between the factors of an axis. A last butterfly holds the frequencies k + j L / radix,
// so it computes one root for k, and the column's threads share those for j.
class FactorTwiddles {
 public:
  __device__ FactorTwiddles(const Columns& pass, unsigned column, float2* shared)
      : needed_(pass.run != pass.width), steps_(shared + threadIdx.x % kLanes) {
    if (!needed_) return;
#pragma unroll
    for (int n = 0; n < kTogether; ++n) {
      positions_[n] = float((column + n) / pass.run) / float(pass.width / pass.run);
#pragma unroll 1
      for (int j = threadIdx.x / kLanes; j < kLastRadix; j += kThreads / kLanes) {
        step(n, j) = root(positions_[n] * float(j) * (2.f / kLastRadix));
      }
    }
  }

  __device__ bool needed() const { return needed_; }

  template <bool Inverse, typename Butterfly>
  __device__ __forceinline__ void apply(int n, Butterfly b, typename Butterfly::Values& v) const {
    if (!needed_) return;
    const int quarters = 4 * Plan::frequency(b.place(0)) + kFolded;
    const float2 first = root(positions_[n] * float(quarters) * (0.5f / kLength));
#pragma unroll
    for (int j = 0; j < kLastRadix; ++j) {
      v[j] = fft::times<Inverse>(v[j], j == 0 ? first : fft::times(first, step(n, j)));
    }
  }

 private:
  __device__ float2& step(int n, int j) const { return steps_[j * kWidth + n * kLanes]; }

  __device__ static float2 root(float half_turns) {
    if constexpr (kInner == Values::bcomplex) {  // bf16's rounding hides these intrinsics' error.
      return {__cosf(half_turns * float(M_PI)), __sinf(half_turns * float(-M_PI))};
    }
    float sine, cosine;
    sincospif(half_turns, &sine, &cosine);
    return {cosine, -sine};
  }

  bool needed_;
  float2* steps_;
  float positions_[kTogether] = {};  // q / Q
};

// Calls body(butterfly, values) with room for the values of each of this thread's columns.
template <int Stage, typename Body>
__device__ __forceinline__ void for_each_butterfly(Body body) {
  fft::for_each_butterfly<Tile, Stage, kThreads>([&](auto b, auto&) {
    typename decltype(b)::Values v[kTogether];
    body(b, v);
  });
}

__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    tiled_columns(const __grid_constant__ Passes passes, unsigned first_blocks) {
  extern __shared__ float2 shared[];
  const bool is_second = blockIdx.x >= first_blocks;
  const Columns& pass = passes.each[is_second];
  const unsigned block = blockIdx.x - (is_second ? first_blocks : 0);
  const Column column = own_column(pass, block);
  const FactorTwiddles twiddles(pass, column.index, shared + kTogether * kTilePoints);

  const auto load = [&](auto b, auto& v) {
    column.outer.load<kPlaced>(b, v);
    if (!kFolded || pass.shortcut == nullptr) return;
#pragma unroll
    for (int n = 0; n < kTogether; ++n) {
      if (column.index + n == pass.center.column) {
        add_at(pass.center.row, pass.shortcut + column.slab_in_sample, b, v[n]);
      }
    }
  };
  if constexpr (Plan::kStages > 1) {
    for_each_butterfly<0>([&](auto b, auto& v) {
      load(b, v);
#pragma unroll
      for (int n = 0; n < kTogether; ++n) {
        b.forward(v[n]);
        fft::write(Tile{shared + n * kTilePoints}, b, v[n]);
      }
    });
    __syncthreads();
  }
  if (!column.exists) return;
  for_each_butterfly<Plan::kLast>([&](auto b, auto& v) {
    if constexpr (Plan::kStages == 1) load(b, v);
#pragma unroll
    for (int n = 0; n < kTogether; ++n) {
      if constexpr (Plan::kStages > 1) fft::read(Tile{shared + n * kTilePoints}, b, v[n]);
      b.forward(v[n]);
      twiddles.apply<false>(n, b, v[n]);
    }
    column.inner.store(b, v);
  });
}

__global__ void __launch_bounds__(kThreads, kResidentBlocks) tiled_columns_inverse(Columns pass) {
  extern __shared__ float2 shared[];
  const Column column = own_column(pass, blockIdx.x);
  const FactorTwiddles twiddles(pass, column.index, shared + kTogether * kTilePoints);
  if (Plan::kStages > 1 && twiddles.needed()) __syncthreads();

  if (column.exists) {
    for_each_butterfly<Plan::kLast>([&](auto b, auto& v) {
      column.inner.load(b, v);
#pragma unroll
      for (int n = 0; n < kTogether; ++n) {
        twiddles.apply<true>(n, b, v[n]);
        b.inverse(v[n]);
        if constexpr (Plan::kStages > 1) fft::write(Tile{shared + n * kTilePoints}, b, v[n]);
      }
      if constexpr (Plan::kStages == 1) column.outer.store(b, v);
    });
  }
  if constexpr (Plan::kStages > 1) {
    __syncthreads();
    if (!column.exists) return;
    for_each_butterfly<0>([&](auto b, auto& v) {
#pragma unroll
      for (int n = 0; n < kTogether; ++n) {
        fft::read(Tile{shared + n * kTilePoints}, b, v[n]);
        b.inverse(v[n]);
      }
      column.outer.store(b, v);
    });
  }
}

SharedBytes shared_for(bool has_twiddles) {
  constexpr size_t kTile = kTogether * kTilePoints * sizeof(float2);
  constexpr size_t kWithTwiddles = kTile + kLastRadix * kWidth * sizeof(float2);
  return {has_twiddles ? kWithTwiddles : kTile, kWithTwiddles};
}

}  // namespace

void transform_columns(const Passes& passes, cudaStream_t stream) {
  const auto& [first, second] = passes.each;
  const unsigned first_blocks = ceil_div(first.columns, kWidth);
  launch(tiled_columns, "tiled_columns", first_blocks + ceil_div(second.columns, kWidth), kThreads,
         shared_for(first.run != first.width || second.run != second.width), stream, passes,
         first_blocks);
}

void invert_columns(const Columns& pass, cudaStream_t stream) {
  launch(tiled_columns_inverse, "tiled_columns_inverse", ceil_div(pass.columns, kWidth), kThreads,
         shared_for(pass.run != pass.width), stream, pass);
}

}  // namespace seqsweep::tiled
