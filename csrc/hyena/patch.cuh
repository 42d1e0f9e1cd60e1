// The short conv of cuBLAS's projections, which have a row for each channel.
//
// Work:   a thread takes a patch: runs of 8 tokens along x, in up to four neighbouring rows of y.
//         All arithmetic is in fp32.
#pragma once

#include "hyena/run.cuh"

namespace seqsweep::hyena::wide {

// More rows share more loads, which is what limits 3D. Single values have no registers for that.
constexpr int kPatchRows = kAlignment > 1 ? 1 << (kRank - 1) : 1;

struct Place {
  int sample;
  Int3 at;
  int remaining;  // tokens up to the end of the row, and none past the last patch
};

template <int Rows>
inline unsigned patches_in(Planes planes) {
  const Int3 size = planes.size;
  return grid_size(int64_t{planes.batch} * size.z * ceil_div(size.y, Rows) *
                   ceil_div(size.x, kRun));
}

template <int Rows>
__device__ inline Place place_of(unsigned patch, Planes planes) {
  const auto digit = [&](unsigned count) {
    const int found = patch % count;
    patch /= count;
    return found;
  };
  const int x = digit(ceil_div(planes.size.x, kRun)) * kRun;
  const int y = kRank >= 2 ? digit(ceil_div(planes.size.y, Rows)) * Rows : 0;
  const int z = kRank >= 3 ? digit(planes.size.z) : 0;
  return {int(patch), {z, y, x}, patch < planes.batch ? planes.size.x - x : 0};
}

// How many tokens a row of a patch has.
__device__ inline int remaining_in(int row, Place place, Int3 size) {
  return row == 0 || place.at.y + row < size.y ? place.remaining : 0;
}

// A run with the two more tokens that a short conv reads, of which `Before` come before it. It is
// zeros until it is loaded.
template <int Before>
class Window {
 public:
  __device__ __forceinline__ void load(const TokenValue* from, Place place, bool exists) {
    run_.load(from, !exists ? 0 : kAligned ? kRun : place.remaining);
#pragma unroll
    for (int end = 0; end < 2; ++end) {
      if (exists && (end < Before ? place.at.x > 0 : place.remaining > offset_of(end))) {
        ends_[end].load(from + offset_of(end));
      }
    }
  }

  __device__ __forceinline__ void get(float (&values)[kRun + 2]) const {
    run_.get(values + Before);
#pragma unroll
    for (int end = 0; end < 2; ++end) values[Before + offset_of(end)] = ends_[end].value();
  }

 private:
  __device__ static constexpr int offset_of(int end) {
    return end - Before + (end < Before ? 0 : kRun);
  }

  Run<TokenValue, kRun> run_;
  Loaded<TokenValue> ends_[2] = {};
};

using Patch = float[kPatchRows][kRun];

// Adds the short conv of these rows of qkv to `sums`, for a place that has tokens.
template <int Count>
__device__ __forceinline__ void convolve(Patch (&sums)[Count], const int (&rows)[Count],
                                         WideInput input, Int3 size, Place place) {
  constexpr int kRead = kPatchRows + kTapsY - 1;
  const int first_dz = kRank == 3 && place.at.z == 0;
  const int end_dz = kTapsZ - (kRank == 3 && place.at.z == size.z - 1);
  const Int3 corner = place.at + Int3{first_dz - kTapsZ / 2, -(kTapsY / 2), 0};
  const TokenValue* tokens = static_cast<const TokenValue*>(input.qkv) +
                             place.sample * size.volume() + size.offset_of(corner);
#pragma unroll 1
  for (int dz = first_dz; dz < end_dz; ++dz, tokens += size.offset_of({1, 0, 0})) {
    Window<kTapsBefore> windows[Count][kRead];
#pragma unroll
    for (int i = 0; i < Count * kRead; ++i) {
      const int n = i / kRead, row = i % kRead;
      windows[n][row].load(tokens + rows[n] * input.pitch + int64_t{row} * size.x, place,
                           row == kTapsY / 2 || unsigned(corner.y + row) < size.y);
    }
#pragma unroll
    for (int i = 0; i < Count * kRead; ++i) {
      const int n = i / kRead, row = i % kRead;
      const float* const weights = input.short_conv + rows[n] * kTaps + dz * 3 * kTapsY;
      float values[kRun + 2];
      windows[n][row].get(values);
#pragma unroll
      for (int tap = 0; tap < 3 * kTapsY; ++tap) {
        const int own = row - tap / 3;
        if (own < 0 || own >= kPatchRows) continue;
#pragma unroll
        for (int j = 0; j < kRun; ++j)
          sums[n][own][j] += __ldg(weights + tap) * values[j + tap % 3];
      }
    }
  }
}

}  // namespace seqsweep::hyena::wide
