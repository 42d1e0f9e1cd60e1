// Lays each candidate out in shared memory, and ranks those that fit by a model of their time.

#include "low_precision/conv/plan.h"

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <limits>

namespace seqsweep::conv {
namespace {

constexpr int kLongestPatch = 256;  // TMA's limit on a box's side
constexpr int kMostFrames = 16;     // one thread asks for their copies, one after another

// The model's constants, in an SM's cycles. They are fitted to an H200's times at the experiments'
// shapes, and only serve to rank plans. There the first plan is within 8% of the fastest.
constexpr double kSharedBytesPerCycle = 128;
constexpr double kL2BytesPerCycle = 3000;  // for all SMs together
constexpr double kSmBytesPerCycle = 25;
constexpr double kLoadLatency = 620;
constexpr double kBlockStart = 6;
constexpr double kStepIssue = 130;
constexpr double kCopyIssue = 220;
constexpr double kSlotLatency = 360;
constexpr double kUnpackRow = 4;
constexpr double kChainLatency = 80;
constexpr double kStoreLatency = 870;
constexpr double kExchangeLatency = 570;
constexpr double kExchangeBytesPerCycle = 26;

int64_t blocks_of(int64_t count, int64_t size) { return (count + size - 1) / size; }

int slots_per_step(const Geometry& g) { return g.format == Format::kNvfp4 ? 2 : 1; }

int64_t patch_side(const Axis& axis, int log_box, int taps) {
  return int64_t{axis.stride} * ((1 << log_box) - 1) + int64_t{axis.dilation} * (taps - 1) + 1;
}

int exchange_bytes(const Plan& p) {
  const Tile tile = kTiles[p.tile];
  const int warps = int(blocks_of(4 * tile.warpgroups, p.splits)) * p.splits;
  return p.splits == 1 ? 0 : warps * 16 * tile.channels * int(sizeof(float));
}

// Fills in all that follows from the plan's choices, and says whether it can run.
bool lay_out(Plan& p, const Geometry& g, const Gpu& gpu) {
  const Tile tile = kTiles[p.tile];
  const int64_t patch_y = patch_side(g.y, p.log_y, p.group_y);
  const int64_t patch_x = patch_side(g.x, p.log_x, p.group_x);
  if (patch_y > kLongestPatch || patch_x > kLongestPatch) return false;
  const bool is_short = g.format == Format::kFp8 && g.in_channels <= kShortRowBytes;
  p.row_bytes = is_short ? kShortRowBytes : kRowBytes;
  p.patch_y = int(patch_y);
  p.patch_x = int(patch_x);
  p.frame_rows = int(blocks_of(patch_y * patch_x, 8)) * 8;
  p.weight_rows = p.group_y * p.group_x * tile.channels;
  const int patch_rows = p.frames * p.frame_rows;
  if (g.format == Format::kNvfp4 &&
      (p.weight_rows > kMostPackedWeightRows || patch_rows > kMostPackedPatchRows)) {
    return false;
  }

  p.tiles_y = int(blocks_of(g.y.output, 1 << p.log_y));
  p.tiles_x = int(blocks_of(g.x.output, 1 << p.log_x));
  p.tiles_c = int(blocks_of(g.out_channels, tile.channels));
  p.tiles = int(blocks_of(g.batch * g.t.output, p.frames)) * p.tiles_y * p.tiles_x * p.tiles_c;
  p.chunks = int(blocks_of(g.in_channels, kStepChannels));
  p.steps = g.t.taps * (g.y.taps / p.group_y) * (g.x.taps / p.group_x) * p.chunks;
  p.clusters = std::min(p.tiles, gpu.clusters[p.splits]);
  // The exchange buffer is written once, so a cluster has one tile.
  if (p.splits > 1 && (p.splits > p.steps || p.tiles > p.clusters)) return false;

  // One period aligns the whole, and another holds the barriers.
  const int fixed = 2 * kSwizzleBytes + exchange_bytes(p);
  const int64_t fills =
      blocks_of(p.tiles, p.clusters) * blocks_of(p.steps, p.splits) * slots_per_step(g);
  p.slot_bytes = (p.weight_rows + patch_rows) * p.row_bytes;
  p.slots = int(std::min<int64_t>({fills, kMostSlots, (gpu.shared_bytes - fixed) / p.slot_bytes}));
  p.shared_bytes = fixed + p.slots * p.slot_bytes;
  return p.slots >= std::min<int64_t>(fills, 2);
}

double multiply_cycles(const Plan& p, const Geometry& g) {
  const Tile tile = kTiles[p.tile];
  const int taps = p.group_y * p.group_x;
  const int products = taps * (g.in_channels <= kStepChannels / 2 ? 1 : 2);
  const double tensor = tile.channels / 2.0;
  const int conflicts = g.x.stride % 2 == 0 || p.log_x < 3 ? 2 : 1;
  const double reads = (64 * conflicts + tile.channels) * 32 / kSharedBytesPerCycle;
  const double all_warpgroups =
      products * tile.warpgroups * std::max(tensor, reads) + p.slot_bytes / kSharedBytesPerCycle;
  const int chains = taps / chain_taps(g.format) + taps % chain_taps(g.format);
  const double one_warpgroup = kSlotLatency + chains * kChainLatency + products * tensor;
  return std::max(all_warpgroups, one_warpgroup);
}

double fill_cycles(const Plan& p, const Geometry& g) {
  const double rate = std::min(kSmBytesPerCycle, kL2BytesPerCycle / (p.clusters * p.splits));
  if (g.format == Format::kFp8)
    return std::max(p.slot_bytes / rate, kStepIssue + p.frames * kCopyIssue);
  // A row costs two 32-byte sectors in each step, which fills two slots.
  const int rows = p.slot_bytes / kRowBytes;
  return std::max(rows * kUnpackRow, rows * 32 / rate) + kLoadLatency / 2;
}

double estimate(const Plan& p, const Geometry& g) {
  const Tile tile = kTiles[p.tile];
  const double multiply = multiply_cycles(p, g), fill = fill_cycles(p, g);
  const double slot = std::max({multiply, fill, (kLoadLatency + fill + multiply) / p.slots});
  const double tiles = blocks_of(p.tiles, p.clusters);
  const double slots = tiles * blocks_of(p.steps, p.splits) * slots_per_step(g);
  const double store = kStoreLatency + 2.0 * tile.warpgroups * tile.channels;
  const double exchange =
      p.splits == 1 ? 0 : kExchangeLatency + exchange_bytes(p) / kExchangeBytesPerCycle;
  const double start = p.clusters * p.splits * kBlockStart + kLoadLatency;
  return start + fill + multiply + (slots - 1) * slot + tiles * store + exchange;
}

// Puts the plan with the best box in its rank, if any box can run.
void add_best_box(std::vector<Plan>& plans, Plan p, const Geometry& g, const Gpu& gpu) {
  const int positions = 64 * kTiles[p.tile].warpgroups;
  const auto worth_trying = [](int log_box, const Axis& axis) {
    return log_box == 0 || 1 << (log_box - 1) < axis.output;
  };
  Plan best = {.cycles = std::numeric_limits<double>::infinity()};
  for (p.log_y = 0; 1 << p.log_y <= positions && worth_trying(p.log_y, g.y); ++p.log_y) {
    for (p.log_x = 0; 1 << (p.log_y + p.log_x) <= positions && worth_trying(p.log_x, g.x);
         ++p.log_x) {
      p.frames = std::min({positions >> (p.log_y + p.log_x), g.batch * g.t.output, kMostFrames});
      while (p.frames > 0 && !lay_out(p, g, gpu)) p.frames /= 2;
      if (p.frames == 0) continue;
      p.cycles = estimate(p, g);
      if (p.cycles < best.cycles) best = p;
    }
  }
  const auto is_slower = [&](const Plan& other) { return other.cycles > best.cycles; };
  if (best.frames > 0) plans.insert(std::find_if(plans.begin(), plans.end(), is_slower), best);
}

}  // namespace

std::vector<Plan> plans_for(const Geometry& g, const Gpu& gpu) {
  // The taps of a group are neighbours in the weights: a plane of them, a row, or one.
  const int groups[][2] = {{g.y.taps, g.x.taps}, {1, g.x.taps}, {1, 1}};
  std::vector<Plan> plans;
  for (int tile = 0; tile < int(std::size(kTiles)); ++tile) {
    if (kTiles[tile].format != g.format) continue;
    int larger = 0;
    for (const auto [group_y, group_x] : groups) {
      if (group_y * group_x > kMostGroupTaps || group_y * group_x == larger) continue;
      larger = group_y * group_x;
      for (int splits = 1; splits <= kMostSplits; ++splits) {
        add_best_box(plans,
                     {.tile = tile, .group_y = group_y, .group_x = group_x, .splits = splits}, g,
                     gpu);
      }
    }
  }
  return plans;
}

std::string name_of(const Plan& p) {
  const Tile tile = kTiles[p.tile];
  char name[64];
  snprintf(name, sizeof name, "%dx%d_box%dx%dx%d_taps%dx%d_split%d", 64 * tile.warpgroups,
           tile.channels, p.frames, 1 << p.log_y, 1 << p.log_x, p.group_y, p.group_x, p.splits);
  return name;
}

}  // namespace seqsweep::conv
