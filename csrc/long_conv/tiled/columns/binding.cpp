// Registers the pass under torch.ops.seqsweep. Each op checks all that its kernel relies on.
//
// `inner` is [batch, channels, slabs, length, width, 2]. `outer` is [batch, any channels, ...], of
// which the pass takes those from `first_channel` on. `start` and `center` count values in a slab.

#include <algorithm>

#include "long_conv/tiled/columns/launch.h"
#include "long_conv/tiled/operands.h"

namespace seqsweep::tiled {
namespace {

constexpr int kPlaces = is_real(kOuter) ? 2 * kLength : kLength;

SlabPosition slab_position(int64_t position, int64_t width) {
  position = std::min(position, kPlaces * width);
  return {int(position / width), unsigned(position % width)};
}

Columns columns_of(const Call& call, const Tensor& inner_tensor, Operand outer,
                   int64_t first_channel, int64_t run, int64_t start) {
  const Operand inner = operand_of(call, inner_tensor, "inner", kInner);
  STD_TORCH_CHECK(
      inner_tensor.dim() == 6 && inner_tensor.size(3) == kLength && inner_tensor.size(5) == 2,
      "inner must be [batch, channels, slabs, ", kLength, ", width, 2]");
  STD_TORCH_CHECK(outer.batch == inner.batch && first_channel >= 0 &&
                      first_channel <= outer.channels - inner.channels,
                  "outer lacks some of the planes of inner");
  const int64_t slabs = inner_tensor.size(2), width = inner_tensor.size(4);
  STD_TORCH_CHECK(run >= 1 && width % run == 0, "run must divide the width");
  const int64_t slab = piece_of(outer, slabs, "outer");
  STD_TORCH_CHECK(width % kTogether == 0 && slab % kTogether == 0 && start % kTogether == 0 &&
                      starts_at_multiple(inner, 2 * kTogether, kInner) &&
                      starts_at_multiple(outer, (is_real(kOuter) ? 1 : 2) * kTogether, kOuter),
                  "this op needs columns in aligned groups of ", kTogether);
  return {.inner = inner.data,
          .outer = outer.data,
          .columns = unsigned(counted(inner.batch * inner.channels * slabs * width, "columns")),
          .width = unsigned(width),
          .run = unsigned(run),
          .sample_slabs = unsigned(inner.channels * slabs),
          .outer_first = first_channel * outer.plane - start,
          .outer_slab = slab,
          .outer_sample = outer.channels * outer.plane,
          .begin = slab_position(start, width),
          .end = slab_position(start + slab, width)};
}

Columns forward_pass(const Call& call, const Tensor& inner, const Tensor& outer_tensor,
                     int64_t first_channel, int64_t run, const std::optional<Tensor>& shortcut = {},
                     int64_t center = 0, int64_t start = 0) {
  const Operand outer = operand_of(call, outer_tensor, "outer", kOuter);
  Columns pass = columns_of(call, inner, outer, first_channel, run, start);
  STD_TORCH_CHECK(start == 0 || (kPlaced && start > 0), "this op takes no such start");
  if (const float* weights = shortcut_of(call, shortcut, outer, kOuter)) {
    STD_TORCH_CHECK(pass.outer_slab == outer.plane && center >= 0 && center < outer.plane,
                    "a shortcut needs one slab a plane, and its center there");
    pass.shortcut = weights + first_channel;
    pass.center = slab_position(center, pass.width);
  }
  return pass;
}

void transform_op(Tensor inner, Tensor outer, int64_t first_channel, int64_t run, int64_t start,
                  std::optional<Tensor> shortcut, int64_t center) {
  const Call call(inner);
  transform_columns(
      {{forward_pass(call, inner, outer, first_channel, run, shortcut, center, start)}},
      call.stream());
}

void transform_both_op(Tensor inner, Tensor outer, Tensor filter_inner, Tensor filter_outer,
                       int64_t first_channel, int64_t run, int64_t filter_run,
                       std::optional<Tensor> shortcut, int64_t center) {
  const Call call(inner);
  const Columns filter =
      forward_pass(call, filter_inner, filter_outer, first_channel, filter_run, shortcut, center);
  transform_columns({{filter, forward_pass(call, inner, outer, first_channel, run)}},
                    call.stream());
}

void invert_op(Tensor outer_tensor, Tensor inner, int64_t first_channel, int64_t run,
               int64_t start) {
  const Call call(inner);
  const Operand outer = operand_of(call, outer_tensor, "outer", kOuter);
  const Columns pass = columns_of(call, inner, outer, first_channel, run, start);
  STD_TORCH_CHECK(start >= 0 && start <= int64_t{kPlaces} * pass.width - pass.outer_slab,
                  "outer reaches past the transform");
  invert_columns(pass, call.stream());
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def(SEQSWEEP_OP("transform_columns") "(Tensor(a!) inner, Tensor outer, int first_channel, "
        "int run, int start, Tensor? shortcut, int center) -> ()");
  m.def(SEQSWEEP_OP("transform_both") "(Tensor(a!) inner, Tensor outer, Tensor(b!) filter_inner, "
        "Tensor filter_outer, int first_channel, int run, int filter_run, Tensor? shortcut, "
        "int center) -> ()");
  m.def(SEQSWEEP_OP("invert_columns") "(Tensor(a!) outer, Tensor inner, int first_channel, "
        "int run, int start) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CUDA, m) {
  m.impl(SEQSWEEP_OP("transform_columns"), TORCH_BOX(&transform_op));
  m.impl(SEQSWEEP_OP("transform_both"), TORCH_BOX(&transform_both_op));
  m.impl(SEQSWEEP_OP("invert_columns"), TORCH_BOX(&invert_op));
}

}  // namespace seqsweep::tiled
