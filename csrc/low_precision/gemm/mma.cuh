// The product for a few rows of x, in tiles of M rows of x by N rows of w.
//
// Math:   out[m, n] = bf16(alpha * sum over k of x[m, k] * w[n, k]), with exact products summed in
//         fp32. The order of the sum is fixed, so equal operands give equal bits.
// Layout: w is the 16-row operand of m16n8k16 products and x the 8-column one. Of 64 values of k,
//         lane 4g + t takes 16t to 16t + 15 from the rows that group g serves. That is not the
//         instruction's order, but both operands share it, which only reorders the sum. Group g has
//         rows 2g and 2g + 1 of each 16 of w, which are neighbours in out.
// Work:   a block makes one tile. Each of its warps has sums for the whole tile, and they split
//         k in interleaved steps of one cache line. So a block loads and widens each byte once, and
//         meets no barrier until its warps add up through shared memory.
//
// A warp keeps Depth steps in flight, in a ring of shared memory that is its own. Registers would
// not do: the compiler gives all loads of such a loop one scoreboard, so that waiting for the
// oldest waits for the newest. A step's rows of w are cut into bands, and the warp awaits, uses and
// refills one band at a time. That spreads the loads evenly, and leaves little to do after the last
// one arrives. Whatever lies past an edge is loaded as zeros. `Whole` leaves out those tests, for a
// product that consists of whole tiles and steps.
#pragma once

#include "common/async_copy.cuh"
#include "common/kernel.cuh"
#include "common/launch.cuh"
#include "common/overlap.cuh"
#include "low_precision/gemm/launch.h"
#include "low_precision/gemm/product.cuh"

namespace seqsweep::gemm {

constexpr int kStep = 128;
constexpr int kChunks = kStep / sizeof(uint4);  // in a row of a step
constexpr int kWords = kStep / 16;              // of a row of a step, which one lane multiplies
constexpr int kCopyRows = kWarpSize / kChunks;  // in one copy of the warp
constexpr int kSchedulers = 4;                  // of a multiprocessor

template <int M_, int N_, int Band_, int Warps_, int Depth_, bool Aligned_ = true>
struct Shape {
  static constexpr int M = M_, N = N_, Band = Band_, Warps = Warps_, Depth = Depth_;
  static constexpr bool Aligned = Aligned_;
  static_assert(M % 8 == 0 && Band % 16 == 0 && N % Band == 0);

  static constexpr int kBands = N / Band;
  static constexpr int kRound = Warps * kStep;
  static constexpr int kFragments = N / 16 * (M / 8);

  // The rows of w, and of each 16 the even ones first; then the rows of x.
  using Step = uint4[N + M][kChunks];
  // A warp's ring, which at the end holds its sums.
  union Memory {
    Step ring[Depth];
    float4 sums[kFragments][kWarpSize];
  };
  static constexpr int kSharedBytes = Warps * sizeof(Memory);
};

// Eight lanes read 64 bytes each of two neighbouring rows, which must lie in different banks.
__device__ inline int swizzled(int row, int chunk) { return chunk ^ row % 2 * 4; }

// A lane's part in copying steps.
template <typename S, bool Whole>
class Loader {
 public:
  __device__ Loader(const Product& p, int first_m, int first_n)
      : row_(threadIdx.x % kWarpSize / kChunks),
        chunk_(threadIdx.x % kChunks),
        k_(p.k),
        w_rows_(p.n - (first_n + 2 * row_)),
        x_rows_(p.m - (first_m + row_)),
        w_(opaque(p.w + uint64_t{k_} * unsigned(first_n + 2 * row_) + own_k())),
        x_(opaque(p.x + uint64_t{k_} * unsigned(first_m + row_) + own_k())) {}

  // One band of the step from k on. The first brings x too. Past the end it is an empty group of
  // copies, so that groups can be counted.
  __device__ void begin(typename S::Step& step, int band, unsigned k) const {
    if (k < k_) {
      const int place = swizzled(row_, chunk_), left = int(k_ - k - own_k());
#pragma unroll
      for (int i = band * S::Band; i < (band + 1) * S::Band; i += kCopyRows) {
        const int further = i / 16 * 16 + i % 8 * 2 + i / 8 % 2;
        fetch(&step[i + row_][place], w_ + k, further, w_rows_, left);
      }
#pragma unroll
      for (int i = 0; i < (band == 0 ? S::M : 0); i += kCopyRows) {
        fetch(&step[S::N + i + row_][place], x_ + k, i, x_rows_, left);
      }
    }
    close_copy_group();
  }

 private:
  __device__ unsigned own_k() const { return chunk_ * unsigned(sizeof(uint4)); }

  // Copies 16 bytes from `further` rows after `first`. Counted from `first`, the operand has `rows`
  // more rows and `left` more bytes in each.
  __device__ void fetch(uint4* target, const uint8_t* first, int further, int rows,
                        int left) const {
    const uint8_t* const source = first + uint64_t{k_} * unsigned(further);
    if constexpr (S::Aligned) {
      begin_copy(target, source, Whole || ((further < rows) & (left > 0)));
    } else {
      uint32_t words[4] = {};
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        if (further < rows && i < left) words[i / 4] |= uint32_t{source[i]} << i % 4 * 8;
      }
      *target = {words[0], words[1], words[2], words[3]};
    }
  }

  int row_, chunk_;
  unsigned k_;
  int w_rows_, x_rows_;
  const uint8_t *w_, *x_;
};

// A lane's values of a step, from every eighth of `Rows` rows.
template <int Rows>
struct OperandFragments {
  uint4 halves[2][Rows / 8];

  __device__ void read(const uint4 (*rows)[kChunks]) {
    const int g = threadIdx.x % kWarpSize / 4, t = threadIdx.x % 4;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int i = 0; i < Rows / 8; ++i) {
        halves[half][i] = rows[8 * i + g][swizzled(g, 4 * half + t)];
      }
    }
  }

  __device__ uint2 widened(int word, int row) const {
    const uint4 v = halves[word / 4][row];
    return widen(word % 4 == 0 ? v.x : word % 4 == 1 ? v.y : word % 4 == 2 ? v.z : v.w);
  }
};

// Adds one step to the sums, and puts the step from `next_k` on in its place. `w_rows` counts the
// rows of w from the tile's first to the end.
template <typename S, bool Whole>
__device__ void take_step(float4 (&sums)[S::N / 16][S::M / 8], typename S::Step& step,
                          const Loader<S, Whole>& loader, unsigned next_k, int w_rows) {
  OperandFragments<S::M> x;
  uint2 columns[kWords][S::M / 8];
#pragma unroll
  for (int band = 0; band < S::kBands; ++band) {
    await_copy_groups<S::Depth * S::kBands - 1>();
    __syncwarp();
    OperandFragments<S::Band> w;
    if (band == 0) x.read(step + S::N);
    w.read(step + band * S::Band);
    __syncwarp();
    loader.begin(step, band, next_k);
    // The branch also stops the compiler from awaiting the next band before it multiplies this one.
    // That order is the better one only for a warp that has a scheduler to itself.
    if (S::Warps > kSchedulers && band * S::Band >= w_rows) continue;
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
#pragma unroll
      for (int j = 0; j < S::M / 8; ++j) {
        if (band == 0) columns[word][j] = x.widened(word, j);
      }
#pragma unroll
      for (int i = 0; i < S::Band / 16; ++i) {
        const uint2 upper = w.widened(word, 2 * i), lower = w.widened(word, 2 * i + 1);
#pragma unroll
        for (int j = 0; j < S::M / 8; ++j) {
          multiply_add(sums[band * S::Band / 16 + i][j], upper, lower, columns[word][j]);
        }
      }
    }
  }
}

// A lane's part in adding up the warps' sums and storing them. The warps take fragments in turn.
template <typename S, bool Whole>
class Writer {
 public:
  __device__ Writer(const Product& p, int first_m, int first_n)
      : warp_(threadIdx.x / kWarpSize), lane_(threadIdx.x % kWarpSize), stride_(p.n) {
    static_assert(S::Warps % kAlongM == 0);
    const int m = first_m + warp_ % kAlongM * 8 + lane_ % 4 * 2;
    const int n = first_n + warp_ / kAlongM * 16 + lane_ / 4 * 2;
    rows_ = opaque(p.m - m);
    columns_ = opaque(p.n - n);
    first_ = opaque(static_cast<__nv_bfloat16*>(p.out) + (int64_t{m} * p.n + n));
    warp_ = opaque(warp_);
    lane_ = opaque(lane_);
  }

  __device__ void finish(const float4 (&sums)[S::N / 16][S::M / 8], typename S::Memory* memory,
                         float alpha) const {
#pragma unroll
    for (int f = 0; f < S::kFragments; ++f) {
      memory[warp_].sums[f][lane_] = sums[f / kAlongM][f % kAlongM];
    }
    __syncthreads();
#pragma unroll
    for (int f = 0; f < S::kFragments; f += S::Warps) {
      if (S::kFragments % S::Warps != 0 && f + warp_ >= S::kFragments) break;
      float4 sum = memory[0].sums[f + warp_][lane_];
#pragma unroll
      for (int other = 1; other < S::Warps; ++other) {
        const float4 part = memory[other].sums[f + warp_][lane_];
        sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
      }
      const __nv_bfloat162 pairs[] = {__floats2bfloat162_rn(alpha * sum.x, alpha * sum.z),
                                      __floats2bfloat162_rn(alpha * sum.y, alpha * sum.w)};
      const int column = f / kAlongM * 16;
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        __nv_bfloat16* const place = first_ + row * stride_ + column;
        if constexpr (Whole) {
          *reinterpret_cast<__nv_bfloat162*>(place) = pairs[row];
        } else if (row < rows_ && column < columns_) {
          place[0] = pairs[row].x;
          if (column + 1 < columns_) place[1] = pairs[row].y;
        }
      }
    }
  }

 private:
  static constexpr int kAlongM = S::M / 8;

  int warp_, lane_, stride_;
  __nv_bfloat16* first_;
  int rows_, columns_;  // of out, from `first_` on
};

template <typename S, bool Whole>
__global__ void __launch_bounds__(S::Warps* kWarpSize, 1) fp8_mma(Product p) {
  extern __shared__ uint4 shared[];
  auto* const memory = reinterpret_cast<typename S::Memory*>(shared);

  const unsigned warp = threadIdx.x / kWarpSize;
  // Blocks with the same rows of w run together, so that all but one find them in L2.
  const int first_m = blockIdx.x * S::M;
  const int first_n = ((Whole ? 0 : blockIdx.z * gridDim.y) + blockIdx.y) * S::N;
  const Loader<S, Whole> loader(p, first_m, first_n);
  auto& ring = memory[warp].ring;
  await_previous_kernel();

#pragma unroll 1
  for (int slot = 0; slot < S::Depth; ++slot) {
#pragma unroll
    for (int band = 0; band < S::kBands; ++band) {
      loader.begin(ring[slot], band, warp * kStep + slot * S::kRound);
    }
  }
  const Writer<S, Whole> writer(p, first_m, first_n);  // while the first steps are on their way
  float4 sums[S::N / 16][S::M / 8] = {};
#pragma unroll 1
  for (int k = warp * kStep, slot = 0; k < p.k; k += S::kRound) {
    take_step<S>(sums, ring[slot], loader, k + S::Depth * S::kRound, p.n - first_n);
    slot = slot + 1 < S::Depth ? slot + 1 : 0;
  }

  // Every step that the warp began, it has read: the ring is free.
  writer.finish(sums, memory, p.alpha);
}

template <typename S>
void launch_mma(const Product& p, cudaStream_t stream) {
  // The tiles along n take two axes of the grid, since each is short.
  constexpr int kLongestGridAxis = 65535;
  const int n_tiles = ceil_div(p.n, S::N), layers = ceil_div(n_tiles, kLongestGridAxis);
  const dim3 blocks(ceil_div(p.m, S::M), ceil_div(n_tiles, layers), layers);
  void (*kernel)(Product) = fp8_mma<S, false>;
  if constexpr (S::Aligned) {
    const bool takes_pairs = reinterpret_cast<uintptr_t>(p.out) % sizeof(__nv_bfloat162) == 0;
    const bool whole = p.m % S::M == 0 && p.n % S::N == 0 && p.k % kStep == 0;
    if (whole && takes_pairs && layers == 1) kernel = fp8_mma<S, true>;
  }
  allow_shared_bytes(kernel, "fp8_mma", S::kSharedBytes);
  const Overlapped overlapped(blocks, S::Warps * kWarpSize, S::kSharedBytes, stream);
  check_cuda(cudaLaunchKernelEx(overlapped.config(), kernel, p), "fp8_mma");
}

}  // namespace seqsweep::gemm
