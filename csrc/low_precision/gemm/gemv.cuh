// The product for one row of x.
//
// Math:   out[n] = bf16(alpha * sum over k of x[k] * w[n, k]), with exact products summed in fp32.
// Layout: a warp's load is 512 neighbouring bytes of one row. Each lane loads x at the same k.
// Work:   a warp takes two rows of w. `SplitK` neighbouring warps share those rows, and interleave
//         their steps along k. So a w of few rows has enough warps to keep DRAM busy, and long rows
//         are read in the order of their addresses. The warps add up through shared memory.
//
// The tensor cores multiply, at a quarter of the instructions that fp32 would take. The four lanes
// of group g give row g and column g the same values of k, so the result's diagonal holds each
// group's part of the dot product. The rest of it is not used.
#pragma once

#include "common/kernel.cuh"
#include "common/overlap.cuh"
#include "low_precision/gemm/launch.h"
#include "low_precision/gemm/product.cuh"

namespace seqsweep::gemm {

constexpr int kGemvLoads = 2;  // of each row, which a lane issues before it uses any
constexpr int kGemvStep = kGemvLoads * kWarpSize * sizeof(uint4);
constexpr int kGemvResidentWarps = 32;  // on a multiprocessor
constexpr int kGroups = 8;

template <int Warps, int SplitK>
__global__ void __launch_bounds__(Warps* kWarpSize, kGemvResidentWarps / Warps)
    fp8_gemv(Product p) {
  static_assert(2 * Warps <= kWarpSize);
  __shared__ Pack<float, kGroups> parts[Warps * 2];

  const unsigned warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const unsigned first_row = blockIdx.x * (2 * Warps / SplitK);
  const int row = first_row + warp / SplitK * 2;
  const int own_k = lane * int(sizeof(uint4));
  int first_k = warp % SplitK * kGemvStep;
  const uint8_t* w = opaque(p.w + (int64_t{row} * p.k + first_k + own_k));
  const uint8_t* x = opaque(p.x + (first_k + own_k));
  await_previous_kernel();

  float4 sums[2] = {};  // two, so that a product need not wait for the one before it
#pragma unroll 1
  do {
    uint4 upper[kGemvLoads], lower[kGemvLoads], column[kGemvLoads];
#pragma unroll
    for (int i = 0; i < kGemvLoads; ++i) {
      const int offset = i * kWarpSize * sizeof(uint4);
      const bool within = first_k + own_k + offset < p.k;
      upper[i] = load_once(w + offset, within & (row < p.n));
      lower[i] = load_once(w + p.k + offset, within & (row + 1 < p.n));
      column[i] = {};
      if (within) column[i] = *reinterpret_cast<const uint4*>(x + offset);
    }
#pragma unroll
    for (int i = 0; i < kGemvLoads; ++i) {
      multiply_add(sums[0], widen(upper[i].x), widen(lower[i].x), widen(column[i].x));
      multiply_add(sums[1], widen(upper[i].y), widen(lower[i].y), widen(column[i].y));
      multiply_add(sums[0], widen(upper[i].z), widen(lower[i].z), widen(column[i].z));
      multiply_add(sums[1], widen(upper[i].w), widen(lower[i].w), widen(column[i].w));
    }
    w += SplitK * kGemvStep;
    x += SplitK * kGemvStep;
    first_k += SplitK * kGemvStep;
  } while (first_k < p.k);

  if (const int g = lane / 4; lane % 4 == g / 2) {
    const float4 a = sums[0], b = sums[1];
    parts[2 * warp].values[g] = g % 2 ? a.y + b.y : a.x + b.x;
    parts[2 * warp + 1].values[g] = g % 2 ? a.w + b.w : a.z + b.z;
  }
  __syncthreads();
  if (warp > 0) return;

  // Lanes 2i and 2i + 1 stand for the two rows of warp i.
  const Pack<float, kGroups> own = parts[lane % (2 * Warps)];
  const float* const v = own.values;
  float sum = ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
#pragma unroll
  for (int apart = 1; apart < SplitK; apart *= 2) {
    sum += __shfl_xor_sync(kWholeWarp, sum, 2 * apart);
  }
  const int n = row + lane / 2 / SplitK * 2 + lane % 2;
  if (lane < 2 * Warps && lane / 2 % SplitK == 0 && n < p.n) {
    static_cast<__nv_bfloat16*>(p.out)[n] = __float2bfloat16_rn(p.alpha * sum);
  }
}

// Rows are shared as widely as the block allows, while each warp still has a step of k.
template <int Warps, int SplitK = Warps>
void launch_gemv(const Product& p, cudaStream_t stream) {
  if constexpr (SplitK > 1) {
    if (SplitK / 2 * kGemvStep >= p.k) return launch_gemv<Warps, SplitK / 2>(p, stream);
  }
  const unsigned blocks = ceil_div(p.n, 2 * Warps / SplitK);
  const Overlapped overlapped(blocks, Warps * kWarpSize, 0, stream);
  check_cuda(cudaLaunchKernelEx(overlapped.config(), fp8_gemv<Warps, SplitK>, p), "fp8_gemv");
}

}  // namespace seqsweep::gemm
