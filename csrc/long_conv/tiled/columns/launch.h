// A pass of native_tiled across the contiguous axis, as the binding sees it.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "long_conv/tiled/values.h"

namespace seqsweep::tiled {

constexpr int kLength = SEQSWEEP_LENGTH;
constexpr Values kOuter = Values::SEQSWEEP_OUTER;
constexpr Values kInner = Values::SEQSWEEP_INNER;
constexpr int kTogether = SEQSWEEP_TOGETHER;  // neighbouring columns that are moved as one
constexpr bool kPlaced = SEQSWEEP_PLACED;     // an input may begin after its slab does
static_assert(!is_real(kInner) && (kTogether == 1 || kTogether == 2));

struct SlabPosition {
  int row;
  unsigned column;
};

// The transformed side, `inner`, is slabs of [kLength, width]. Of each slab's padded input, `outer`
// holds the values from `begin` to before `end`, in raster order.
struct Columns {
  void* inner;
  void* outer;
  unsigned columns;  // in all slabs
  unsigned width;
  unsigned run;           // how many neighbouring columns share a position along the axis
  unsigned sample_slabs;  // of `inner`, which may have only some of the channels
  int64_t outer_first, outer_slab, outer_sample;  // offsets
  SlabPosition begin, end;
  const float* shortcut;  // null, or a weight for each slab of a sample to add at `center`
  SlabPosition center;
};

// Signal and filter can share a launch. The second pass may have no columns.
struct Passes {
  Columns each[2];
};

void transform_columns(const Passes& passes, cudaStream_t stream);
void invert_columns(const Columns& pass, cudaStream_t stream);

}  // namespace seqsweep::tiled
