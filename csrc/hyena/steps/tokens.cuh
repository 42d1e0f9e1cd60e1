// A gate's thread's tokens: their values in one channel, in device memory and in shared memory.
//
// Layout: tokens count through the batch, so the axes of the data play no part. `lanes` threads
//         side by side take kTogether neighbours each.
#pragma once

#include "hyena/run.cuh"
#include "hyena/steps/formulas.cuh"
#include "hyena/steps/launch.h"

namespace seqsweep::hyena {

using Floats = Pack<float, kTogether>;
template <typename T>
using Group = std::conditional_t<kTogether == 1, T, Words<T, kTogether>>;

template <typename T>
__device__ __forceinline__ Floats widened(Group<T> group) {
  Floats floats;
  if constexpr (std::is_same_v<Group<T>, T>) {
    floats.values[0] = float(group);
  } else {
    widen<T, kTogether>(floats.values, group);
  }
  return floats;
}

// A channel's values as they were loaded. Taking them apart waits for them.
struct Loads {
  Group<TokenValue> a, b;
  Group<PlaneValue> plane;

  __device__ __forceinline__ Slot operator[](int i) const {
    return {widened<TokenValue>(a).values[i], widened<TokenValue>(b).values[i],
            widened<PlaneValue>(plane).values[i]};
  }
};

// The same in shared memory, without the operand that a formula does not read.
template <int Which>
struct Held {
  Loads all;

  __device__ static Held of(const Loads& loads) { return {loads}; }
  __device__ Loads get() const { return all; }
};

template <>
struct Held<kA | kB> {
  Group<TokenValue> a, b;

  __device__ static Held of(const Loads& loads) { return {loads.a, loads.b}; }
  __device__ Loads get() const { return {a, b, {}}; }
};

template <>
struct Held<kB | kPlane> {
  Group<TokenValue> b;
  Group<PlaneValue> plane;

  __device__ static Held of(const Loads& loads) { return {loads.b, loads.plane}; }
  __device__ Loads get() const { return {{}, b, plane}; }
};

// `lanes` is a power of two.
__device__ inline int lane_of(const GateOperands& o) { return threadIdx.x & (o.lanes - 1); }

// Past the last token or channel, it loads zeros and stores nothing.
class Tokens {
 public:
  __device__ explicit Tokens(const GateOperands& o) : o_(o), volume_(o.planes.size.volume()) {
    in_rows_ = (int64_t{blockIdx.x} * o.lanes + lane_of(o)) * kTogether;
    channels_ = in_rows_ < o.planes.batch * volume_ ? o.planes.channels : 0;
    in_planes_ = in_rows_ + in_rows_ / volume_ * (o.planes.channels - 1) * volume_;
  }

  template <int Which>
  __device__ __forceinline__ Loads load(int channel) const {
    Loads loads = {};
    if (channel >= channels_) return loads;
    if (Which & kA) loads.a = at<TokenValue>(o_.a, row(channel));
    if (Which & kB) loads.b = at<TokenValue>(o_.b, row(channel));
    if (Which & kPlane) loads.plane = at<PlaneValue>(o_.planes.data, in_planes(channel));
    return loads;
  }

  template <int Which>
  __device__ __forceinline__ void store(const Slot (&slots)[kTogether], int channel) const {
    if (channel >= channels_) return;
    if (Which & kA) write<TokenValue>(o_.a, row(channel), slots, &Slot::a);
    if (Which & kB) write<TokenValue>(o_.b, row(channel), slots, &Slot::b);
    if (Which & kPlane) write<PlaneValue>(o_.planes_out, in_planes(channel), slots, &Slot::plane);
  }

 private:
  __device__ int64_t row(int channel) const { return in_rows_ + channel * o_.pitch; }
  __device__ int64_t in_planes(int channel) const { return in_planes_ + channel * volume_; }

  template <typename T>
  __device__ __forceinline__ static Group<T>& at(void* data, int64_t offset) {
    return *reinterpret_cast<Group<T>*>(static_cast<T*>(data) + offset);
  }

  template <typename T>
  __device__ __forceinline__ static void write(void* data, int64_t offset,
                                               const Slot (&slots)[kTogether], float Slot::* slot) {
    Floats floats;
#pragma unroll
    for (int i = 0; i < kTogether; ++i) floats.values[i] = slots[i].*slot;
    const Group<T> group = packed<T>(floats.values);
    if constexpr (sizeof group == 8 || sizeof group == 16) {
      // The compiler would split a plain assignment into a store for each word.
      using Bits = std::conditional_t<sizeof group == 8, uint2, uint4>;
      __stcg(reinterpret_cast<Bits*>(&at<T>(data, offset)), same_bits<Bits>(group));
    } else {
      at<T>(data, offset) = group;
    }
  }

  const GateOperands& o_;
  int64_t volume_, in_rows_, in_planes_;
  int channels_;
};

}  // namespace seqsweep::hyena
