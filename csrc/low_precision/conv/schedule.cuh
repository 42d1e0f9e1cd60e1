// Which tiles and steps a block has, where they lie, and the ring through which they pass.
#pragma once

#include "common/kernel.cuh"
#include "low_precision/conv/launch.h"
#include "low_precision/conv/ptx.cuh"

namespace seqsweep::conv {

// Divides numbers from 0 to 2^31 - 1 by a multiplication.
class Divisor {
 public:
  explicit Divisor(int value) : value_(value), shift_(0) {
    while (int64_t{1} << shift_ < value) ++shift_;
    magic_ = uint32_t((((uint64_t{1} << shift_) - value) << 32) / value + 1);
  }

  // Returns the remainder, and leaves the quotient in `number`.
  __device__ int divmod(int& number) const {
    const int whole = number;
    number = int((__umulhi(whole, magic_) + whole) >> shift_);
    return whole - number * value_;
  }

 private:
  int value_, shift_;
  uint32_t magic_;
};

// The first frame (counted through the batch), row, column and channel of a tile's output.
struct Corner {
  int frame, y, x, channel;
};

// A step's first input channel, its first tap, and the input under that tap at the tile's corner.
// `t` is relative to the first input frame of each output frame.
struct Step {
  int channel, tap, t, y, x;
};

struct Schedule {
  Geometry g;
  Plan plan;
  Divisor tiles_c, tiles_x, tiles_y, frames, chunks, taps_x, taps_y, frame_rows, patch_x;
  int first_step[kMostSplits + 1];  // of each block of a cluster
  int tap_bytes[kMostGroupTaps];    // how far each tap of a group lies from its first, in the patch

  Schedule(const Geometry& g, const Plan& p)
      : g(g),
        plan(p),
        tiles_c(p.tiles_c),
        tiles_x(p.tiles_x),
        tiles_y(p.tiles_y),
        frames(g.t.output),
        chunks(p.chunks),
        taps_x(g.x.taps),
        taps_y(g.y.taps),
        frame_rows(p.frame_rows),
        patch_x(p.patch_x),
        first_step(),
        tap_bytes() {
    for (int rank = 0; rank <= p.splits; ++rank) {
      first_step[rank] = int(int64_t{rank} * p.steps / p.splits);
    }
    for (int tap = 0; tap < p.group_y * p.group_x; ++tap) {
      const int y = tap / p.group_x * g.y.dilation, x = tap % p.group_x * g.x.dilation;
      tap_bytes[tap] = (y * p.patch_x + x) * p.row_bytes;
    }
  }

  // Channels change fastest, so that the blocks which share a patch run at the same time.
  __device__ Corner corner(int tile, int tile_channels) const {
    const int channel = tiles_c.divmod(tile) * tile_channels;
    const int x = tiles_x.divmod(tile) << plan.log_x;
    const int y = tiles_y.divmod(tile) << plan.log_y;
    return {tile * plan.frames, y, x, channel};
  }

  __device__ Step step(int index, Corner corner) const {
    const int channel = chunks.divmod(index) * kStepChannels;
    const int tap = index * plan.group_y * plan.group_x;
    int t = tap;
    const int x = taps_x.divmod(t), y = taps_y.divmod(t);
    return {channel, tap, input_at(g.t, 0, t), input_at(g.y, corner.y, y),
            input_at(g.x, corner.x, x)};
  }

  __device__ static int input_at(const Axis& axis, int output, int tap) {
    return output * axis.stride + tap * axis.dilation - axis.padding;
  }

  __device__ int begin_step() const { return first_step[blockIdx.x]; }
  __device__ int end_step() const { return first_step[blockIdx.x + 1]; }
};

// Exchanges the 16-byte parts of a row, so that eight consecutive rows cover all banks.
__device__ inline uint32_t swizzled(uint32_t address, int row_bytes) {
  return address ^ (address >> 3 & (row_bytes - 16));
}

// A thread's place in the ring. Shared memory has the barriers, the slots, and then the buffer in
// which a cluster's blocks exchange their sums.
class Ring {
 public:
  __device__ Ring(const void* shared, const Plan& plan) : plan_(plan) {
    const uint32_t first = __cvta_generic_to_shared(shared);
    // Without the shuffle, the compiler works this out anew from a special register in hot loops.
    start_ = __shfl_sync(kWholeWarp, ceil_div(first, kSwizzleBytes) * kSwizzleBytes, 0);
  }

  __device__ void init(int fillers, int readers) const {
    if (threadIdx.x >= plan_.slots) return;
    ptx::init_barrier(start_ + 16 * threadIdx.x, fillers);
    ptx::init_barrier(start_ + 16 * threadIdx.x + 8, readers);
    ptx::fence_proxy_async();
  }

  __device__ uint32_t slot() const { return slot_at(index_); }
  __device__ uint32_t exchange() const { return slot_at(plan_.slots); }
  __device__ uint32_t full() const { return start_ + 16 * index_; }
  __device__ uint32_t empty() const { return full() + 8; }
  __device__ void await_full() const { ptx::await(full(), parity_); }
  __device__ void await_empty() const { ptx::await(empty(), parity_ ^ 1); }

  __device__ void advance() {
    if (++index_ == plan_.slots) {
      index_ = 0;
      parity_ ^= 1;
    }
  }

  // The warp's first `lanes` arrive, when all are done with the slot.
  __device__ void release(int lanes) const {
    __syncwarp();
    if (threadIdx.x % kWarpSize < lanes) ptx::arrive(empty());
  }

 private:
  __device__ uint32_t slot_at(int index) const {
    return start_ + kSwizzleBytes + index * plan_.slot_bytes;
  }

  const Plan& plan_;
  uint32_t start_, parity_ = 0;
  int index_ = 0;
};

}  // namespace seqsweep::conv
