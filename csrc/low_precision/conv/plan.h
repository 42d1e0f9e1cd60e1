// The ways to divide a convolution among a GPU's blocks. conv.cu explains the terms.
#pragma once

#include <cuda_runtime_api.h>

#include <string>
#include <vector>

#include "low_precision/conv/geometry.h"

namespace seqsweep::conv {

struct Tile {
  Format format;
  int warpgroups;  // each has 64 output positions
  int channels;    // 32 or 64
};

// Each is one instance of the kernel.
constexpr Tile kTiles[] = {
    {Format::kFp8, 4, 64},   {Format::kFp8, 2, 64},   {Format::kFp8, 2, 32},
    {Format::kFp8, 1, 32},   {Format::kNvfp4, 4, 64}, {Format::kNvfp4, 4, 32},
    {Format::kNvfp4, 1, 32},
};

constexpr int kStepChannels = 64;
constexpr int kRowBytes = 64;       // of one position or one filter tap in shared memory
constexpr int kSwizzleBytes = 512;  // the period of their layout
// The rows of up to 32 fp8 channels. TMA is slow to fill half of a row with zeros.
constexpr int kShortRowBytes = 32;
constexpr int kMostGroupTaps = 25;
constexpr int kMostSlots = 8;
constexpr int kMostSplits = 8;  // the largest cluster that every GPU takes
// NVFP4's producers hold a whole step in registers.
constexpr int kMostPackedWeightRows = 640;
constexpr int kMostPackedPatchRows = 512;

// The taps whose products a warpgroup starts before it waits. Their inputs take 8 registers each.
__host__ __device__ constexpr int chain_taps(Format format) {
  return format == Format::kFp8 ? 3 : 2;
}

struct Gpu {
  int shared_bytes;               // the most that a block may have
  int clusters[kMostSplits + 1];  // of each size, how many run at once with a block to an SM
};

struct Plan {
  int tile;                  // in kTiles
  int frames, log_y, log_x;  // the box
  int group_y, group_x;      // the taps of a step
  int splits;
  // The rest follows from those.
  int row_bytes, patch_y, patch_x, frame_rows, weight_rows;
  int tiles_y, tiles_x, tiles_c, tiles;
  int chunks, steps;  // a chunk is the kStepChannels input channels of a step
  int slots, slot_bytes, shared_bytes;
  int clusters;
  double cycles;  // an estimate
};

// For each tile, group of taps and split that can run, the plan with the best box. The fastest by
// estimate comes first. There is always one.
std::vector<Plan> plans_for(const Geometry& geometry, const Gpu& gpu);

// As in "256x64_box1x16x16_taps3x3_split1": a tile of 256 positions by 64 filters, on one frame
// of 16 x 16, with 3 x 3 taps in a step, and one block for the whole sum.
std::string name_of(const Plan& plan);

}  // namespace seqsweep::conv
