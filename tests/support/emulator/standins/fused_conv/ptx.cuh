#pragma once

namespace seqsweep::fused_conv {

inline void prefetch(const void* address) {
  emulator::check_access(address, 1, emulator::Access::kRead);
}

template <typename T>
T* settled(T* address) {
  return address;
}

inline int afresh(int value) { return value; }

}  // namespace seqsweep::fused_conv
