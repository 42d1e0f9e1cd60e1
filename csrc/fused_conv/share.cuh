// A block's share of the operands, and where their values lie in its tile.
//
// A signal fills the tile's low corner. The filter's centre tap lies at (0, 0), and earlier taps
// wrap round to the far end. So the result is in the low corner too, whatever the filter's size.
#pragma once

#include "common/kernel.cuh"
#include "fused_conv/ptx.cuh"
#include "fused_conv/tile.cuh"

namespace seqsweep::fused_conv {
namespace {

template <Dtype Type>
using Element =
    std::conditional_t<Type == Dtype::kFloat32, float,
                       std::conditional_t<Type == Dtype::kFloat16, __half, __nv_bfloat16>>;
using Sample = Element<kSignalDtype>;
using Weight = Element<kFilterDtype>;

constexpr int kBlockChannels = kRank == 1 ? kPadded.x : 1;
constexpr int kSectorBytes = 32;

// One group of samples, in one channel or, in 1D, in a few.
class Share {
 public:
  __host__ static unsigned count(const Problem& problem) {
    return grid_size(problem.groups() * ceil_div(problem.channels, kBlockChannels));
  }

  __device__ explicit Share(const Problem& problem) : problem_(problem) {
    __builtin_assume(threadIdx.x < kThreads);
    const unsigned across = unsigned(ceil_div(problem.channels, kBlockChannels));
    group_ = blockIdx.x / across;
    channel_ = int64_t{blockIdx.x - group_ * across} * kBlockChannels;
    channels_ =
        kBlockChannels == 1 ? 1 : int(min(problem.channels - channel_, int64_t{kBlockChannels}));
  }

  // Calls `body(offset)` for each sample, where `offset` leads to its values in a signal.
  template <typename Body, typename... Inputs>
  __device__ __forceinline__ void for_each_sample(Body body, Inputs... inputs) const {
    int64_t offset = first_offset();
    const int64_t step = problem_.channels * size().area();
#pragma unroll 1
    for (int left = int(min(problem_.group_size, problem_.batch - group_ * problem_.group_size));
         left > 0; --left, offset += step) {
      if (left > 1) (prefetch_signal(inputs + offset + step), ...);
      body(offset);
    }
  }

  __device__ void prefetch_first(const Sample* signal) const {
    prefetch_signal(signal + first_offset());
  }

  __device__ __forceinline__ void begin_signal(float2* tile, const Sample* values) const {
    values = settled(values);
    begin_forward<Signal>(tile, [&](int y, int x, bool) {
      const Place place = in_signal(y, x);
      return float(place.exists ? values[place.offset] : Sample{});
    });
  }

  __device__ __forceinline__ void finish_signal(float2* tile, Sample* values) const {
    values = settled(values);
    finish_inverse<Signal>(tile, [&](int y, int x, bool, float value) {
      const Place place = in_signal(y, x);
      if (place.exists) values[place.offset] = Sample(value);
    });
  }

  // The filter with its shortcut, scaled so that the inverse transform needs no more.
  __device__ __forceinline__ void begin_filter(float2* tile) const {
    const int64_t row = (problem_.shared_filter ? 0 : group_) * problem_.channels + channel_;
    const Weight* const taps =
        settled(static_cast<const Weight*>(problem_.filter) + row * problem_.taps.area());
    const Weight* const shortcut = static_cast<const Weight*>(problem_.shortcut);
    begin_forward<Whole>(tile, [&](int y, int x, bool first) {
      const Place place = in_filter(y, x);
      float tap = float(place.exists ? taps[place.offset] : Weight{});
      if (first) tap += float(shortcut && is_center(y, x) ? shortcut[channel_ + x] : Weight{});
      return tap * scale_at(y);
    });
  }

  __device__ __forceinline__ void finish_filter(float2* tile, const Gradients& gradients) const {
    const int64_t row = group_ * problem_.channels + channel_;
    const int64_t start = row * problem_.taps.area();
    const bool wide = kFilterDtype == Dtype::kFloat32 || gradients.wide;
    float* const wide_taps = settled(static_cast<float*>(gradients.filter) + start);
    Weight* const taps = settled(static_cast<Weight*>(gradients.filter) + start);
    finish_inverse<Whole>(tile, [&](int y, int x, bool first, float value) {
      const Place place = in_filter(y, x);
      value *= scale_at(y);
      if (place.exists && wide) wide_taps[place.offset] = value;
      if (place.exists && !wide) taps[place.offset] = Weight(value);
      if (!first || !is_center(y, x)) return;
      if (wide) static_cast<float*>(gradients.shortcut)[row + x] = value;
      if (!wide) static_cast<Weight*>(gradients.shortcut)[row + x] = Weight(value);
    });
  }

 private:
  struct Place {
    bool exists;
    unsigned offset;
  };

  // As constants, the extents leave a signal's loads and stores with no test and no arithmetic.
  __device__ Int2 size() const {
    return kExact ? Int2{Signal::kY, kRank == 1 ? 1 : Signal::kX} : problem_.size;
  }

  __device__ Place in(Int2 size, unsigned y, unsigned x) const {
    if constexpr (kRank == 1) return {int(y) < size.y && int(x) < channels_, x * size.y + y};
    return {int(y) < size.y && int(x) < size.x, y * size.x + x};
  }

  __device__ Place in_signal(int y, int x) const { return in(size(), y, x); }

  __device__ Place in_filter(int y, int x) const {
    const auto wrapped = [](unsigned at, unsigned size) { return min(at, at - size); };
    return in(problem_.taps, wrapped(y + problem_.center.y, kPadded.y),
              kRank == 1 ? x : wrapped(x + problem_.center.x, kPadded.x));
  }

  __device__ float scale_at(int y) const {
    return y + problem_.center.y < kPadded.y ? kScale : -kScale;
  }

  __device__ bool is_center(int y, int x) const { return y == 0 && x < channels_; }

  __device__ int64_t first_offset() const {
    return (group_ * problem_.group_size * problem_.channels + channel_) * size().area();
  }

  __device__ void prefetch_signal(const Sample* values) const {
    constexpr int kStep = kSectorBytes / sizeof(Sample);
#pragma unroll
    for (int first = 0; first < Signal::kY * Signal::kX; first += kThreads * kStep) {
      const int at = first + threadIdx.x * kStep;
      if (at < channels_ * size().area()) prefetch(values + at);
    }
  }

  Problem problem_;
  int64_t channel_;
  unsigned group_;
  int channels_;
};

}  // namespace
}  // namespace seqsweep::fused_conv
