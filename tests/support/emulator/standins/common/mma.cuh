// Stands in for csrc/common/mma.cuh, after the PTX manual.
#pragma once

#include "common/words.cuh"

namespace seqsweep {

template <typename T>
[[gnu::no_sanitize("thread"), gnu::noinline]] void multiply_add(float4& sum, uint4 a, uint2 b) {
  struct Operands {
    float a[4][2], b[2][2];
  } own;
  const uint32_t words[] = {a.x, a.y, a.z, a.w, b.x, b.y};
  for (int r = 0; r < 6; ++r) from_word<T>(r < 4 ? own.a[r] : own.b[r - 4], words[r]);
  const auto lanes = emulator::warp_gather(own);
  const int g = emulator::lane() / 4, t = emulator::lane() % 4;
  float* const sums[] = {&sum.x, &sum.y, &sum.z, &sum.w};
  for (int c = 0; c < 4; ++c) {
    for (int k = 0; k < 16; ++k) {
      *sums[c] += lanes.values[4 * g + k % 8 / 2].a[k / 8 * 2 + c / 2][k % 2] *
                  lanes.values[4 * (2 * t + c % 2) + k % 8 / 2].b[k / 8][k % 2];
    }
  }
}

inline uint32_t transposed(uint32_t word) {
  const auto lanes = emulator::warp_gather(word);
  const int g = emulator::lane() / 4, t = emulator::lane() % 4;
  const auto at_row = [&](int row) { return lanes[4 * row + g / 2] >> 16 * (g % 2) & 0xffff; };
  return at_row(2 * t) | at_row(2 * t + 1) << 16;
}

inline uint4 load_rows(const void* row) {
  const auto lanes = emulator::warp_gather(*static_cast<const Pack<uint32_t, 4>*>(row));
  const auto word = [&](int m) {
    return lanes[8 * m + emulator::lane() / 4].values[emulator::lane() % 4];
  };
  return {word(0), word(1), word(2), word(3)};
}

}  // namespace seqsweep
