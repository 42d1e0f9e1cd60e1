// Stands in for csrc/low_precision/gemm/ptx.cuh, after the PTX manual.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>

namespace seqsweep::gemm {

inline uint4 load_once(const uint8_t* source, bool exists) {
  return exists ? *reinterpret_cast<const uint4*>(source) : uint4{};
}

template <typename T>
T settled(T value) {
  return value;
}

// A copy lands as late as it may: until it is awaited, its target holds NaN.
struct Copy {
  uint4* target;
  const uint8_t* source;  // null for zeros
  unsigned group;
};

constexpr unsigned kMostCopies = 128;
struct CopyQueue {
  Copy copies[kMostCopies];
  unsigned begun, landed, groups;
};
inline CopyQueue copy_queues[1024];

[[gnu::no_sanitize("thread")]] inline void push_copy(uint4* target, const uint8_t* source) {
  CopyQueue& queue = copy_queues[threadIdx.x];
  if (queue.begun - queue.landed == kMostCopies) emulator::fault("too many copies are under way");
  queue.copies[queue.begun++ % kMostCopies] = {target, source, queue.groups};
}

// The oldest copy that is in neither the open group nor the latest `pending` closed ones.
[[gnu::no_sanitize("thread")]] inline Copy pop_copy(unsigned pending) {
  CopyQueue& queue = copy_queues[threadIdx.x];
  const Copy oldest = queue.copies[queue.landed % kMostCopies];
  if (queue.landed == queue.begun || queue.groups - oldest.group <= pending) return {};
  ++queue.landed;
  return oldest;
}

inline void begin_copy(uint4* target, const uint8_t* source, bool exists) {
  *target = {~0u, ~0u, ~0u, ~0u};
  push_copy(target, exists ? source : nullptr);
}

[[gnu::no_sanitize("thread")]] inline void close_copy_group() { ++copy_queues[threadIdx.x].groups; }

template <int Pending>
void await_copy_groups() {
  for (Copy copy = pop_copy(Pending); copy.target; copy = pop_copy(Pending)) {
    *copy.target = load_once(copy.source, copy.source != nullptr);
  }
}

// e4m3 has a bias of 7 and fp16 one of 15, so its bits in fp16's places are 2^8 too small.
[[gnu::no_sanitize("thread")]] inline uint32_t widen_one(uint32_t byte) {
  if ((byte & 0x7f) == 0x7f) return 0x7fff;
  const __half small = __ushort_as_half((byte & 0x80) << 8 | (byte & 0x7f) << 7);
  return __half_as_ushort(__float2half(256.f * __half2float(small)));
}

inline uint2 widen(uint32_t v) {
  return {widen_one(v) | widen_one(v >> 8) << 16, widen_one(v >> 16) | widen_one(v >> 24) << 16};
}

// Lane 4g + t holds columns 2t and 2t + 1 of A in a0 (row g) and a1 (row g + 8), and those 8
// further on in a2 and a3. It holds rows 2t and 2t + 1 of B's column g in b0, and those 8 further
// on in b1.
[[gnu::no_sanitize("thread"), gnu::noinline]] inline void multiply_add(float4& sum, uint2 upper,
                                                                       uint2 lower, uint2 column) {
  struct Operands {
    float a[4][2], b[2][2];
  } own;
  const uint32_t registers[] = {upper.x, lower.x, upper.y, lower.y, column.x, column.y};
  for (int r = 0; r < 6; ++r) {
    for (int i = 0; i < 2; ++i) {
      (r < 4 ? own.a[r] : own.b[r - 4])[i] = __half2float(__ushort_as_half(registers[r] >> 16 * i));
    }
  }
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

}  // namespace seqsweep::gemm
