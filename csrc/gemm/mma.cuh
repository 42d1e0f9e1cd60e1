// The product for a few rows of x, in tiles of M rows of x by N rows of w.
//
// Math:   out[m, n] = bf16(alpha * sum over k of x[m, k] * w[n, k]), with exact products summed in
//         fp32. The order of the sum is fixed, so equal operands give equal bits.
// Layout: w is the 16-row operand of m16n8k16 products and x the 8-column one. Of 64 values of k,
//         lane 4g + t takes 16t to 16t + 15 from the rows that group g serves. That is not the
//         instruction's order, but both operands share it, which only reorders the sum. Group g has
//         rows 2g and 2g + 1 of each 16 of w, which are neighbours in out.
// Work:   a block makes one tile. Each of its warps has sums for the whole tile, and they take
//         turns along k, a step of K values each. So a block loads and widens each byte once, and
//         meets no barrier until its warps add up through shared memory.
//
// A warp keeps Depth steps in flight, in a ring of shared memory that is its own. Registers would
// not do: the compiler gives all loads of such a loop one scoreboard, so that waiting for the
// oldest waits for the newest. Whatever lies past an edge is loaded as zeros.
#pragma once

#include "common/kernel.cuh"
#include "gemm/launch.h"
#include "gemm/overlap.cuh"
#include "gemm/ptx.cuh"

namespace seqsweep::gemm {

template <int M_, int N_, int K_, int Warps_, int Depth_, bool Aligned_ = true>
struct Shape {
  static constexpr int M = M_, N = N_, K = K_, Warps = Warps_, Depth = Depth_;
  static constexpr bool Aligned = Aligned_;
  static_assert(M % 8 == 0 && N % 16 == 0 && (K == 64 || K == 128));

  static constexpr int kChunks = K / sizeof(uint4);  // in a row of a step
  static constexpr int kRound = Warps * K;
  static constexpr int kFragments = N / 16 * (M / 8);

  // A warp's ring, which at the end holds its sums. A step has the rows of w, and of each 16 the
  // even ones first; then the rows of x.
  union Memory {
    uint4 ring[Depth][N + M][kChunks];
    float4 sums[kFragments][kWarpSize];
  };
  static constexpr int kSharedBytes = Warps * sizeof(Memory);

  // Eight lanes read 64 bytes each of two neighbouring rows, which must lie in different banks.
  __device__ static int swizzled(int row, int chunk) {
    return K == 128 ? chunk ^ row % 2 * 4 : chunk;
  }
};

// 16 bytes of a row that has `left` more.
template <bool Aligned>
__device__ void fetch(uint4* target, const uint8_t* source, int left) {
  if constexpr (Aligned) {
    begin_copy(target, source, left > 0);
  } else {
    uint32_t words[4] = {};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if (i < left) words[i / 4] |= uint32_t{source[i]} << i % 4 * 8;
    }
    *target = {words[0], words[1], words[2], words[3]};
  }
}

// The step from k on. One past the end is an empty group, so that groups can be counted.
template <typename S>
__device__ void begin_step(uint4 (&slot)[S::N + S::M][S::kChunks], const Product& p, int first_m,
                           int first_n, int k) {
  constexpr int kRows = kWarpSize / S::kChunks;  // in one copy of the warp
  if (k < p.k) {
    const int row = threadIdx.x % kWarpSize / S::kChunks, chunk = threadIdx.x % S::kChunks;
    const int place = S::swizzled(row, chunk);
    const int m = first_m + row, n = first_n + 2 * row, own_k = k + chunk * int(sizeof(uint4));
    const uint8_t* const w = p.w + int64_t{n} * p.k + own_k;
    const uint8_t* const x = p.x + int64_t{m} * p.k + own_k;
#pragma unroll
    for (int i = 0; i < S::N; i += kRows) {
      const int further = i / 16 * 16 + i % 8 * 2 + i / 8 % 2;
      fetch<S::Aligned>(&slot[i + row][place], w + int64_t{further} * p.k,
                        further < p.n - n ? p.k - own_k : 0);
    }
#pragma unroll
    for (int i = 0; i < S::M; i += kRows) {
      fetch<S::Aligned>(&slot[S::N + i + row][place], x + int64_t{i} * p.k,
                        i < p.m - m ? p.k - own_k : 0);
    }
  }
  close_copy_group();
}

// 64 values of k. `chunks` has a lane's 16 from every eighth row of a step.
template <int M, int N>
__device__ void multiply(float4 (&sums)[N / 16][M / 8], const uint4 (&chunks)[(N + M) / 8]) {
  const auto multiply_words = [&](uint32_t uint4::* word) {
    uint2 x[M / 8];
#pragma unroll
    for (int j = 0; j < M / 8; ++j) x[j] = widen(chunks[N / 8 + j].*word);
#pragma unroll
    for (int i = 0; i < N / 16; ++i) {
      const uint2 upper = widen(chunks[2 * i].*word), lower = widen(chunks[2 * i + 1].*word);
#pragma unroll
      for (int j = 0; j < M / 8; ++j) multiply_add(sums[i][j], upper, lower, x[j]);
    }
  };
  multiply_words(&uint4::x);
  multiply_words(&uint4::y);
  multiply_words(&uint4::z);
  multiply_words(&uint4::w);
}

// Columns n and n + 1 of row m.
__device__ inline void store_pair(const Product& p, int m, int n, float first, float second) {
  if (m >= p.m || n >= p.n) return;
  __nv_bfloat16* const place = static_cast<__nv_bfloat16*>(p.out) + int64_t{m} * p.n + n;
  const __nv_bfloat162 pair = __floats2bfloat162_rn(p.alpha * first, p.alpha * second);
  if (n + 1 < p.n && reinterpret_cast<uintptr_t>(place) % sizeof(pair) == 0) {
    *reinterpret_cast<__nv_bfloat162*>(place) = pair;
  } else {
    place[0] = pair.x;
    if (n + 1 < p.n) place[1] = pair.y;
  }
}

template <typename S>
__global__ void __launch_bounds__(S::Warps* kWarpSize, 1) fp8_mma(Product p, unsigned m_tiles) {
  constexpr int M = S::M, N = S::N;
  extern __shared__ uint4 shared[];
  auto* const memory = reinterpret_cast<typename S::Memory*>(shared);

  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const int g = lane / 4, t = lane % 4;
  // Blocks with the same rows of w run together, so that all but one find them in L2.
  const int first_m = blockIdx.x % m_tiles * M, first_n = blockIdx.x / m_tiles * N;
  auto& ring = memory[warp].ring;
  await_previous_kernel();

#pragma unroll 1
  for (int slot = 0; slot < S::Depth; ++slot) {
    begin_step<S>(ring[slot], p, first_m, first_n, warp * S::K + slot * S::kRound);
  }
  float4 sums[N / 16][M / 8] = {};
#pragma unroll 1
  for (int k = warp * S::K, slot = 0; k < p.k; k += S::kRound) {
    await_copy_groups<S::Depth - 1>();
    __syncwarp();
    uint4 chunks[S::K / 64][(N + M) / 8];
#pragma unroll
    for (int half = 0; half < S::K / 64; ++half) {
#pragma unroll
      for (int i = 0; i < (N + M) / 8; ++i) {
        chunks[half][i] = ring[slot][8 * i + g][S::swizzled(g, 4 * half + t)];
      }
    }
    __syncwarp();
    begin_step<S>(ring[slot], p, first_m, first_n, k + S::Depth * S::kRound);
#pragma unroll
    for (int half = 0; half < S::K / 64; ++half) multiply<M, N>(sums, chunks[half]);
    slot = slot + 1 < S::Depth ? slot + 1 : 0;
  }

  // Every step that the warp began, it has read: the ring is free.
#pragma unroll
  for (int f = 0; f < S::kFragments; ++f) {
    memory[warp].sums[f][lane] = sums[f / (M / 8)][f % (M / 8)];
  }
  __syncthreads();
#pragma unroll
  for (int first = 0; first < S::kFragments; first += S::Warps) {
    const int f = first + warp;
    if (f >= S::kFragments) break;
    float4 sum = memory[0].sums[f][lane];
#pragma unroll
    for (int other = 1; other < S::Warps; ++other) {
      const float4 part = memory[other].sums[f][lane];
      sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
    }
    const int m = first_m + f % (M / 8) * 8 + 2 * t, n = first_n + f / (M / 8) * 16 + 2 * g;
    store_pair(p, m, n, sum.x, sum.z);
    store_pair(p, m + 1, n, sum.y, sum.w);
  }
}

template <typename S>
void launch_mma(const Product& p, Gpu, cudaStream_t stream) {
  check_cuda(cudaFuncSetAttribute(fp8_mma<S>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  S::kSharedBytes),
             "fp8_mma");
  const unsigned m_tiles = ceil_div(p.m, S::M);
  check_cuda(launch_overlapped(fp8_mma<S>, grid_size(int64_t{m_tiles} * ceil_div(p.n, S::N)),
                               S::Warps * kWarpSize, S::kSharedBytes, stream, p, m_tiles),
             "fp8_mma");
}

}  // namespace seqsweep::gemm
