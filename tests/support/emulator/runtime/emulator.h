// What the emulator's runtime offers to kernels and to stand-ins for inline PTX.
//
// Blocks run one after another. A block's threads are fibers, and each runs until it must wait.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace emulator {

constexpr int kLanes = 32;
constexpr int kMostThreads = 1024;
constexpr size_t kMostGatherBytes = 256;

// Set from Python, which mirrors this layout.
struct Settings {
  int active, reverse, check_races, major, minor, multiprocessors, shared_bytes;
};
extern "C" Settings emulator_settings;

struct Shape {
  Shape(dim3 grid, dim3 block, size_t shared_bytes = 0, cudaStream_t = nullptr)
      : grid(grid), block(block), shared_bytes(shared_bytes) {}
  dim3 grid, block;
  size_t shared_bytes;
};

// Runs `thread(closure)` for the whole grid. `kernel` is null where a call deduces it.
void run(const char* name, const void* kernel, Shape shape, void (*thread)(void*), void* closure);

// Ends the launch, and the op raises a RuntimeError with this message.
[[noreturn]] void fault(const char* format, ...) __attribute__((format(printf, 1, 2)));

int thread_rank();
inline int lane() { return thread_rank() % kLanes; }

// bar.sync: waits for `threads`, or for all that have not exited. Returns the sum of their votes.
int barrier(int id, int threads = 0, int vote = 0);
// Lets the block's other threads run, for a loop that polls.
void yield();
// Waits for the lanes of `mask`, and returns those that came. `all` gets each one's `own`.
unsigned gather(unsigned mask, const void* own, void* all, size_t bytes);
void sync_warp(unsigned mask);

void* static_shared(const void* key, size_t bytes);
void* dynamic_shared();
// The 32-bit addresses that PTX uses for shared memory.
uint32_t shared_offset(const void* pointer);
void* shared_pointer(uint32_t offset);

enum class Access { kRead, kWrite, kAtomic };
void check_access(const void* pointer, size_t bytes, Access access);

}  // namespace emulator

#pragma GCC visibility pop
