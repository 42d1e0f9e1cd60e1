// A warp's 16 output positions by the tile's channels, and the products that add a slot to them.
//
// Each lane names one row of the patch to `load_matrices`. A tap only moves that row, so the patch
// is read in place for every tap, at any stride and dilation. The weights are a matrix for each
// tap.
#pragma once

#include "conv/schedule.cuh"

namespace seqsweep::conv {

// Where the tile's output position `index` lies in its box.
struct InBox {
  int frame, y, x;

  __device__ InBox(const Plan& plan, int index)
      : frame(index >> (plan.log_x + plan.log_y)),
        y(index >> plan.log_x & ((1 << plan.log_y) - 1)),
        x(index & ((1 << plan.log_x) - 1)) {}
};

// The bytes from a slot's start to those that this lane names for a group's first tap.
__device__ inline int patch_offset(const Schedule& s, int warp) {
  const int lane = threadIdx.x % kWarpSize;
  const InBox at(s.plan, 16 * warp + lane % 16);
  // A box may have fewer positions than the tile. The others read any row, and are not stored.
  const int row = at.frame >= s.plan.frames
                      ? 0
                      : at.frame * s.plan.frame_rows + at.y * s.g.y.stride * s.plan.patch_x +
                            at.x * s.g.x.stride;
  return (s.plan.weight_rows + row) * kRowBytes + lane / 16 * 16;
}

template <Format kFormat, int kChannels>
class Accumulator {
 public:
  static constexpr int kSums = kChannels / 2;
  using Sums = float[kSums];

  __device__ explicit Accumulator(bool fast_accum) : fast_accum_(fast_accum) {}

  // kHalves is 1 where only the first half of each row holds channels.
  template <int kHalves>
  __device__ void add_slot(const Schedule& s, uint32_t slot, int patch_offset) {
    const int taps = s.plan.group_y * s.plan.group_x;
    int tap = 0;
#pragma unroll 1
    for (; ptx::has_warpgroup_mma() && tap + kChainTaps <= taps; tap += kChainTaps) {
      add_chain<kChainTaps, kHalves>(s, slot, patch_offset, tap);
    }
#pragma unroll 1
    for (; tap < taps; ++tap) add_chain<1, kHalves>(s, slot, patch_offset, tap);
  }

  __device__ Sums& finish() {
    if (pending_) promote();
    return totals_;
  }

 private:
  static constexpr int kChainTaps = chain_taps(kFormat);
  static constexpr int kTapBytes = kChannels * kRowBytes;

  // A warpgroup waits for each chain of products. The block's other warpgroups fill the gaps.
  template <int kTaps, int kHalves>
  __device__ void add_chain(const Schedule& s, uint32_t slot, int patch_offset, int first_tap) {
    uint4 inputs[kTaps][kHalves];
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const uint32_t row = swizzled(slot + patch_offset + s.tap_bytes[first_tap + tap]);
#pragma unroll
      for (int half = 0; half < kHalves; ++half) {
        inputs[tap][half] = ptx::load_matrices(row ^ 32 * half);
      }
    }
    const uint32_t weights = slot + first_tap * kTapBytes;
    if (!ptx::has_warpgroup_mma()) {
      multiply_by_warp(inputs, weights);
    } else if constexpr (kFormat == Format::kNvfp4) {
      multiply_by_warpgroup(totals_, inputs, weights, true);
    } else {
      // Hopper's fp8 products keep only about 14 bits of their running sums.
      multiply_by_warpgroup(partials_, inputs, weights, pending_);
      pending_ = fast_accum_;
      if (!fast_accum_) promote();
    }
  }

  __device__ void promote() {
#pragma unroll
    for (int i = 0; i < kSums; ++i) totals_[i] += partials_[i];
  }

  template <int kTaps, int kHalves>
  __device__ static void multiply_by_warpgroup(Sums& sums, const uint4 (&inputs)[kTaps][kHalves],
                                               uint32_t weights, bool add) {
    // In 16-byte units: the start, and from bit 32 the distance of 8 rows. Bit 16 is unused with a
    // swizzle, and from bit 62, 2 names that of 64 bytes.
    constexpr uint64_t kLayout = uint64_t{2} << 62 | uint64_t{8 * kRowBytes / 16} << 32 | 1 << 16;
    const uint32_t start = (weights & 0x3ffff) / 16;
    ptx::begin_products(sums);
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
#pragma unroll
      for (int half = 0; half < kHalves; ++half) {
        const uint64_t descriptor = kLayout + (start + (tap * kTapBytes + 32 * half) / 16);
        ptx::warpgroup_mma<kFormat>(sums, inputs[tap][half], descriptor, add || tap || half);
      }
    }
    ptx::finish_products(sums);
  }

  template <int kTaps, int kHalves>
  __device__ void multiply_by_warp(const uint4 (&inputs)[kTaps][kHalves], uint32_t weights) {
    const int lane = threadIdx.x % kWarpSize;
    const uint32_t row = swizzled(weights + lane % 8 * kRowBytes + lane / 8 * 16);
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
#pragma unroll
      for (int i = 0; i < kChannels / 8; ++i) {
        const uint4 b = ptx::load_matrices(row + tap * kTapBytes + 8 * i * kRowBytes);
        ptx::warp_mma<kFormat>(totals_ + 4 * i, inputs[tap][0], b.x, b.y);
        if constexpr (kHalves == 2)
          ptx::warp_mma<kFormat>(totals_ + 4 * i, inputs[tap][1], b.z, b.w);
      }
    }
  }

  Sums totals_ = {}, partials_ = {};
  bool fast_accum_, pending_ = false;  // pending: `partials_` is not yet in `totals_`
};

}  // namespace seqsweep::conv
