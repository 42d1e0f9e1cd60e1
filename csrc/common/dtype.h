// Names a tensor's element type to code that includes no torch header.
#pragma once

namespace seqsweep {

enum class Dtype { kFloat32, kFloat16, kBFloat16 };

}  // namespace seqsweep
