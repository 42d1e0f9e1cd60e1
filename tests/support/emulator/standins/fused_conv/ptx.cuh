#pragma once

namespace seqsweep::fused_conv {

template <typename T>
T* settled(T* address) {
  return address;
}

inline int afresh(int value) { return value; }

}  // namespace seqsweep::fused_conv
