// A warp's 16 output positions by the tile's channels, and the products that add a slot to them.
//
// Layout: each lane gives `load_matrices` the address of one row of the patch. A tap only shifts
//         that address, so the patch is read in place for every tap, at any stride and dilation.
//         The weights are a matrix for each tap.
#pragma once

#include "low_precision/conv/schedule.cuh"

namespace seqsweep::conv {

// Where the tile's output position `index` lies in its box.
struct InBox {
  int frame, y, x;

  __device__ InBox(const Plan& plan, int index)
      : frame(index >> (plan.log_x + plan.log_y)),
        y(index >> plan.log_x & ((1 << plan.log_y) - 1)),
        x(index & ((1 << plan.log_x) - 1)) {}
};

// This lane's address for a group's first tap, in bytes from the slot's start.
__device__ inline int patch_offset(const Schedule& s, int warp) {
  const int lane = threadIdx.x % kWarpSize;
  const InBox at(s.plan, 16 * warp + lane % 16);
  // A box may have fewer positions than the tile. The others read any row, and are not stored.
  const int row = at.frame >= s.plan.frames
                      ? 0
                      : at.frame * s.plan.frame_rows + at.y * s.g.y.stride * s.plan.patch_x +
                            at.x * s.g.x.stride;
  return (s.plan.weight_rows + row) * s.plan.row_bytes + lane / 16 * 16;
}

template <Format kFormat, int kChannels>
class Accumulator {
 public:
  static constexpr int kSums = kChannels / 2;
  using Sums = float[kSums];

  __device__ explicit Accumulator(bool fast_accum) : fast_accum_(fast_accum) {}

  // `halves` is 1 where only the first 32 bytes of each row hold channels, and else 2.
  __device__ void add_slot(const Schedule& s, uint32_t slot, int patch_offset, int halves) {
    if (!ptx::has_warpgroup_mma()) {
      add_by_warp(s, slot, slot + patch_offset, halves);
    } else if (halves == 2) {
      add_by_warpgroup<2, kRowBytes>(s, slot, slot + patch_offset);
    } else if (kFormat == Format::kFp8 && s.plan.row_bytes == kShortRowBytes) {
      add_by_warpgroup<1, kShortRowBytes>(s, slot, slot + patch_offset);
    } else {
      add_by_warpgroup<1, kRowBytes>(s, slot, slot + patch_offset);
    }
  }

  __device__ Sums& finish() {
    if (pending_) promote();
    return totals_;
  }

 private:
  static constexpr int kChainTaps = chain_taps(kFormat);

  template <int kHalves, int kRow>
  __device__ void add_by_warpgroup(const Schedule& s, uint32_t slot, uint32_t row) {
    int tap = 0;
    if constexpr (kRow == kShortRowBytes) add_chains<2 * kChainTaps, 1, kRow>(s, slot, row, tap);
    add_chains<kChainTaps, kHalves, kRow>(s, slot, row, tap);
    add_chains<1, kHalves, kRow>(s, slot, row, tap);
  }

  // As many as fit from `tap` on, which moves past them.
  template <int kTaps, int kHalves, int kRow>
  __device__ void add_chains(const Schedule& s, uint32_t slot, uint32_t row, int& tap) {
#pragma unroll 1
    for (; tap + kTaps <= s.plan.group_y * s.plan.group_x; tap += kTaps) {
      add_chain<kTaps, kHalves, kRow>(slot + tap * kChannels * kRow, row, s.tap_bytes + tap);
    }
  }

  // A warpgroup waits for each chain of products. The block's other warpgroups fill the gaps.
  template <int kTaps, int kHalves, int kRow>
  __device__ void add_chain(uint32_t weights, uint32_t row, const int* tap_bytes) {
    // Of the weights' descriptor, in 16-byte units: from bit 32 the distance of 8 rows. Bit 16 is
    // unused with a swizzle, which bits 62 and 63 name. The low bits take the start.
    constexpr uint64_t kSwizzle = kRow == 64 ? 2 : 3;
    constexpr uint64_t kLayout = kSwizzle << 62 | (8ull * kRow / 16) << 32 | 1 << 16;
    constexpr int kTapBytes = kChannels * kRow;
    uint4 inputs[kTaps * kHalves];
#pragma unroll
    for (int i = 0; i < kTaps * kHalves; ++i) {
      inputs[i] =
          ptx::load_matrices(swizzled(row + tap_bytes[i / kHalves], kRow) ^ i % kHalves * 32);
    }
    // Hopper's fp8 products keep only about 14 bits of their running sums.
    constexpr bool kIsNarrow = kFormat == Format::kFp8;
    Sums& sums = kIsNarrow ? partials_ : totals_;
    const uint32_t start = (weights & 0x3ffff) / 16;
    ptx::begin_products(sums);
#pragma unroll
    for (int i = 0; i < kTaps * kHalves; ++i) {
      const uint32_t at = start + (i / kHalves * kTapBytes + i % kHalves * 32) / 16;
      ptx::warpgroup_mma<kFormat>(sums, inputs[i], kLayout + at, !kIsNarrow || pending_ || i > 0);
    }
    ptx::finish_products(sums);
    if constexpr (kIsNarrow) {
      pending_ = fast_accum_;
      if (!fast_accum_) promote();
    }
  }

  __device__ void promote() {
#pragma unroll
    for (int i = 0; i < kSums; ++i) totals_[i] += partials_[i];
  }

  __device__ void add_by_warp(const Schedule& s, uint32_t slot, uint32_t row, int halves) {
    const int lane = threadIdx.x % kWarpSize, bytes = s.plan.row_bytes;
    const uint32_t filters =
        swizzled(slot + (lane % 8 + lane / 16 * 8) * bytes + (lane & 8) * 2, bytes);
#pragma unroll 1
    for (int index = 0; index < 2 * s.plan.group_y * s.plan.group_x; index += 3 - halves) {
      const int tap = index / 2, half = index % 2 * 32;
      const uint4 inputs = ptx::load_matrices(swizzled(row + s.tap_bytes[tap], bytes) ^ half);
#pragma unroll
      for (int i = 0; i < kChannels; i += 16) {
        const uint4 b = ptx::load_matrices((filters ^ half) + (tap * kChannels + i) * bytes);
        ptx::warp_mma<kFormat>(totals_ + i / 2, inputs, b.x, b.y);
        ptx::warp_mma<kFormat>(totals_ + i / 2 + 4, inputs, b.z, b.w);
      }
    }
  }

  Sums totals_ = {}, partials_ = {};
  bool fast_accum_, pending_ = false;  // pending: `partials_` is not yet in `totals_`
};

}  // namespace seqsweep::conv
