// Transforms of many lines at once, by one block, in shared memory.
//
// Math:   decimation in frequency, in stages of one radix each, and its mirror image for the
//         inverse. Neither is normalised. The spectrum stays in digit-reversed order, which a
//         convolution does not mind: Plan::frequency tells what lies at a place.
//         A folded plan of size M takes 2M real values as x[n] - i x[n + M], and evaluates that
//         polynomial at the M roots of z^M = -i: a transform at the frequencies k + 1/4. A product
//         of such spectra is the negacyclic convolution of length 2M: its wrap-around changes sign.
// Layout: a butterfly writes the places that it read, so a stage needs one barrier and no second
//         buffer. A kernel feeds the first stage from anywhere, and takes the last one's results
//         from registers.
// Work:   threads stride over a stage's butterflies, so any block size works.
#pragma once

#include "common/dft.cuh"

namespace seqsweep::fft {

template <bool Folded, int... Radices>
struct Plan {
  static constexpr bool kFolded = Folded;
  static constexpr int kStages = sizeof...(Radices);
  static constexpr int kLast = kStages - 1;
  static constexpr int kSize = (Radices * ...);

  __host__ __device__ static constexpr int radix(int stage) {
    int index = 0, found = 1;
    ((found = index++ == stage ? Radices : found), ...);
    return found;
  }

  // The distance between the places of one butterfly.
  __host__ __device__ static constexpr int stride(int stage) {
    int index = 0, product = 1;
    ((product *= index++ > stage ? Radices : 1), ...);
    return product;
  }

  __host__ __device__ static constexpr int frequency(unsigned place) {
    unsigned found = 0, weight = 1, rest = kSize;
    ((rest /= Radices, found += place / rest * weight, place %= rest, weight *= Radices), ...);
    return int(found);
  }
};

// Output 4a + b of a butterfly has the twiddle coarse[a] * fine[b]. A table of every output would
// cost as much cache bandwidth as the data, and powers of one root would lose accuracy.
template <int Radix, int Stride, bool Folded>
struct Twiddles {
  static constexpr int kFine = Radix < 4 ? Radix : 4;
  static constexpr int kCoarse = (Radix + kFine - 1) / kFine;

  float2 fine[kFine][Stride];
  float2 coarse[kCoarse][Stride];

  __host__ __device__ static constexpr Twiddles computed() {
    Twiddles table{};
    for (int offset = 0; offset < Stride; ++offset) {
      for (int b = !Folded; b < kFine; ++b) table.fine[b][offset] = at(offset * (4 * b + Folded));
      for (int a = 1; a < kCoarse; ++a) table.coarse[a][offset] = at(offset * 4 * kFine * a);
    }
    return table;
  }

  __host__ __device__ static constexpr float2 at(int quarters) {
    const Root w = root(quarters, 4 * Radix * Stride);
    return {float(w.re), float(w.im)};
  }
};

template <int Radix, int Stride, bool Folded>
__device__ const Twiddles<Radix, Stride, Folded> kTwiddles =
    Twiddles<Radix, Stride, Folded>::computed();

template <typename Plan, int Stage>
struct Butterfly {
  static constexpr int kStage = Stage;
  static constexpr int kRadix = Plan::radix(Stage);
  static constexpr int kStride = Plan::stride(Stage);
  static constexpr int kInLine = Plan::kSize / kRadix;
  static constexpr bool kFolded = Plan::kFolded && Stage == 0;
  using Values = float2[kRadix];

  int line;
  unsigned index;  // within the line

  __device__ int offset() const { return Stage == 0 ? index : index % kStride; }

  // Where value j lies in the line. In the first stage that is its position in the signal.
  __device__ int place(int j) const {
    return (Stage == 0 ? 0 : index / kStride * kStride * kRadix) + offset() + j * kStride;
  }

  // Values from `Live` on must be zeros.
  template <int Live = kRadix>
  __device__ __forceinline__ void forward(Values& v) const {
    if constexpr (kFolded) shift<1, Live>(v);
    dft<false, first_inputs(Live)>(v);
    if constexpr (kStride > 1) apply_twiddles<false, false>(v);
  }

  // Loading the twiddles again is cheaper than keeping them from the way in, unless a thread has
  // registers to spare.
  template <bool KeepsTwiddles = false>
  __device__ __forceinline__ void inverse(Values& v) const {
    if constexpr (kStride > 1) apply_twiddles<true, !KeepsTwiddles>(v);
    dft<true>(v);
    if constexpr (kFolded) shift<-1, kRadix>(v);
  }

 private:
  template <int Sign, int Count>
  __device__ __forceinline__ static void shift(Values& v) {
    unrolled<Count>([&](auto index) {
      constexpr int j = decltype(index)::value;
      v[j] = rotated<Sign * j, 4 * kRadix>(v[j]);
    });
  }

  template <bool Inverse, bool Reloads>
  __device__ __forceinline__ void apply_twiddles(Values& v) const {
    using Table = Twiddles<kRadix, kStride, kFolded>;
    const Table& table = kTwiddles<kRadix, kStride, kFolded>;
    int at = offset();
    if constexpr (Reloads) asm volatile("" : "+r"(at));
#pragma unroll
    for (int k = !kFolded; k < kRadix; ++k) {
      const int a = k / Table::kFine, b = k % Table::kFine;
      float2 w = a == 0 ? table.fine[b][at] : table.coarse[a][at];
      if (a > 0 && (b > 0 || kFolded)) w = times(w, table.fine[b][at]);
      v[k] = times<Inverse>(v[k], w);
    }
  }
};

// Lanes run over lines. There are no bank conflicts if LineStep is odd and Lines a multiple of 16.
// So the lines can be the rows or the columns of a matrix with an odd pitch.
template <typename PlanType, int Lines, int LineStep = 1, int PlaceStep = Lines>
struct AcrossLines {
  using Plan = PlanType;
  static constexpr int kLines = Lines;
  static constexpr bool kAlongLines = false;
  static constexpr int kPoints = (Lines - 1) * LineStep + (Plan::kSize - 1) * PlaceStep + 1;

  float2* data;

  template <int Stage>
  __device__ static Butterfly<Plan, Stage> butterfly(unsigned item) {
    return {int(item % Lines), item / Lines};
  }

  template <typename Butterfly>
  __device__ float2& at(Butterfly b, int j) const {
    return (data + b.line * LineStep + b.place(0) * PlaceStep)[j * b.kStride * PlaceStep];
  }
};

// Lanes run along a line. One unused point follows each butterfly of the last stage, so there are
// no bank conflicts if that stage's radix is 16.
template <typename PlanType, int Lines>
struct AlongLines {
  using Plan = PlanType;
  static constexpr int kLines = Lines;
  static constexpr bool kAlongLines = true;
  static constexpr unsigned kRun = Plan::radix(Plan::kLast);
  static constexpr int kPitch = Plan::kSize + Plan::kSize / kRun;
  static constexpr int kPoints = Lines * kPitch;

  float2* data;

  template <int Stage>
  __device__ static Butterfly<Plan, Stage> butterfly(unsigned item) {
    constexpr unsigned kInLine = Butterfly<Plan, Stage>::kInLine;
    return {Lines == 1 ? 0 : int(item / kInLine), Lines == 1 ? item : item % kInLine};
  }

  template <typename Butterfly>
  __device__ float2& at(Butterfly b, int j) const {
    constexpr int kStep = Butterfly::kStride + Butterfly::kStride / kRun;
    const unsigned first = b.place(0);
    return (data + b.line * kPitch + first + first / kRun)[j * kStep];
  }
};

template <typename Tile, typename Butterfly, int Radix>
__device__ __forceinline__ void read(Tile tile, Butterfly b, float2 (&v)[Radix]) {
#pragma unroll
  for (int j = 0; j < Radix; ++j) v[j] = tile.at(b, j);
}

template <typename Tile, typename Butterfly, int Radix>
__device__ __forceinline__ void write(Tile tile, Butterfly b, const float2 (&v)[Radix]) {
#pragma unroll
  for (int j = 0; j < Radix; ++j) tile.at(b, j) = v[j];
}

// Calls body(butterfly, values) for this thread's share of a stage, with values that are all zero.
template <typename Tile, int Stage, int Threads, typename Body>
__device__ __forceinline__ void for_each_butterfly(Body body) {
  using B = Butterfly<typename Tile::Plan, Stage>;
  constexpr int kItems = Tile::kLines * B::kInLine;
  // Small butterflies go side by side, to keep as many loads in flight as a large one does.
  constexpr int kTogether = B::kRadix > 12 ? 1 : 24 / B::kRadix;
#pragma unroll kTogether
  for (int first = 0; first < kItems; first += Threads) {
    const unsigned item = first + threadIdx.x;
    if (kItems % Threads != 0 && item >= kItems) break;
    typename B::Values v = {};
    body(Tile::template butterfly<Stage>(item), v);
  }
}

// The barrier between a stage and the next, in either direction. If the last two stages have one
// radix, they exchange values only among that many neighbouring lanes.
template <typename Tile, int Stage, int Threads>
__device__ __forceinline__ void await_stage() {
  using Plan = typename Tile::Plan;
  constexpr int kRadix = Plan::radix(Plan::kLast);
  if constexpr (Tile::kAlongLines && Stage + 1 == Plan::kLast && Plan::radix(Stage) == kRadix &&
                32 % kRadix == 0 && Threads % 32 == 0) {
    __syncwarp();
  } else {
    __syncthreads();
  }
}

// Stages From to To - 1 on each of the tiles, with a barrier after each stage.
template <int From, int To, int Threads, typename Tile, typename... More>
__device__ __forceinline__ void forward_stages(Tile tile, More... more) {
  if constexpr (From < To) {
    for_each_butterfly<Tile, From, Threads>([&](auto b, auto& v) {
      read(tile, b, v), b.forward(v), write(tile, b, v);
      ((read(more, b, v), b.forward(v), write(more, b, v)), ...);
    });
    await_stage<Tile, From, Threads>();
    forward_stages<From + 1, To, Threads>(tile, more...);
  }
}

// Undoes stages To - 1 down to From, with a barrier after each.
template <int From, int To, int Threads, bool KeepsTwiddles = false, typename Tile>
__device__ __forceinline__ void inverse_stages(Tile tile) {
  if constexpr (From < To) {
    for_each_butterfly<Tile, To - 1, Threads>([&](auto b, auto& v) {
      read(tile, b, v), b.template inverse<KeepsTwiddles>(v), write(tile, b, v);
    });
    __syncthreads();
    inverse_stages<From, To - 1, Threads, KeepsTwiddles>(tile);
  }
}

}  // namespace seqsweep::fft
