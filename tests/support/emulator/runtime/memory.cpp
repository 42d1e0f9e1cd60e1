// Shared memory, and the check of each access that a kernel makes.
//
// Kernels are compiled with -fsanitize=thread,alignment, which calls a function before each load
// and store. This file has those functions in place of the sanitizers' own libraries.

#include <dlfcn.h>

#include <cstring>

#include "internal.h"

namespace emulator {
namespace {

constexpr size_t kArenaBytes = 512 << 10;
constexpr size_t kGap = 1024;  // around each variable, so that an overrun meets no other
constexpr int kMostRanges = 256;

struct Range {
  const void* key;
  uintptr_t start;
  size_t bytes;

  bool holds(uintptr_t address, size_t size) const {
    return address >= start && address + size <= start + bytes;
  }
};

struct Ranges {
  Range items[kMostRanges];
  int count;

  void add(Range range) {
    if (count == kMostRanges) fault("more than %d operands or shared variables", kMostRanges);
    items[count++] = range;
  }
  bool hold(uintptr_t address, size_t size) const {
    for (int i = 0; i < count; ++i) {
      if (items[i].holds(address, size)) return true;
    }
    return false;
  }
};

struct Visit {
  uint32_t time;
  int thread;
};

// A byte's last store, and its last loads by two different threads.
struct History {
  Visit write, read, earlier_read;
};

alignas(kGap) char arena[kArenaBytes];
History histories[kArenaBytes];
Ranges operands, variables, constants;
size_t arena_used, static_bytes;
uint32_t now;
uint32_t last_met[kLanes][kLanes];  // when two warps last passed a barrier together

void* allocate(const void* key, size_t bytes) {
  char* const start = arena + arena_used;
  arena_used += (bytes + 2 * kGap - 1) / kGap * kGap;
  if (arena_used > kArenaBytes) fault("too much shared memory");
  variables.add({key, reinterpret_cast<uintptr_t>(start), bytes});
  return memset(start, 0xff, bytes);  // a NaN in every floating-point type
}

void check_order(Visit visit, const char* did, const char* does, size_t offset) {
  const int thread = thread_rank();
  if (visit.thread == thread || visit.time < last_met[visit.thread / kLanes][thread / kLanes]) {
    return;
  }
  fault("race: %s shared memory at %#zx, which thread %d %s with no barrier between", does, offset,
        visit.thread, did);
}

void check_race(size_t offset, size_t bytes, Access access) {
  const Visit visit{now, thread_rank()};
  for (size_t at = offset; at < offset + bytes; ++at) {
    History& history = histories[at];
    check_order(history.write, "wrote", access == Access::kRead ? "reads" : "writes", at);
    if (access == Access::kWrite) {
      check_order(history.read, "read", "writes", at);
      check_order(history.earlier_read, "read", "writes", at);
      history.write = visit;
    } else {
      if (history.read.thread != visit.thread) history.earlier_read = history.read;
      history.read = visit;
    }
  }
}

// __constant__ and __device__ variables, tables and the built-in indices lie in a binary's image.
bool in_an_image(uintptr_t address) {
  constexpr size_t kPage = 4096;
  if (constants.hold(address, 1)) return true;
  Dl_info image;
  if (!dladdr(reinterpret_cast<void*>(address), &image)) return false;
  if (constants.count == kMostRanges) constants.count = 0;
  constants.add({nullptr, address / kPage * kPage, kPage});
  return true;
}

}  // namespace

void forget_operands() { operands.count = 0; }

void add_operand(const void* start, size_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  if (!operands.hold(address, bytes)) operands.add({nullptr, address, bytes});
}

void begin_launch(size_t dynamic_bytes) {
  variables.count = constants.count = 0;
  arena_used = kGap;
  static_bytes = 0;
  allocate(nullptr, dynamic_bytes);
}

void begin_block() {
  for (int i = 0; i < variables.count; ++i) {
    memset(reinterpret_cast<void*>(variables.items[i].start), 0xff, variables.items[i].bytes);
  }
  order_warps(~0u);
}

void order_warps(unsigned warps) {
  ++now;
  for (unsigned a = warps; a; a &= a - 1) {
    for (unsigned b = warps; b; b &= b - 1) last_met[__builtin_ctz(a)][__builtin_ctz(b)] = now;
  }
}

void* dynamic_shared() { return reinterpret_cast<void*>(variables.items[0].start); }

void* static_shared(const void* key, size_t bytes) {
  for (int i = 1; i < variables.count; ++i) {
    if (variables.items[i].key == key) return reinterpret_cast<void*>(variables.items[i].start);
  }
  static_bytes += bytes;
  if (static_bytes > kDefaultSharedBytes ||
      static_bytes + variables.items[0].bytes > shared_limit()) {
    fault("too much shared memory: %zu static bytes and %zu dynamic ones", static_bytes,
          variables.items[0].bytes);
  }
  return allocate(key, bytes);
}

uint32_t shared_offset(const void* pointer) {
  const size_t offset = static_cast<const char*>(pointer) - arena;
  if (offset >= kArenaBytes) fault("%p is not in shared memory", pointer);
  return uint32_t(offset);
}

void* shared_pointer(uint32_t offset) { return arena + offset; }

void check_access(const void* pointer, size_t bytes, Access access) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  if (on_a_stack(address) || !in_kernel()) return;
  const char* const verb = access == Access::kRead ? "read" : "write";
  const size_t offset = address - reinterpret_cast<uintptr_t>(arena);
  if (offset < kArenaBytes) {
    if (!variables.hold(address, bytes)) {
      fault("out of bounds: %s of %zu bytes of shared memory at %#zx", verb, bytes, offset);
    }
    if (emulator_settings.check_races) check_race(offset, bytes, access);
  } else if (!operands.hold(address, bytes) && !in_an_image(address)) {
    fault("out of bounds: %s of %zu bytes at %p, in no operand of this op", verb, bytes, pointer);
  }
}

}  // namespace emulator

using emulator::Access;
using emulator::check_access;

#define SEQSWEEP_HOOKS(BYTES)                                                             \
  void __tsan_read##BYTES(void* at) { check_access(at, BYTES, Access::kRead); }           \
  void __tsan_write##BYTES(void* at) { check_access(at, BYTES, Access::kWrite); }         \
  void __tsan_unaligned_read##BYTES(void* at) { check_access(at, BYTES, Access::kRead); } \
  void __tsan_unaligned_write##BYTES(void* at) { check_access(at, BYTES, Access::kWrite); }

#pragma GCC visibility push(default)
extern "C" {
SEQSWEEP_HOOKS(1)
SEQSWEEP_HOOKS(2)
SEQSWEEP_HOOKS(4)
SEQSWEEP_HOOKS(8)
SEQSWEEP_HOOKS(16)
void __tsan_read_range(void* at, size_t bytes) { check_access(at, bytes, Access::kRead); }
void __tsan_write_range(void* at, size_t bytes) { check_access(at, bytes, Access::kWrite); }
void __tsan_init() {}
void __tsan_vptr_update(void*, void*) {}
// Host code has these in the guards of its static variables and in reference counts.
char __tsan_atomic8_load(const char* at, int) { return __atomic_load_n(at, __ATOMIC_SEQ_CST); }
int __tsan_atomic32_load(const int* at, int) { return __atomic_load_n(at, __ATOMIC_SEQ_CST); }
int __tsan_atomic32_fetch_add(int* at, int value, int) {
  return __atomic_fetch_add(at, value, __ATOMIC_SEQ_CST);
}

struct Mismatch {
  const char* file;
  uint32_t line;
};
void __ubsan_handle_type_mismatch_v1(const Mismatch* where, void* pointer) {
  emulator::fault("misaligned: an access at %p in %s:%u", pointer, where->file, where->line);
}
}
#pragma GCC visibility pop
