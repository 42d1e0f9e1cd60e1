// Fills the ring with fp8 operands. One thread asks TMA for a step's weights and for each frame of
// its patch. TMA supplies the padding, and all that lies past a ragged edge.
#pragma once

#include "low_precision/conv/driver.cuh"
#include "low_precision/conv/schedule.cuh"

namespace seqsweep::conv {

class Fp8Producer {
 public:
  static constexpr int kWarpgroups = 1, kArrivals = 1, kSlotsPerStep = 1, kReadersInWarp = 1;
  static constexpr float kSumFactor = 1;

  Fp8Producer(const Geometry& g, const Plan& plan, const Operands& operands)
      : x_(frames_map(g, plan, operands.x.values, g.t.input - g.cached)),
        cached_(g.cached ? frames_map(g, plan, operands.cached.values, g.cached) : x_),
        w_(weights_map(g, plan, operands.w.values)) {}

  __device__ void prefetch() const {
    ptx::prefetch(w_);
    ptx::prefetch(x_);
    ptx::prefetch(cached_);
  }

  template <int kChannels>
  __device__ void produce(const Schedule& s, Ring ring, int warp) const {
    if (warp != 0 || !ptx::elect()) return;
    const Plan& plan = s.plan;
    const int bytes =
        (plan.weight_rows + plan.frames * plan.patch_y * plan.patch_x) * plan.row_bytes;
    for (int tile = blockIdx.y; tile < plan.tiles; tile += gridDim.y) {
      const Corner corner = s.corner(tile, kChannels);
      for (int index = s.begin_step(); index < s.end_step(); ++index, ring.advance()) {
        const Step step = s.step(index, corner);
        ring.await_empty();
        ptx::arrive_expecting(ring.full(), bytes);
        ptx::copy_box(ring.slot(), ring.full(), w_, step.channel, corner.channel, step.tap);
#pragma unroll 1
        for (int frame = 0; frame < plan.frames; ++frame) {
          int sample = corner.frame + frame;
          const int t = s.frames.divmod(sample) * s.g.t.stride + step.t;
          const bool is_cached = t < s.g.cached;
          ptx::copy_box(ring.slot() + (plan.weight_rows + frame * plan.frame_rows) * plan.row_bytes,
                        ring.full(), is_cached ? cached_ : x_, step.channel, step.x, step.y,
                        is_cached ? t : t - s.g.cached, sample);
        }
      }
    }
  }

 private:
  static CUtensorMap frames_map(const Geometry& g, const Plan& plan, const void* start,
                                uint64_t frames) {
    const uint64_t c = g.in_channels, x = g.x.input, y = g.y.input;
    return driver::tensor_map<5>(
        start, {c, x, y, frames, uint64_t(g.batch)}, {c, c * x, c * x * y, c * x * y * frames},
        {uint32_t(plan.row_bytes), uint32_t(plan.patch_x), uint32_t(plan.patch_y), 1, 1});
  }

  // The map has the filters before the taps, so that each tap arrives as one matrix.
  static CUtensorMap weights_map(const Geometry& g, const Plan& plan, const void* start) {
    const uint64_t c = g.in_channels, taps = g.t.taps * g.y.taps * g.x.taps;
    return driver::tensor_map<3>(start, {c, uint64_t(g.out_channels), taps}, {c * taps, c},
                                 {uint32_t(plan.row_bytes), uint32_t(kTiles[plan.tile].channels),
                                  uint32_t(plan.group_y * plan.group_x)});
  }

  CUtensorMap x_, cached_, w_;
};

}  // namespace seqsweep::conv
