// What the stand-ins of this folder share.
#pragma once

#include <cstdint>

#include "emulator.h"

// These order their accesses by mbarriers, which the emulator's check of races does not know. A
// race shows in the result instead: each thread runs as far ahead as it may, and a copy leaves NaN
// until a thread waits for it.
#define UNCHECKED [[gnu::no_sanitize("thread", "alignment"), gnu::optimize("O2")]]

namespace seqsweep::conv::emulated {

// It lies in the bytes of a CUtensorMap.
struct TensorMap {
  const uint8_t* start;
  int rank, box[5];
  int64_t sizes[5], strides[5];
};

struct Copy {
  uint32_t to, barrier;
  TensorMap map;
  int corner[5];
};

struct Message {
  unsigned cluster, rank;
  uint32_t to;
  float4 value;
};

constexpr int kMostCopies = 256, kMostMessages = 1 << 20;

// Blocks run one after another. So a launch of clusters runs twice: the rehearsal collects what
// blocks send each other, and the second run delivers it at the cluster's barrier.
struct Launch {
  size_t shared_bytes;
  bool rehearsal;
  int copy_count, message_count;
  Copy copies[kMostCopies];
  Message messages[kMostMessages];
};

inline Launch current;

UNCHECKED inline uint8_t* shared_bytes(uint32_t address, size_t bytes, size_t alignment) {
  const uint32_t start = emulator::shared_offset(emulator::dynamic_shared());
  if (address < start || address + bytes > start + current.shared_bytes || address % alignment) {
    emulator::fault("%zu bytes of shared memory at %#x: out of bounds or misaligned", bytes,
                    address);
  }
  return static_cast<uint8_t*>(emulator::shared_pointer(address));
}

// Bit 7 of an address flips its bit 4, and with a width of 64 bytes bit 8 flips bit 5.
UNCHECKED inline uint32_t swizzle(uint32_t address, int width) {
  return address ^ (address / 128 % (width / 16)) * 16;
}

}  // namespace seqsweep::conv::emulated
