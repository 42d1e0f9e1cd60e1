// Registers the pass under torch.ops.seqsweep. Each op checks all that its kernel relies on.
// A filter's batch may be 1.

#include "long_conv/tiled/rows/operands.h"

namespace seqsweep::tiled {
namespace {

Rows spectrum_rows(Operand spectrum, int64_t rows) {
  const Rows found = rows_of(spectrum, rows, "spectrum");
  STD_TORCH_CHECK(found.extent == kLength, "a spectrum's rows must have ", kLength, " points");
  return found;
}

void convolve(const Call& call, const Tensor& result_tensor, const Tensor& signal_tensor,
              Operand planes, Filter filter, int64_t rows, int64_t start, bool transformed) {
  const Operand result = operand_of(call, result_tensor, "result", kResult);
  const Operand signal = operand_of(call, signal_tensor, "signal", kSignal);
  STD_TORCH_CHECK(result.batch == signal.batch && result.channels == signal.channels,
                  "the result must have the signal's batch and channels");
  STD_TORCH_CHECK(
      planes.channels == signal.channels && (planes.batch == 1 || planes.batch == signal.batch),
      "the filter must have the signal's channels, and its batch or 1");
  const Rows kept = rows_of(result, rows, "result");
  STD_TORCH_CHECK(start >= 0 && start <= kPlaces - kept.extent,
                  "the result reaches past the transform");
  convolve_rows(kept, rows_of(signal, rows, "signal"), filter, int(start), transformed,
                call.stream());
}

void convolve_op(Tensor result, Tensor signal, Tensor filter, int64_t rows, int64_t start,
                 double scale, std::optional<Tensor> shortcut, int64_t center) {
  const Call call(result);
  const Operand planes = operand_of(call, filter, "filter", kFilter);
  convolve(call, result, signal, planes, filter_of(call, planes, rows, scale, shortcut, center),
           rows, start, false);
}

void multiply_op(Tensor result, Tensor signal, Tensor spectrum, int64_t rows, int64_t start) {
  const Call call(result);
  const Operand planes = operand_of(call, spectrum, "spectrum", kSpectrum);
  convolve(call, result, signal, planes, {spectrum_rows(planes, rows)}, rows, start, true);
}

void transform_op(Tensor spectrum_tensor, Tensor filter_tensor, int64_t rows, double scale,
                  std::optional<Tensor> shortcut, int64_t center) {
  const Call call(spectrum_tensor);
  const Operand spectrum = operand_of(call, spectrum_tensor, "spectrum", kSpectrum);
  const Operand filter = operand_of(call, filter_tensor, "filter", kFilter);
  STD_TORCH_CHECK(spectrum.batch == filter.batch && spectrum.channels == filter.channels,
                  "the spectrum must have the filter's batch and channels");
  transform_rows(spectrum_rows(spectrum, rows).data,
                 filter_of(call, filter, rows, scale, shortcut, center), call.stream());
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def(SEQSWEEP_OP("convolve_rows") "(Tensor(a!) result, Tensor signal, Tensor filter, int rows, "
        "int start, float scale, Tensor? shortcut, int center) -> ()");
  m.def(SEQSWEEP_OP("multiply_rows") "(Tensor(a!) result, Tensor signal, Tensor spectrum, "
        "int rows, int start) -> ()");
  m.def(SEQSWEEP_OP("transform_rows") "(Tensor(a!) spectrum, Tensor filter, int rows, "
        "float scale, Tensor? shortcut, int center) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CUDA, m) {
  m.impl(SEQSWEEP_OP("convolve_rows"), TORCH_BOX(&convolve_op));
  m.impl(SEQSWEEP_OP("multiply_rows"), TORCH_BOX(&multiply_op));
  m.impl(SEQSWEEP_OP("transform_rows"), TORCH_BOX(&transform_op));
}

}  // namespace seqsweep::tiled
