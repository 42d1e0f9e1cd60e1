// Registers the pass under torch.ops.seqsweep. The op checks all that its kernel relies on.

#include "long_conv/tiled/row_gradients/launch.h"
#include "long_conv/tiled/rows/operands.h"

namespace seqsweep::tiled {
namespace {

constexpr int64_t kMostGroups = 65535;

// The batch of `grad_filter` counts the groups. With a filter for each sample, a group is a sample.
void differentiate_op(Tensor grad_signal_tensor, Tensor grad_filter_tensor, Tensor grad_tensor,
                      Tensor signal_tensor, Tensor filter_tensor, int64_t rows, int64_t start,
                      double scale, std::optional<Tensor> shortcut, int64_t center,
                      int64_t group_size) {
  const Call call(grad_signal_tensor);
  const Operand signal = operand_of(call, signal_tensor, "signal", kSignal);
  const Operand filter = operand_of(call, filter_tensor, "filter", kFilter);
  const Operand grad = operand_of(call, grad_tensor, "grad", kResult);
  const Operand grad_signal = operand_of(call, grad_signal_tensor, "grad_signal", kSignal);
  const Operand grad_filter = operand_of(call, grad_filter_tensor, "grad_filter", kFilter);
  const bool shared = filter.batch == 1;
  STD_TORCH_CHECK(shared ? group_size >= 1 && group_size <= signal.batch
                         : group_size == 1 && filter.batch == signal.batch,
                  "there must be one filter, or one for each sample in groups of 1");
  const int64_t groups = (signal.batch + group_size - 1) / group_size;
  STD_TORCH_CHECK(grad.batch == signal.batch && grad_signal.batch == signal.batch &&
                      grad_filter.batch == groups && (!shared || groups <= kMostGroups),
                  "the batches do not go together");

  // Samples with filters of their own are more rows of one sample.
  const auto first_sample = [&](Operand operand, const char* name, int64_t offset) {
    STD_TORCH_CHECK(operand.channels == signal.channels, name, " must have the signal's channels");
    if (shared) operand.batch = 1;
    const Rows found = rows_of(operand, rows, name);
    STD_TORCH_CHECK(offset >= 0 && offset <= kPlaces - found.extent, name,
                    " reaches past the transform");
    return found;
  };
  STD_TORCH_CHECK(filter.channels == signal.channels, "filter must have the signal's channels");
  differentiate_rows(
      {first_sample(grad_signal, "grad_signal", 0), first_sample(grad_filter, "grad_filter", 0),
       first_sample(grad, "grad", start), first_sample(signal, "signal", 0),
       filter_of(call, filter, rows, scale, shortcut, center), int(start),
       shared ? counted(signal.batch, "samples") : 1, int(group_size)},
      call.stream());
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def(SEQSWEEP_OP("differentiate_rows") "(Tensor(a!) grad_signal, Tensor(b!) grad_filter, "
        "Tensor grad, Tensor signal, Tensor filter, int rows, int start, float scale, "
        "Tensor? shortcut, int center, int group_size) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CUDA, m) {
  m.impl(SEQSWEEP_OP("differentiate_rows"), TORCH_BOX(&differentiate_op));
}

}  // namespace seqsweep::tiled
