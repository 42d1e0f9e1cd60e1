// A block's threads as fibers, and the places where they wait for each other.

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <stdexcept>

#include "internal.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace emulator {
namespace {

constexpr size_t kStackBytes = 256 << 10;
constexpr int kBarriers = 16;
constexpr int kMostIdlePasses = 100000;

enum class State { kReady, kAtBarrier, kInWarp, kExited };

// swapcontext makes a system call at each switch, so it only serves to reach a new stack.
struct Fiber {
  jmp_buf start, resume;
  bool exists, started;
  State state;
  int barrier, votes;
  unsigned mask;
  const void* own;
  void* all;
  size_t bytes;
};

struct Barrier {
  int expected, arrived, votes;
};

Fiber fibers[kMostThreads];
Barrier barriers[kBarriers];
jmp_buf scheduler;
char* stacks;
int count, alive, current = -1;
bool progressed;
void (*body)(void*);
void* body_closure;
char failure[512];

void suspend() {
  if (!_setjmp(fibers[current].resume)) _longjmp(scheduler, 1);
}

void release_barrier(int id) {
  Barrier& gate = barriers[id];
  if (gate.arrived == 0 || gate.arrived < (gate.expected ? gate.expected : alive)) return;
  unsigned warps = 0;
  for (int rank = 0; rank < count; ++rank) {
    Fiber& fiber = fibers[rank];
    if (fiber.state != State::kAtBarrier || fiber.barrier != id) continue;
    fiber.state = State::kReady;
    fiber.votes = gate.votes;
    warps |= 1u << rank / kLanes;
  }
  order_warps(gate.expected ? warps : ~0u);
  gate = {};
  progressed = true;
}

void release_warp(int warp, unsigned mask) {
  Fiber* const lanes = fibers + warp * kLanes;
  unsigned present = 0;
  for (int i = 0; i < kLanes && warp * kLanes + i < count; ++i) {
    if (!(mask >> i & 1) || lanes[i].state == State::kExited) continue;
    if (lanes[i].state != State::kInWarp || lanes[i].mask != mask) return;
    present |= 1u << i;
  }
  const size_t bytes = lanes[__builtin_ctz(present)].bytes;
  char values[kLanes * kMostGatherBytes];
  memset(values, 0xff, kLanes * bytes);
  for (int i = 0; i < kLanes; ++i) {
    if (!(present >> i & 1)) continue;
    if (lanes[i].bytes != bytes) fault("a warp's lanes meet at different instructions");
    memcpy(values + i * bytes, lanes[i].own, bytes);
  }
  for (int i = 0; i < kLanes; ++i) {
    if (!(present >> i & 1)) continue;
    memcpy(lanes[i].all, values, kLanes * bytes);
    lanes[i].state = State::kReady;
    lanes[i].mask = present;
  }
  if (bytes == 0) order_warps(1u << warp);
  progressed = true;
}

void exit_thread() {
  fibers[current].state = State::kExited;
  --alive;
  progressed = true;
  release_barrier(0);
  const int warp = current / kLanes;
  for (int rank = warp * kLanes; rank < count && rank < (warp + 1) * kLanes; ++rank) {
    if (fibers[rank].state == State::kInWarp) release_warp(warp, fibers[rank].mask);
  }
}

void fiber_main() {
  _setjmp(fibers[current].start);
  body(body_closure);
  exit_thread();
  _longjmp(scheduler, 1);
}

[[gnu::noinline]] void switch_to(int rank) {
  Fiber& fiber = fibers[current = rank];
  threadIdx = {rank % blockDim.x, rank / blockDim.x % blockDim.y, rank / (blockDim.x * blockDim.y)};
  if (_setjmp(scheduler)) return;
  if (fiber.started) _longjmp(fiber.resume, 1);
  fiber.started = true;
  if (fiber.exists) _longjmp(fiber.start, 1);
  fiber.exists = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks + rank * kStackBytes, 0, kStackBytes};
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
}

}  // namespace

bool in_kernel() { return current >= 0; }

bool on_a_stack(uintptr_t address) {
  return address - reinterpret_cast<uintptr_t>(stacks) < kMostThreads * kStackBytes;
}

int thread_rank() { return current; }

void fault(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(failure, sizeof failure, format, arguments);
  va_end(arguments);
  if (!in_kernel()) throw std::runtime_error(failure);
  _longjmp(scheduler, 1);
}

int barrier(int id, int threads, int vote) {
  if (id < 0 || id >= kBarriers || threads % kLanes) fault("no barrier %d of %d", id, threads);
  Fiber& fiber = fibers[current];
  fiber.state = State::kAtBarrier;
  fiber.barrier = id;
  barriers[id] = {threads, barriers[id].arrived + 1, barriers[id].votes + vote};
  release_barrier(id);
  suspend();
  return fiber.votes;
}

void yield() { suspend(); }

unsigned gather(unsigned mask, const void* own, void* all, size_t bytes) {
  if (!(mask >> lane() & 1)) fault("the mask %#x leaves out the calling lane", mask);
  Fiber& fiber = fibers[current];
  fiber.state = State::kInWarp;
  fiber.mask = mask;
  fiber.own = own;
  fiber.all = all;
  fiber.bytes = bytes;
  release_warp(current / kLanes, mask);
  suspend();
  return fiber.mask;
}

void sync_warp(unsigned mask) {
  char nothing;
  gather(mask, &nothing, &nothing, 0);
}

void run_block(const char* name, void (*thread)(void*), void* closure) {
  if (!stacks) {
    stacks = static_cast<char*>(mmap(nullptr, kMostThreads * kStackBytes, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  }
  body = thread;
  body_closure = closure;
  alive = count = blockDim.x * blockDim.y * blockDim.z;
  for (int rank = 0; rank < count; ++rank) {
    fibers[rank].started = false;
    fibers[rank].state = State::kReady;
  }
  memset(barriers, 0, sizeof barriers);
  failure[0] = 0;
  begin_block();
  for (int idle = 0; alive > 0 && !failure[0]; idle = progressed ? 0 : idle + 1) {
    progressed = false;
    for (int i = 0; i < count && !failure[0]; ++i) {
      const int rank = emulator_settings.reverse ? count - 1 - i : i;
      if (fibers[rank].state == State::kReady) switch_to(rank);
    }
    if (idle > kMostIdlePasses) strcpy(failure, "deadlock: all threads wait");
  }
  const int last = current;
  current = -1;
  if (failure[0]) {
    char cause[sizeof failure];
    strcpy(cause, failure);
    fault("%s, block (%u, %u, %u), thread %d: %s", name, blockIdx.x, blockIdx.y, blockIdx.z, last,
          cause);
  }
}

}  // namespace emulator
