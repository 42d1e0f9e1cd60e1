// Stands in for csrc/common/async_copy.cuh, after the PTX manual.
#pragma once

#include <cuda_runtime.h>

namespace seqsweep {

// A copy lands as late as it may: until it is awaited, its target holds NaN.
struct Copy {
  uint4* target;
  const void* source;  // null for zeros
  unsigned group;
};

constexpr unsigned kMostCopies = 128;
struct CopyQueue {
  Copy copies[kMostCopies];
  unsigned begun, landed, groups;
};
inline CopyQueue copy_queues[1024];

[[gnu::no_sanitize("thread")]] inline void push_copy(uint4* target, const void* source) {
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

inline void begin_copy(void* target, const void* source, bool exists) {
  *static_cast<uint4*>(target) = {~0u, ~0u, ~0u, ~0u};
  push_copy(static_cast<uint4*>(target), exists ? source : nullptr);
}

[[gnu::no_sanitize("thread")]] inline void close_copy_group() { ++copy_queues[threadIdx.x].groups; }

template <int Pending>
void await_copy_groups() {
  for (Copy copy = pop_copy(Pending); copy.target; copy = pop_copy(Pending)) {
    *copy.target = copy.source ? *static_cast<const uint4*>(copy.source) : uint4{};
  }
}

}  // namespace seqsweep
