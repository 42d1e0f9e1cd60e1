// How the kernels see the data: tiles, the parts of qkv, and the taps of the short conv.
#pragma once

#include "common/kernel.cuh"
#include "hyena/launch.h"

namespace seqsweep::hyena {

struct Place {
  int64_t sample;
  Int3 corner;
};

// Numbers the tiles that cover a batch of volumes, with x running fastest.
class Tiling {
 public:
  __host__ Tiling(Int3 volume, Int3 tile)
      : tile_(tile),
        counts_{ceil_div(volume.z, tile.z), ceil_div(volume.y, tile.y),
                ceil_div(volume.x, tile.x)} {}

  __host__ unsigned count(int64_t batch) const { return grid_size(batch * counts_.volume()); }

  __device__ Place locate(unsigned index) const {
    const int x = index % counts_.x;
    index /= counts_.x;
    const int y = index % counts_.y;
    index /= counts_.y;
    const int z = index % counts_.z;
    return {index / counts_.z, {z * tile_.z, y * tile_.y, x * tile_.x}};
  }

 private:
  Int3 tile_;
  Int3 counts_;
};

__device__ inline Int3 operator+(Int3 a, Int3 b) { return {a.z + b.z, a.y + b.y, a.x + b.x}; }

enum Part { kQuery, kKey, kValue };

// The short conv has three taps along each axis that the data has.
template <int Rank>
struct Stencil {
  static constexpr int kZ = Rank >= 3 ? 3 : 1;
  static constexpr int kY = Rank >= 2 ? 3 : 1;
  static constexpr int kX = 3;
  static constexpr int kTaps = kZ * kY * kX;
};

}  // namespace seqsweep::hyena
