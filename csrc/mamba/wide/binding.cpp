// Registers the kernels under torch.ops.seqsweep. Each op checks all that its kernels rely on.

#include "mamba/operands.h"
#include "mamba/wide/launch.h"

namespace seqsweep::mamba {
namespace {

// `operands` is scratch memory too, for the problem's operands, steps and squares.
void scan_op(Tensor projected, Tensor scales, Tensor operands, Tensor scratch,
             std::optional<Tensor> after, std::optional<Tensor> before, std::vector<Tensor> weights,
             double eps, int64_t history, bool reversed, int64_t segment_chunks) {
  const Call call(projected);
  STD_TORCH_CHECK(projected.dim() == 3 && history >= 0 && history < kTaps,
                  "the projection must be [batch, history + length, pitch], with a history below ",
                  kTaps);
  const Sequence sequence =
      sequence_of(projected.size(0), projected.size(1) - history, reversed, segment_chunks);
  const ScanWeights w = scan_weights(call, weights);
  const int64_t pitch = projected.size(2), heads = w.heads;
  STD_TORCH_CHECK(pitch % 8 == 0 && pitch >= 2 * w.inner + 2 * kState + heads && pitch < 1 << 22,
                  "a row must hold the whole projection, and be a multiple of 8");
  const int64_t chunks = sequence.batch * sequence.chunks,
                tokens = sequence.batch * sequence.length;
  const int64_t steps = chunks * kOperandBytes / 4,
                squares = steps + chunks * heads * kStepsBytes / 4;
  float* const start =
      call.floats(operands, "operands", squares + chunks * kChunk * (w.inner / kChannels));
  const Projection projection = {values_of(call, projected, "the projection", projected.numel()),
                                 int(pitch), int(history), reversed ? -pitch : pitch};
  scan({projection, sequence, w, states_of(call, sequence, w.inner, scratch, before, after), start,
        start + steps, start + squares, const_cast<float*>(call.weights(scales, "scales", tokens)),
        float(eps)},
       call.stream());
}

void sum_op(Tensor y, Tensor scales, std::optional<Tensor> other,
            std::optional<Tensor> other_scales) {
  const Call call(y);
  const int64_t tokens = scales.numel(), hidden = tokens ? y.numel() / tokens : 0;
  STD_TORCH_CHECK(hidden > 0 && hidden % 8 == 0 && y.numel() <= kLongest && !other == !other_scales,
                  "each token needs its scale, and a multiple of 8 values");
  const auto scaled = [&](const Tensor& values, const Tensor& factors) {
    return Scaled{values_of(call, values, "a direction's output", tokens * hidden),
                  call.weights(factors, "its scales", tokens)};
  };
  scale_and_add(scaled(y, scales), other ? scaled(*other, *other_scales) : Scaled{}, int(tokens),
                int(hidden), call.stream());
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def(SEQSWEEP_OP("mamba_scan") "(Tensor(a!) projected, Tensor(b!) scales, Tensor(c!) operands, "
        "Tensor(d!) scratch, Tensor(e!)? after, Tensor? before, Tensor[] weights, float eps, "
        "int history, bool reversed, int segment_chunks) -> ()");
  m.def(SEQSWEEP_OP("mamba_sum") "(Tensor(a!) y, Tensor scales, Tensor? other, "
        "Tensor? other_scales) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CUDA, m) {
  m.impl(SEQSWEEP_OP("mamba_scan"), TORCH_BOX(&scan_op));
  m.impl(SEQSWEEP_OP("mamba_sum"), TORCH_BOX(&sum_op));
}

}  // namespace seqsweep::mamba
