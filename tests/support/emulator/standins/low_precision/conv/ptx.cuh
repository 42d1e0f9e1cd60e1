// Stands in for csrc/low_precision/conv/ptx.cuh, from the PTX manual's account of each instruction.
#pragma once

#include <cuda.h>

#include "low_precision/conv/geometry.h"
#include "low_precision/conv/state.h"

namespace seqsweep::conv::emulated {

struct Barrier {
  int32_t bytes;
  int32_t arrivals : 12, pending : 12;
  uint8_t parity;
};

UNCHECKED inline Barrier& barrier_at(uint32_t address) {
  return *reinterpret_cast<Barrier*>(shared_bytes(address, 8, 8));
}

UNCHECKED inline void update(uint32_t address, int arrivals, int bytes) {
  Barrier& barrier = barrier_at(address);
  if (barrier.parity > 1 || barrier.pending < arrivals) emulator::fault("a barrier is misused");
  barrier.pending -= arrivals;
  barrier.bytes += bytes;
  if (barrier.pending || barrier.bytes) return;
  barrier.pending = barrier.arrivals;
  barrier.parity ^= 1;
}

UNCHECKED inline int bytes_of(const TensorMap& map) {
  return map.box[0] * map.box[1] * map.box[2] * map.box[3] * map.box[4];
}

UNCHECKED inline void perform(const Copy& copy) {
  const TensorMap& map = copy.map;
  const int width = map.box[0], in_row = width / 16;
  for (int piece = 0; piece < bytes_of(map) / 16; ++piece) {
    int64_t offset = copy.corner[0] + piece % in_row * 16;
    bool inside = offset >= 0 && offset < map.sizes[0];
    for (int axis = 1, rest = piece / in_row; axis < 5; rest /= map.box[axis++]) {
      const int at = copy.corner[axis] + rest % map.box[axis];
      inside &= at >= 0 && at < map.sizes[axis];
      offset += at * map.strides[axis];
    }
    uint8_t* const to = shared_bytes(swizzle(copy.to + 16 * piece, width), 16, 16);
    if (inside) emulator::check_access(map.start + offset, 16, emulator::Access::kRead);
    inside ? memcpy(to, map.start + offset, 16) : memset(to, 0, 16);
  }
  update(copy.barrier, 0, -bytes_of(map));
}

struct Tables {
  float e4m3[1 << 8], fp16[1 << 16];

  UNCHECKED static float decode(int bits, int exponent_bits, int fraction_bits) {
    const int fraction = bits % (1 << fraction_bits);
    const int exponent = (bits >> fraction_bits) % (1 << exponent_bits);
    const int shift = (exponent ? exponent : 1) - (1 << exponent_bits - 1) + 1 - fraction_bits;
    const float size = ldexpf(fraction + (exponent ? 1 << fraction_bits : 0), shift);
    return bits >> exponent_bits + fraction_bits ? -size : size;
  }

  UNCHECKED Tables() {
    for (int i = 0; i < 1 << 8; ++i) e4m3[i] = i % 128 == 127 ? NAN : decode(i, 4, 3);
    for (int i = 0; i < 1 << 16; ++i) fp16[i] = (i & 0x7c00) == 0x7c00 ? NAN : decode(i, 5, 10);
  }
};

inline const Tables tables;

// Of two rows of 32 bytes.
UNCHECKED inline double dot(Format format, const void* a, const void* b) {
  double sum = 0;
  for (int k = 0; format == Format::kFp8 && k < 32; ++k) {
    sum += tables.e4m3[((const uint8_t*)a)[k]] * tables.e4m3[((const uint8_t*)b)[k]];
  }
  for (int k = 0; format == Format::kNvfp4 && k < 16; ++k) {
    sum += tables.fp16[((const uint16_t*)a)[k]] * tables.fp16[((const uint16_t*)b)[k]];
  }
  return sum;
}

// Rows g and g + 8 of the left operand, for lane 4g + q.
struct Rows {
  uint32_t words[2][8];
};

UNCHECKED inline Rows gather_rows(uint4 own) {
  uint32_t all[32][4];
  emulator::gather(~0u, &own, all, sizeof own);
  Rows rows;
  for (int word = 0; word < 16; ++word) {
    const int row = word / 8, half = word / 4 % 2, quad = emulator::thread_rank() % 32 / 4;
    rows.words[row][word % 8] = all[4 * quad + word % 4][2 * half + row];
  }
  return rows;
}

struct Product {
  Format format;
  Rows rows;
  uint64_t descriptor;
  bool add;
};

struct Thread {
  Product products[8];
  int product_count, cluster_calls;
};

inline Thread threads[emulator::kMostThreads];

// The columns of the right operand lie the swizzle's width apart, in groups of 8.
UNCHECKED inline void perform(const Product& product, float* sums, int count) {
  const uint64_t d = product.descriptor;
  const int width = d >> 46 == 2 << 16 ? 64 : d >> 46 == 3 << 16 ? 32 : 0;
  if (!width) emulator::fault("a descriptor of another swizzle, or with an offset");
  const uint32_t start = d % (1 << 14) * 16, group_bytes = (d >> 32) % (1 << 14) * 16;
  if (start % (8 * width) > width - 32)
    emulator::fault("a matrix starts within the swizzle's period");
  for (int i = 0; i < count; ++i) {
    const int column = emulator::thread_rank() % 4 * 2 + i % 2;
    const uint32_t at = start + i / 4 * group_bytes + column * width;
    uint8_t b[32];
    for (int k : {0, 16}) memcpy(b + k, shared_bytes(swizzle(at + k, width), 16, 16), 16);
    float sum = (product.add ? sums[i] : 0) + dot(product.format, product.rows.words[i / 2 % 2], b);
    if (product.format == Format::kFp8) *(uint32_t*)&sum &= ~0x3ff;  // Hopper keeps 14 bits.
    sums[i] = sum;
  }
}

UNCHECKED inline void cluster_call(int number) {
  int& calls = threads[emulator::thread_rank()].cluster_calls;
  if (number && calls != number) emulator::fault("the cluster's barrier is used out of turn");
  calls = number + 1;
}

}  // namespace seqsweep::conv::emulated

namespace seqsweep::conv::ptx {

using namespace emulated;

UNCHECKED inline bool has_warpgroup_mma() { return emulator::emulator_settings.major == 9; }
inline bool elect() { return emulator::lane() == 0; }
template <int>
void give_up_registers() {}
template <int>
void take_registers() {}
inline void fence_proxy_async() {}
inline void prefetch(const CUtensorMap&) {}

UNCHECKED inline void init_barrier(uint32_t barrier, int arrivals) {
  barrier_at(barrier) = {0, arrivals, arrivals, 0};
}

inline void arrive(uint32_t barrier) { update(barrier, 1, 0); }
inline void arrive_expecting(uint32_t barrier, int bytes) { update(barrier, 1, bytes); }

UNCHECKED inline void await(uint32_t barrier, uint32_t parity) {
  while (barrier_at(barrier).parity == parity) {
    for (int i = current.copy_count - 1; i >= 0; --i) {
      if (current.copies[i].barrier != barrier) continue;
      perform(current.copies[i]);
      current.copies[i] = current.copies[--current.copy_count];
    }
    emulator::yield();
  }
}

UNCHECKED inline void start_copy(int rank, const CUtensorMap& map, Copy copy) {
  memcpy(&copy.map, &map, sizeof copy.map);
  if (copy.map.rank != rank || current.copy_count == kMostCopies) emulator::fault("a bad copy");
  memset(shared_bytes(copy.to, bytes_of(copy.map), 8 * copy.map.box[0]), 0xff, bytes_of(copy.map));
  current.copies[current.copy_count++] = copy;
}

template <typename... Coordinates>
void copy_box(uint32_t to, uint32_t barrier, const CUtensorMap& map, Coordinates... corner) {
  start_copy(sizeof...(corner), map, {to, barrier, {}, {corner...}});
}

UNCHECKED inline void store_shared(uint32_t to, uint4 v) {
  memcpy(shared_bytes(to, 16, 16), &v, 16);
}
inline void store_global(void* to, uint4 v) { *static_cast<uint4*>(to) = v; }
UNCHECKED inline float4 load_shared(uint32_t from) { return *(float4*)shared_bytes(from, 16, 16); }

UNCHECKED inline void store_to_block(int rank, uint32_t to, float4 v) {
  const bool started = threads[emulator::thread_rank()].cluster_calls == 2;
  if (!started || rank >= gridDim.x) emulator::fault("a store to a block that may not be running");
  if (current.message_count == kMostMessages) emulator::fault("the emulator needs more messages");
  if (current.rehearsal) current.messages[current.message_count++] = {blockIdx.y, rank, to, v};
}

inline void announce_start() { cluster_call(0); }
inline void await_cluster_start() { cluster_call(1); }

UNCHECKED inline void sync_cluster() {
  cluster_call(2);
  for (int i = 0; emulator::thread_rank() == 0 && i < current.message_count; ++i) {
    const Message& message = current.messages[i];
    if (message.cluster != blockIdx.y || message.rank != blockIdx.x) continue;
    memcpy(shared_bytes(message.to, 16, 16), &message.value, 16);
  }
  if (emulator::barrier(0, 0, 1) != blockDim.x) emulator::fault("a thread left its cluster early");
}

inline __half2 widen(uint16_t pair) {
  return __floats2half2_rn(tables.e4m3[pair % 256], tables.e4m3[pair / 256]);
}

UNCHECKED inline uint4 load_matrices(uint32_t row) {
  uint32_t rows[32], words[4];
  emulator::gather(~0u, &row, rows, sizeof row);
  const int lane = emulator::thread_rank() % 32;
  for (int i = 0; i < 4; ++i) {
    memcpy(words + i, shared_bytes(rows[8 * i + lane / 4], 16, 16) + lane % 4 * 4, 4);
  }
  return {words[0], words[1], words[2], words[3]};
}

template <Format kFormat>
UNCHECKED void warp_mma(float* sums, uint4 a, uint32_t low, uint32_t high) {
  const Rows rows = gather_rows(a);
  uint32_t own[] = {low, high}, all[32][2], b[8];
  emulator::gather(~0u, own, all, sizeof own);
  for (int i = 0; i < 4; ++i) {
    const int column = emulator::thread_rank() % 4 * 2 + i % 2;
    for (int word = 0; word < 8; ++word) b[word] = all[4 * column + word % 4][word / 4];
    sums[i] += dot(kFormat, rows.words[i / 2], b);
  }
}

// Products read shared memory as late as they may.
template <Format kFormat, int kSums>
UNCHECKED void warpgroup_mma(float (&)[kSums], uint4 a, uint64_t b, bool add) {
  Thread& thread = threads[emulator::thread_rank()];
  thread.products[thread.product_count++] = {kFormat, gather_rows(a), b, add};
}

template <int kSums>
UNCHECKED void begin_products(float (&)[kSums]) {
  threads[emulator::thread_rank()].product_count = 0;
}

template <int kSums>
UNCHECKED void finish_products(float (&sums)[kSums]) {
  const Thread& thread = threads[emulator::thread_rank()];
  for (int i = 0; i < thread.product_count; ++i) perform(thread.products[i], sums, kSums);
}

}  // namespace seqsweep::conv::ptx
