// Fills the ring with NVFP4 operands, unpacked to fp16, which holds each of them exactly.
//
// A step's 64 channels are four blocks of 16. Two neighbouring threads share a row, and each loads
// two blocks. Its first goes to the step's first slot, and its second to the next. That, and the
// unpacking, reorder the channels, but in the same way for both operands.
#pragma once

#include "low_precision/conv/schedule.cuh"

namespace seqsweep::conv {

class Nvfp4Producer {
 public:
  static constexpr int kWarpgroups = 2, kArrivals = 128 * kWarpgroups, kSlotsPerStep = 2;
  // Every lane arrives by itself, since racecheck cannot follow stores through another's arrival.
  static constexpr int kReadersInWarp = kWarpSize;
  static constexpr float kSumFactor = 1 << 14;  // each operand is unpacked to 2^-7 of its value

  Nvfp4Producer(const Geometry&, const Plan&, const Operands& operands) : operands_(operands) {}

  __device__ void prefetch() const {}

  template <int kChannels>
  __device__ void produce(const Schedule& s, Ring ring, int warp) const {
    const Plan& plan = s.plan;
    const int thread = warp * kWarpSize + threadIdx.x % kWarpSize;
    const int row = thread / 2, half = thread % 2;
    const int patch_rows = plan.frames * plan.frame_rows;
    for (int tile = blockIdx.y; tile < plan.tiles; tile += gridDim.y) {
      const Corner corner = s.corner(tile, kChannels);
      for (int index = s.begin_step(); index < s.end_step(); ++index) {
        Step step = s.step(index, corner);
        step.channel += 32 * half;
        const bool has_channels = step.channel < s.g.in_channels;
        Blocks weights[kWeightPasses] = {}, patch[kPatchPasses] = {};
#pragma unroll
        for (int pass = 0; pass < kWeightPasses; ++pass) {
          const int filter = corner.channel + row % kChannels;
          const int tap = step.tap + row / kChannels + pass * (kPassRows / kChannels);
          if (has_channels && row + pass * kPassRows < plan.weight_rows &&
              filter < s.g.out_channels) {
            const int taps = s.g.t.taps * s.g.y.taps * s.g.x.taps;
            weights[pass] = load(operands_.w, int64_t{filter} * taps + tap, s.g, step);
          }
        }
#pragma unroll
        for (int pass = 0; pass < kPatchPasses; ++pass) {
          if (has_channels && row + pass * kPassRows < patch_rows) {
            patch[pass] = load_position(s, corner, step, row + pass * kPassRows);
          }
        }
#pragma unroll
        for (int block = 0; block < kSlotsPerStep; ++block, ring.advance()) {
          ring.await_empty();
          const uint32_t first = swizzled(ring.slot() + row * kRowBytes + 32 * half, kRowBytes);
          store(weights, block, first, plan.weight_rows - row);
          store(patch, block, first + plan.weight_rows * kRowBytes, patch_rows - row);
          ptx::fence_proxy_async();
          ptx::arrive(ring.full());
        }
      }
    }
  }

 private:
  static constexpr int kPassRows = 128 * kWarpgroups / 2;
  static constexpr int kWeightPasses = kMostPackedWeightRows / kPassRows;
  static constexpr int kPatchPasses = kMostPackedPatchRows / kPassRows;

  struct Blocks {
    uint4 codes;
    uint16_t scales;
  };

  __device__ static Blocks load(Operand from, int64_t row, const Geometry& g, Step step) {
    const int64_t index = row * (unsigned(g.in_channels) / 32) + unsigned(step.channel) / 32;
    return {reinterpret_cast<const uint4*>(from.values)[index],
            reinterpret_cast<const uint16_t*>(from.scales)[index]};
  }

  __device__ Blocks load_position(const Schedule& s, Corner corner, Step step, int row) const {
    const Geometry& g = s.g;
    int sample = row, y = s.frame_rows.divmod(sample);
    const int x = s.patch_x.divmod(y) + step.x;
    y += step.y;
    sample += corner.frame;
    const int t = s.frames.divmod(sample) * g.t.stride + step.t;
    if (sample >= g.batch || unsigned(t) >= unsigned(g.t.input) ||
        unsigned(y) >= unsigned(g.y.input) || unsigned(x) >= unsigned(g.x.input)) {
      return {};
    }
    const bool is_cached = t < g.cached;
    const int64_t frame = is_cached ? int64_t{sample} * g.cached + t
                                    : int64_t{sample} * (g.t.input - g.cached) + t - g.cached;
    return load(is_cached ? operands_.cached : operands_.x, (frame * g.y.input + y) * g.x.input + x,
                g, step);
  }

  template <int kPasses>
  __device__ static void store(const Blocks (&rows)[kPasses], int block, uint32_t first,
                               int rows_left) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (pass * kPassRows >= rows_left) break;
      const uint4 codes = rows[pass].codes;
      const __half2 both = ptx::widen(rows[pass].scales);
      // 448 * 128 is within fp16's range, and the least product, 2^-17, is a whole subnormal.
      const __half2 scale =
          __hmul2(block ? __high2half2(both) : __low2half2(both), __float2half2_rn(128));
      const uint32_t to = first + pass * kPassRows * kRowBytes;
      ptx::store_shared(to, unpack(block ? codes.z : codes.x, scale));
      ptx::store_shared(to ^ 16, unpack(block ? codes.w : codes.y, scale));
    }
  }

  // A code's sign in bit 15 and its other bits in 11 to 9 make an fp16 of 2^-14 times its value.
  __device__ static uint4 unpack(uint32_t codes, __half2 scale) {
    const uint32_t even = (codes << 1 & 0x0e0e0e0e) | (codes << 4 & 0x80808080);
    const uint32_t odd = (codes >> 3 & 0x0e0e0e0e) | (codes & 0x80808080);
    const auto scaled = [scale](uint32_t bytes, uint32_t selector) {
      const uint32_t bits = __byte_perm(bytes, 0, selector);
      const __half2 pair = __hmul2(reinterpret_cast<const __half2&>(bits), scale);
      return reinterpret_cast<const uint32_t&>(pair);
    };
    return {scaled(even, 0x1404), scaled(even, 0x3424), scaled(odd, 0x1404), scaled(odd, 0x3424)};
  }

  Operands operands_;
};

}  // namespace seqsweep::conv
