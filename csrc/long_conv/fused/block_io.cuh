// Moves a block's part of the operands between global memory and its tile. A load includes the
// transform's first stage, and a store the inverse's remaining stages.
//
// Layout: a signal fills the tile's low corner. The filter's centre tap lies at (0, 0), and earlier
//         taps wrap round to the far end. So the result is in the low corner too, whatever the
//         filter's size.
#pragma once

#include "common/kernel.cuh"
#include "common/prefetch.cuh"
#include "long_conv/fused/ptx.cuh"
#include "long_conv/fused/tile.cuh"

namespace seqsweep::fused {
namespace {

using Sample = Element<kSignalDtype>;
using Weight = Element<kFilterDtype>;

constexpr int kBlockChannels = kRank == 1 ? kPadded.x : 1;
constexpr int kSectorBytes = 32;

// One group of samples, in one channel or, in 1D, in a few.
class BlockIo {
 public:
  __host__ static unsigned count(const Problem& problem) {
    return grid_size(problem.groups() * ceil_div(problem.channels, kBlockChannels));
  }

  __device__ explicit BlockIo(const Problem& problem) : problem_(problem) {
    __builtin_assume(threadIdx.x < kThreads);
    const unsigned across = unsigned(ceil_div(problem.channels, kBlockChannels));
    group_ = blockIdx.x / across;
    channel_ = int64_t{blockIdx.x - group_ * across} * kBlockChannels;
    channels_ =
        kBlockChannels == 1 ? 1 : int(min(problem.channels - channel_, int64_t{kBlockChannels}));
  }

  // Calls `body(offset, next)` for each sample, where `offset` leads to its values in a signal, and
  // `next` to those of the one after it, or again to the last one's.
  template <typename Body, typename... Inputs>
  __device__ __forceinline__ void for_each_sample(Body body, Inputs... inputs) const {
    int64_t offset = first_offset();
    const int64_t step = problem_.channels * size().area();
#pragma unroll 1
    for (int left = int(min(problem_.group_size, problem_.batch - group_ * problem_.group_size));
         left > 0; --left, offset += step) {
      if (left > 1) (prefetch_signal(inputs + offset + step), ...);
      body(offset, left > 1 ? offset + step : offset);
    }
  }

  __device__ int64_t first_offset() const {
    return (group_ * problem_.group_size * problem_.channels + channel_) * size().area();
  }

  __device__ void prefetch_first(const Sample* signal) const {
    prefetch_signal(signal + first_offset());
  }

  __device__ __forceinline__ void begin_signal(float2* tile, const Sample* values) const {
    values = opaque(values);
    const Int2 extents = opaque_size();
    begin_forward<Signal>(tile, [&](Spot at) {
      const Place place = in(extents, at);
      return float(place.exists ? values[place.offset] : Sample{});
    });
  }

  // The same in two steps, for a tile whose first stage has one butterfly for each thread.
  using First = fft::Butterfly<AlongY<Signal>::Plan, 0>;
  using Loads = Sample[ceil_div(Signal::kY, First::kStride)];

  __device__ __forceinline__ void load_signal(Loads& loads, const Sample* values) const {
    values = opaque(values);
    const Int2 extents = opaque_size();
#pragma unroll
    for (int j = 0; j < int(sizeof(Loads) / sizeof(Sample)); ++j) {
      const Place place = in(extents, {int(threadIdx.x), j * First::kStride, 0});
      loads[j] = place.exists ? values[place.offset] : Sample{};
    }
  }

  __device__ __forceinline__ static void begin_loaded(float2* tile, const Loads& loads) {
    begin_forward<Signal>(tile, [&](Spot at) { return float(loads[at.down / First::kStride]); });
  }

  template <bool KeepsTwiddles = false>
  __device__ __forceinline__ void finish_signal(float2* tile, Sample* values) const {
    values = opaque(values);
    const Int2 extents = opaque_size();
    finish_inverse<Signal, KeepsTwiddles>(tile, [&](Spot at, float value) {
      const Place place = in(extents, at);
      if (place.exists) values[place.offset] = Sample(value);
    });
  }

  // The filter with its shortcut, scaled so that the inverse transform needs no more.
  __device__ __forceinline__ void begin_filter(float2* tile) const {
    const int64_t row = (problem_.shared_filter ? 0 : group_) * problem_.channels + channel_;
    const Weight* const taps =
        opaque(static_cast<const Weight*>(problem_.filter) + row * problem_.taps.area());
    const Weight* const shortcut = static_cast<const Weight*>(problem_.shortcut);
    const Int2 center = opaque_center();
    begin_forward<Whole>(tile, [&](Spot at) {
      const Place place = in_filter(center, at);
      float tap = float(place.exists ? taps[place.offset] : Weight{});
      if (at.down == 0) {
        tap += float(shortcut && is_center(at) ? shortcut[channel_ + at.x] : Weight{});
      }
      return tap * scale_at(center, at);
    });
  }

  __device__ __forceinline__ void finish_filter(float2* tile, const Gradients& gradients) const {
    const int64_t row = group_ * problem_.channels + channel_;
    const int64_t start = row * problem_.taps.area();
    const bool wide = kFilterDtype == Dtype::kFloat32 || gradients.wide;
    float* const wide_taps = opaque(static_cast<float*>(gradients.filter) + start);
    Weight* const taps = opaque(static_cast<Weight*>(gradients.filter) + start);
    const Int2 center = opaque_center();
    finish_inverse<Whole>(tile, [&](Spot at, float value) {
      const Place place = in_filter(center, at);
      value *= scale_at(center, at);
      if (place.exists && wide) wide_taps[place.offset] = value;
      if (place.exists && !wide) taps[place.offset] = Weight(value);
      if (!is_center(at)) return;
      if (wide) static_cast<float*>(gradients.shortcut)[row + at.x] = value;
      if (!wide) static_cast<Weight*>(gradients.shortcut)[row + at.x] = Weight(value);
    });
  }

 private:
  struct Place {
    bool exists;
    int offset;
  };

  // As constants, the extents leave a signal's loads and stores with no test and no arithmetic.
  __device__ Int2 size() const {
    return kExact ? Int2{Signal::kY, kRank == 1 ? 1 : Signal::kX} : problem_.size;
  }

  __device__ Int2 opaque_size() const {
    return kExact ? size() : Int2{opaque(size().y), opaque(size().x)};
  }

  __device__ Int2 opaque_center() const {
    return {opaque(problem_.center.y), opaque(problem_.center.x)};
  }

  __device__ Place in(Int2 size, Spot at) const {
    const bool in_column = at.top + at.down < size.y;
    if constexpr (kRank == 1) {
      return {in_column && at.x < channels_, at.x * size.y + at.top + at.down};
    }
    return {in_column && at.x < size.x, at.top * size.x + at.x + at.down * size.x};
  }

  __device__ Place in_filter(Int2 center, Spot at) const {
    const auto wrapped = [](unsigned tap, unsigned size) { return int(min(tap, tap - size)); };
    return in(problem_.taps, {wrapped(at.top + center.y + at.down, kPadded.y), 0,
                              kRank == 1 ? at.x : wrapped(at.x + center.x, kPadded.x)});
  }

  // Taps that wrap round along y change their sign.
  __device__ static float scale_at(Int2 center, Spot at) {
    return at.top + center.y + at.down < kPadded.y ? kScale : -kScale;
  }

  __device__ bool is_center(Spot at) const {
    return at.down == 0 && at.top == 0 && at.x < channels_;
  }

  __device__ void prefetch_signal(const Sample* values) const {
    constexpr int kStep = kSectorBytes / sizeof(Sample);
#pragma unroll
    for (int first = 0; first < Signal::kY * Signal::kX; first += kThreads * kStep) {
      const int at = first + threadIdx.x * kStep;
      if (at < channels_ * size().area()) prefetch_into_l2(values + at);
    }
  }

  Problem problem_;
  int64_t channel_;
  unsigned group_;
  int channels_;
};

}  // namespace
}  // namespace seqsweep::fused
