#pragma once

namespace seqsweep::fused {

template <typename T>
T* settled(T* address) {
  return address;
}

inline int afresh(int value) { return value; }

}  // namespace seqsweep::fused
