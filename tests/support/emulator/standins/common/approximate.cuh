// Stands in for csrc/common/approximate.cuh.
#pragma once

namespace seqsweep {

inline float fast_tanh(float x) { return tanhf(x); }
inline float fast_exp2(float x) { return exp2f(x); }
inline float fast_reciprocal(float x) { return 1.f / x; }

}  // namespace seqsweep
