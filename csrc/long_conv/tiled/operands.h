// Checks the tensors of native_tiled's ops.
#pragma once

#include <optional>

#include "common/binding.h"
#include "long_conv/tiled/values.h"

namespace seqsweep::tiled {

// Kernels count lines, and positions within one, in 32 bits. Offsets into tensors have 64.
constexpr int64_t kMostCount = (int64_t{1} << 31) - (1 << 16);

inline int counted(int64_t count, const char* what) {
  STD_TORCH_CHECK(count >= 1 && count <= kMostCount, "the number of ", what,
                  " must be from 1 to below 2^31, not ", count);
  return int(count);
}

inline void check_values(const Tensor& tensor, const char* name, Values values) {
  STD_TORCH_CHECK(dtype_of(tensor, name) == stored_dtype(values), name,
                  " does not have the dtype that this op was compiled for");
}

// A contiguous tensor of [batch, channels, ...]. A channel's values of one sample are its plane.
struct Operand {
  void* data;
  int64_t batch, channels, plane;
};

// Whether its address is a multiple of the size of so many numbers.
inline bool starts_at_multiple(Operand operand, int numbers, Values values) {
  const int bytes = numbers * (stored_dtype(values) == Dtype::kFloat32 ? 4 : 2);
  return reinterpret_cast<uintptr_t>(operand.data) % bytes == 0;
}

inline Operand operand_of(const Call& call, const Tensor& tensor, const char* name, Values values) {
  STD_TORCH_CHECK(tensor.dim() >= 3 && tensor.numel() > 0, name, " must be [batch, channels, ...]");
  check_values(tensor, name, values);
  Operand operand{call.address(tensor, name, tensor.numel()), tensor.size(0), tensor.size(1)};
  operand.plane = tensor.numel() / (operand.batch * operand.channels);
  if (!is_real(values)) {
    STD_TORCH_CHECK(operand.plane % 2 == 0 && starts_at_multiple(operand, 2, values), name,
                    " must hold aligned pairs of values");
    operand.plane /= 2;
  }
  return operand;
}

// The length of each of the `count` equal pieces of a plane.
inline int64_t piece_of(Operand operand, int64_t count, const char* name) {
  STD_TORCH_CHECK(operand.plane % count == 0, "a plane of ", name, " must be ", count, " pieces");
  return operand.plane / count;
}

inline const float* shortcut_of(const Call& call, const std::optional<Tensor>& shortcut,
                                Operand filter, Values values) {
  if (!shortcut) return nullptr;
  STD_TORCH_CHECK(is_real(values), "only a real filter takes a shortcut");
  return call.weights(*shortcut, "shortcut", filter.channels);
}

}  // namespace seqsweep::tiled
