// Checks the tensors of a pass over rows. Each is [batch, channels, ...] with `rows` rows a plane.
#pragma once

#include "long_conv/tiled/operands.h"
#include "long_conv/tiled/rows/launch.h"

namespace seqsweep::tiled {

constexpr int kPlaces = kFolded ? 2 * kLength : kLength;

inline Rows rows_of(Operand operand, int64_t rows, const char* name) {
  const int extent = counted(piece_of(operand, counted(rows, "rows"), name), "values in a row");
  return {operand.data, unsigned(counted(operand.batch * operand.channels * rows, "rows")), extent};
}

inline Filter filter_of(const Call& call, Operand filter, int64_t rows, double scale,
                        const std::optional<Tensor>& shortcut, int64_t center) {
  STD_TORCH_CHECK(!shortcut || (rows == 1 && center >= 0 && center < filter.plane),
                  "a shortcut needs one row a plane, and its center there");
  return {rows_of(filter, rows, "filter"), float(scale),
          shortcut_of(call, shortcut, filter, kFilter), unsigned(filter.channels), int(center)};
}

}  // namespace seqsweep::tiled
