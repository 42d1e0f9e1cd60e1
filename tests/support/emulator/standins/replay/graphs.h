// Stands in for csrc/replay/graphs.h. The emulator has no graphs.
#pragma once

namespace seqsweep::replay {

template <typename Tensor, typename Key, typename Launches>
bool launch_repeatedly(const Tensor&, const Key&, Launches launches) {
  return launches();
}

}  // namespace seqsweep::replay
