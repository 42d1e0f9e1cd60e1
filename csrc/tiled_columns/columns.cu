// Transforms the columns of slabs: a whole axis of the data, or one factor of a long one.
//
// Math:   an axis of N = L Q points is L rows of Q. Position l Q + q belongs to the transform of
//         length L over l. Its frequency k is then turned by exp(-2 pi i k q / N), which leaves L
//         separate transforms of length Q to later passes. Real values are folded, and have k + 1/4
//         in place of k. The inverse takes the same steps backwards.
// Layout: a slab is [L, width], with width = Q times the extent of all later axes. Rows of the
//         transformed side are in the order of the plan's places.
// Work:   a block takes 16 to 128 neighbouring columns, so each row of its tile is one coalesced
//         access. A thread stays in one column. There is one stage, or two with one exchange
//         through shared memory between them.

#include <algorithm>
#include <bit>

#include "tiled/launch.cuh"
#include "tiled/line.cuh"
#include "tiled_columns/launch.h"

namespace seqsweep::tiled {
namespace {

constexpr int first_radix() {
  int radix = kLength <= 24 ? kLength : 1;
  while (radix * radix < kLength || kLength % radix != 0) ++radix;
  return radix;
}

constexpr bool kFolded = kOuter != Values::complex;
constexpr int kFirstRadix = first_radix();
static_assert(kFirstRadix <= 32, "a column is too long for two stages");
using Plan = std::conditional_t<kFirstRadix == kLength, fft::Plan<kFolded, kLength>,
                                fft::Plan<kFolded, kFirstRadix, kLength / kFirstRadix>>;
constexpr int kLastRadix = Plan::radix(Plan::kLast);

// About 4096 points a tile. 16 columns of 16-bit values are one sector of device memory.
constexpr int kWidth =
    std::clamp<int>(std::bit_floor(4096u / kLength), kLength > 192 ? 16 : 32, 128);
constexpr int kThreads = Plan::kStages == 1 ? kWidth : 256;
constexpr int kResidentThreads = kFirstRadix > 16 ? 512 : 768;  // which caps the registers

using Tile = fft::AcrossLines<Plan, kWidth>;
constexpr int kTilePoints = Plan::kStages == 1 ? 0 : Tile::kPoints;
using Outer = Element<kOuter>;

// This thread's column. Past the last one, `outer` is empty.
struct Column {
  bool exists;
  unsigned index, slab_in_sample;
  Line<float2> inner;
  Line<Outer> outer;
};

__device__ __forceinline__ Column own_column(const Columns& pass) {
  const unsigned number = blockIdx.x * kWidth + threadIdx.x % kWidth;
  const unsigned slab = number / pass.width, index = number % pass.width;
  const unsigned sample = slab / pass.sample_slabs, slab_in_sample = slab % pass.sample_slabs;
  const bool exists = number < pass.columns;
  const auto row_at = [&](Cut cut) { return exists ? cut.row + (index < cut.column) : 0; };
  const int64_t offset =
      pass.outer_first + sample * pass.outer_sample + slab_in_sample * pass.outer_slab + index;
  return {exists,
          index,
          slab_in_sample,
          {pass.inner + int64_t{slab} * kLength * pass.width + index, int(pass.width)},
          {static_cast<Outer*>(pass.outer) + offset, int(pass.width), row_at(pass.begin),
           row_at(pass.end)}};
}

// The turn between the factors of an axis. A last butterfly holds the frequencies k + j L / radix,
// so it computes one root for k, and the column's threads share those for j.
class Turn {
 public:
  __device__ Turn(const Columns& pass, unsigned column, float2* shared)
      : needed_(pass.run != pass.width), steps_(shared + threadIdx.x % kWidth) {
    if (!needed_) return;
    position_ = float(column / pass.run) / float(pass.width / pass.run);
#pragma unroll 1
    for (int j = threadIdx.x / kWidth; j < kLastRadix; j += kThreads / kWidth) {
      steps_[j * kWidth] = root(position_ * float(j) * (2.f / kLastRadix));
    }
  }

  __device__ bool needed() const { return needed_; }

  template <bool Inverse, typename Butterfly>
  __device__ __forceinline__ void apply(Butterfly b, typename Butterfly::Values& v) const {
    if (!needed_) return;
    const int quarters = 4 * Plan::frequency(b.place(0)) + kFolded;
    const float2 first = root(position_ * float(quarters) * (0.5f / kLength));
#pragma unroll
    for (int j = 0; j < kLastRadix; ++j) {
      v[j] = fft::times<Inverse>(v[j], j == 0 ? first : fft::times(first, steps_[j * kWidth]));
    }
  }

 private:
  __device__ static float2 root(float half_turns) {
    float sine, cosine;
    sincospif(half_turns, &sine, &cosine);
    return {cosine, -sine};
  }

  bool needed_;
  float2* steps_;
  float position_ = 0.f;  // q / Q
};

__global__ void __launch_bounds__(kThreads, kResidentThreads / kThreads)
    tiled_columns(Columns pass) {
  extern __shared__ float2 shared[];
  const Tile tile{shared};
  const Column column = own_column(pass);
  const Turn turn(pass, column.index, shared + kTilePoints);

  const auto load = [&](auto b, auto& v) {
    column.outer.load(b, v);
    if (kFolded && pass.shortcut != nullptr && column.index == pass.center.column) {
      add_at(pass.center.row, pass.shortcut + column.slab_in_sample, b, v);
    }
  };
  if constexpr (Plan::kStages > 1) {
    fft::for_each_butterfly<Tile, 0, kThreads>([&](auto b, auto& v) {
      load(b, v);
      b.forward(v);
      fft::write(tile, b, v);
    });
    __syncthreads();
  }
  if (!column.exists) return;
  fft::for_each_butterfly<Tile, Plan::kLast, kThreads>([&](auto b, auto& v) {
    if constexpr (Plan::kStages > 1) {
      fft::read(tile, b, v);
    } else {
      load(b, v);
    }
    b.forward(v);
    turn.apply<false>(b, v);
    Walk<float2> walk = column.inner.places_of(b);
#pragma unroll
    for (int j = 0; j < kLastRadix; ++j) *walk.next() = v[j];
  });
}

__global__ void __launch_bounds__(kThreads, kResidentThreads / kThreads)
    tiled_columns_inverse(Columns pass) {
  extern __shared__ float2 shared[];
  const Tile tile{shared};
  const Column column = own_column(pass);
  const Turn turn(pass, column.index, shared + kTilePoints);
  if (Plan::kStages > 1 && turn.needed()) __syncthreads();

  if (column.exists) {
    fft::for_each_butterfly<Tile, Plan::kLast, kThreads>([&](auto b, auto& v) {
      Walk<float2> walk = column.inner.places_of(b);
#pragma unroll
      for (int j = 0; j < kLastRadix; ++j) v[j] = __ldg(walk.next());
      turn.apply<true>(b, v);
      b.inverse(v);
      if constexpr (Plan::kStages > 1) {
        fft::write(tile, b, v);
      } else {
        column.outer.store(b, v);
      }
    });
  }
  if constexpr (Plan::kStages > 1) {
    __syncthreads();
    if (!column.exists) return;
    fft::for_each_butterfly<Tile, 0, kThreads>([&](auto b, auto& v) {
      fft::read(tile, b, v);
      b.inverse(v);
      column.outer.store(b, v);
    });
  }
}

void run(void (*kernel)(Columns), const Columns& pass, cudaStream_t stream) {
  constexpr size_t kTile = kTilePoints * sizeof(float2);
  constexpr size_t kWithTurn = kTile + kLastRadix * kWidth * sizeof(float2);
  launch(kernel, "tiled_columns", ceil_div(pass.columns, kWidth), kThreads,
         {pass.run != pass.width ? kWithTurn : kTile, kWithTurn}, stream, pass);
}

}  // namespace

void transform_columns(const Columns& pass, cudaStream_t stream) {
  run(tiled_columns, pass, stream);
}

void invert_columns(const Columns& pass, cudaStream_t stream) {
  run(tiled_columns_inverse, pass, stream);
}

}  // namespace seqsweep::tiled
