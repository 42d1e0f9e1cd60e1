// The instructions that CUDA C++ has no name for. Shared memory is named by 32-bit addresses.
#pragma once

#include <cuda.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "low_precision/conv/geometry.h"

// SEQSWEEP_WARP_MMA makes Hopper run the products that later GPUs run, to test them. Set it with
// NVCC_APPEND_FLAGS=-DSEQSWEEP_WARP_MMA. Those are `mma.sync`, well short of such a GPU's peak.
#if defined(__CUDA_ARCH_FEAT_SM90_ALL) && !defined(SEQSWEEP_WARP_MMA)
#define SEQSWEEP_WARPGROUP_MMA 1
#else
#define SEQSWEEP_WARPGROUP_MMA 0
#endif

// Both name this block's memory. Toolkits before CUDA 12.8 know only the second.
#if __CUDA_ARCH__ >= 1000
#define SEQSWEEP_COPY_SPACES ".shared::cta.global"
#else
#define SEQSWEEP_COPY_SPACES ".shared::cluster.global"
#endif

namespace seqsweep::conv::ptx {

__device__ constexpr bool has_warpgroup_mma() { return SEQSWEEP_WARPGROUP_MMA; }

// True in one lane of the warp.
__device__ inline bool elect() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}

// A warpgroup's registers a thread. One can take only what others of its block have given up.
template <int kCount>
__device__ inline void give_up_registers() {
#if SEQSWEEP_WARPGROUP_MMA
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
#endif
}

template <int kCount>
__device__ inline void take_registers() {
#if SEQSWEEP_WARPGROUP_MMA
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
#endif
}

__device__ inline void init_barrier(uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

__device__ inline void arrive(uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// The barrier's phase then also waits for copies of this many bytes.
__device__ inline void arrive_expecting(uint32_t barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Until the phase of this parity has ended. A new barrier has just ended one of parity 1.
__device__ inline void await(uint32_t barrier, uint32_t parity) {
  uint32_t ended;
  do {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
        "  selp.u32 %0, 1, 0, p; }"
        : "=r"(ended)
        : "r"(barrier), "r"(parity)
        : "memory");
  } while (!ended);
}

// Makes this thread's writes to shared memory visible to TMA and to wgmma.
__device__ inline void fence_proxy_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void prefetch(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Copies the map's box that starts at these coordinates, the fastest first. Zeros fill what lies
// outside the tensor.
__device__ inline void copy_box(uint32_t to, uint32_t barrier, const CUtensorMap& map, int a, int b,
                                int c) {
  asm volatile("cp.async.bulk.tensor.3d" SEQSWEEP_COPY_SPACES
               ".mbarrier::complete_tx::bytes "
               "[%0], [%1, {%3, %4, %5}], [%2];" ::"r"(to),
               "l"(&map), "r"(barrier), "r"(a), "r"(b), "r"(c)
               : "memory");
}

__device__ inline void copy_box(uint32_t to, uint32_t barrier, const CUtensorMap& map, int a, int b,
                                int c, int d, int e) {
  asm volatile("cp.async.bulk.tensor.5d" SEQSWEEP_COPY_SPACES
               ".mbarrier::complete_tx::bytes "
               "[%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(to),
               "l"(&map), "r"(barrier), "r"(a), "r"(b), "r"(c), "r"(d), "r"(e)
               : "memory");
}

__device__ inline void store_shared(uint32_t to, uint4 v) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(v.x), "r"(v.y), "r"(v.z),
               "r"(v.w)
               : "memory");
}

// The compiler would cut some plain stores of this size into four.
__device__ inline void store_global(void* to, uint4 v) {
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(v.x), "r"(v.y), "r"(v.z),
               "r"(v.w)
               : "memory");
}

__device__ inline float4 load_shared(uint32_t from) {
  float4 v;
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
               : "r"(from)
               : "memory");
  return v;
}

// Writes to the shared memory of the cluster's block `rank`, at the place of our own address `to`.
__device__ inline void store_to_block(int rank, uint32_t to, float4 v) {
  asm volatile(
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
      "  st.shared::cluster.v4.f32 [remote], {%2, %3, %4, %5}; }" ::"r"(to),
      "r"(rank), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w)
      : "memory");
}

// Every thread of a cluster calls these three in turn. After the second, all blocks have started.
__device__ inline void announce_start() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

__device__ inline void await_cluster_start() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}

// Two e4m3 values, the first in the low byte.
__device__ inline __half2 widen(uint16_t pair) {
  uint32_t bits;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(bits) : "h"(pair));
  return reinterpret_cast<const __half2&>(bits);
}

// Lanes 8i to 8i + 7 name 16 bytes each. Lane 4g + q gets, as word i, word q of the g-th of those.
__device__ inline uint4 load_matrices(uint32_t row) {
  uint4 v;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(row)
               : "memory");
  return v;
}

// A product sums over 32 bytes of a row: e4m3 values for fp8, and fp16 ones for NVFP4.
//
// Lane 4g + q gives, in `a`, word q of the first 16 bytes of rows g and g + 8, then of their last.
// For each 8 columns it has four sums: columns 2q and 2q + 1 of row g, then of row g + 8.

// 16 rows by 8 columns. `low` and `high` are word q of the two halves of column g.
template <Format kFormat>
__device__ inline void warp_mma(float* sums, uint4 a, uint32_t low, uint32_t high) {
#define SEQSWEEP_MMA(SHAPE_AND_TYPES)                                    \
  asm("mma.sync.aligned." SHAPE_AND_TYPES                                \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])       \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(low), "r"(high))
  if constexpr (kFormat == Format::kFp8) {
    SEQSWEEP_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32");
  } else {
    SEQSWEEP_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  }
#undef SEQSWEEP_MMA
}

// 16 rows for each warp, by 2 kSums columns that the descriptor `b` finds in shared memory. It runs
// between `begin_products` and `finish_products`. Without `add`, it overwrites the sums.
template <Format kFormat, int kSums>
__device__ inline void warpgroup_mma(float (&sums)[kSums], uint4 a, uint64_t b, bool add) {
#if SEQSWEEP_WARPGROUP_MMA
  // clang-format off
#define SEQSWEEP_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SEQSWEEP_16(i) SEQSWEEP_4(i), SEQSWEEP_4(i + 4), SEQSWEEP_4(i + 8), SEQSWEEP_4(i + 12)
#define SEQSWEEP_INPUTS "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b), "r"(int(add))
#define SEQSWEEP_WGMMA(DEPTH_AND_TYPES, TRANSPOSE)                                          \
  if constexpr (kSums == 16) {                                                              \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %21, 0;"                                   \
                 "  wgmma.mma_async.sync.aligned.m64n32" DEPTH_AND_TYPES                    \
                 " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}," \
                 " {%16, %17, %18, %19}, %20, p, 1, 1" TRANSPOSE "; }"                      \
                 : SEQSWEEP_16(0) : SEQSWEEP_INPUTS);                                       \
  } else {                                                                                  \
    static_assert(kSums == 32);                                                             \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %37, 0;"                                   \
                 "  wgmma.mma_async.sync.aligned.m64n64" DEPTH_AND_TYPES                    \
                 " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15,"  \
                 "  %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29,"  \
                 "  %30, %31}, {%32, %33, %34, %35}, %36, p, 1, 1" TRANSPOSE "; }"          \
                 : SEQSWEEP_16(0), SEQSWEEP_16(16) : SEQSWEEP_INPUTS);                      \
  }
  // clang-format on
  if constexpr (kFormat == Format::kFp8) {
    SEQSWEEP_WGMMA("k32.f32.e4m3.e4m3", "")
  } else {
    SEQSWEEP_WGMMA("k16.f32.f16.f16", ", 0")
  }
#undef SEQSWEEP_WGMMA
#undef SEQSWEEP_INPUTS
#undef SEQSWEEP_16
#undef SEQSWEEP_4
#endif
}

// Keeps the compiler from moving any use of the sums across this point.
template <int kSums>
__device__ inline void pin(float (&sums)[kSums]) {
#pragma unroll
  for (int i = 0; i < kSums; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

template <int kSums>
__device__ inline void begin_products(float (&sums)[kSums]) {
#if SEQSWEEP_WARPGROUP_MMA
  pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#endif
}

template <int kSums>
__device__ inline void finish_products(float (&sums)[kSums]) {
#if SEQSWEEP_WARPGROUP_MMA
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);
#endif
}

}  // namespace seqsweep::conv::ptx
