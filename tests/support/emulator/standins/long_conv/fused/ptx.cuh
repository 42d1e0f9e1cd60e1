#pragma once

namespace seqsweep::fused {

template <typename T>
T* opaque(T* address) {
  return address;
}

inline int opaque(int value) { return value; }

}  // namespace seqsweep::fused
