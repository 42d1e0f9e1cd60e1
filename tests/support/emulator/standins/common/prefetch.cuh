// A GPU forgives a wrong address, but the prefetch would then be of no use.
#pragma once

namespace seqsweep {

inline void prefetch_into_l2(const void* address) {
  emulator::check_access(address, 1, emulator::Access::kRead);
}

}  // namespace seqsweep
