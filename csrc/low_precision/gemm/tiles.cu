// The table of tiles, and the choice among them.
//
// A tile's name is a row's `variant`. gemv_w4 is gemv.cuh with 4 warps. mma_m16n32b16_w8d2 is
// mma.cuh with 16 x 32 results a block, bands of 16 rows of w, 8 warps and 2 steps in flight.
// A `bytewise` tile is slow, and serves where k or an address is no multiple of 16.

#include <algorithm>

#include "low_precision/gemm/gemv.cuh"
#include "low_precision/gemm/mma.cuh"

namespace seqsweep::gemm {
namespace {

using std::to_string;

template <int Warps>
Tile gemv() {
  return {.name = "gemv_w" + to_string(Warps), .m = 1, .launch = launch_gemv<Warps>};
}

template <int M, int N, int Band, int Warps, int Depth, bool Aligned = true>
Tile mma() {
  using S = Shape<M, N, Band, Warps, Depth, Aligned>;
  const std::string size = "m" + to_string(M) + "n" + to_string(N) + "b" + to_string(Band);
  const std::string work = "w" + to_string(Warps) + "d" + to_string(Depth);
  return {.name = (Aligned ? "mma_" : "bytewise_") + size + "_" + work,
          .m = M,
          .n = N,
          .round = S::kRound,
          .shared_bytes = S::kSharedBytes,
          .needs_alignment = Aligned,
          .launch = launch_mma<S>};
}

// Every tile reads w from DRAM once, but each block reads its rows of x again, from L2. So the cost
// is the bytes that the busiest multiprocessor loads. A warp that a short k leaves idle counts too.
double cost(const Tile& tile, const Product& p, Gpu gpu) {
  if (!tile.takes(p, gpu) || tile.needs_alignment != p.aligned()) {
    return std::numeric_limits<double>::infinity();
  }
  if (tile.m == 1) return 0;
  const int64_t blocks = int64_t{ceil_div(p.m, tile.m)} * ceil_div(p.n, tile.n);
  const double waves = ceil_div(blocks, gpu.multiprocessors);
  return waves * (tile.m + tile.n) * std::max(p.k, tile.round);
}

}  // namespace

// Of tiles that cost the same, the first is chosen.
std::span<const Tile> tiles() {
  static const Tile table[] = {
      gemv<4>(),
      gemv<8>(),
      gemv<16>(),
      // A multiprocessor does best with about 64 KiB of w in flight.
      mma<8, 16, 16, 8, 4>(),
      mma<8, 32, 16, 8, 2>(),
      mma<8, 64, 32, 4, 2>(),
      mma<16, 32, 16, 8, 2>(),
      mma<16, 32, 16, 4, 3>(),
      mma<16, 16, 16, 4, 3>(),
      mma<16, 64, 32, 4, 2>(),
      mma<32, 64, 16, 8, 1>(),
      mma<32, 32, 16, 4, 2>(),
      mma<16, 16, 16, 4, 1, false>(),
  };
  return table;
}

const Tile& tile_for(const Product& p, Gpu gpu) {
  return *std::ranges::min_element(tiles(), {}, [&](const Tile& t) { return cost(t, p, gpu); });
}

}  // namespace seqsweep::gemm
