// Registers the kernels under torch.ops.seqsweep. Each op checks all that its kernel relies on.

#include "hyena/operands.h"
#include "hyena/steps/launch.h"

namespace seqsweep::hyena {
namespace {

void* rows_of(const Call& call, const Tensor& tensor, const char* name, int64_t rows,
              int64_t pitch) {
  return data_of(call, tensor, name, kTokenValues, rows * pitch);
}

// Any planes give the shape.
void short_conv_op(Tensor mixed, Tensor qkv, Tensor weights, Tensor planes) {
  const Call call(mixed);
  const Planes shape = signal_of(call, planes, "planes");
  const WideInput input = wide_input(call, shape, qkv, weights);
  short_conv(rows_of(call, mixed, "mixed", 3 * shape.channels, input.pitch), input, shape,
             call.stream());
}

void short_conv_gradients_op(Tensor grad_qkv, Tensor weight_parts, Tensor grad_mixed, Tensor qkv,
                             Tensor weights, Tensor planes) {
  const Call call(grad_qkv);
  const Planes shape = signal_of(call, planes, "planes");
  const WideInput input = wide_input(call, shape, qkv, weights);
  const int parts = counted(weight_parts.size(0), "parts"), rows = 3 * shape.channels;
  STD_TORCH_CHECK(parts <= 1 << 20, "there may be at most 2^20 parts");
  short_conv_gradients(rows_of(call, grad_qkv, "grad_qkv", rows, input.pitch),
                       call.floats(weight_parts, "weight_parts", int64_t{parts} * rows * kTaps),
                       parts, rows_of(call, grad_mixed, "grad_mixed", rows, input.pitch), input,
                       shape, call.stream());
}

// `gate` counts as Gate does. formulas.cuh says what each reads and writes.
void gate_op(Tensor a, Tensor b, Tensor planes_out, std::optional<Tensor> norm_parts,
             Tensor planes_in, std::optional<Tensor> norm_weight, double eps, int64_t gate,
             int64_t lanes) {
  const Call call(a);
  STD_TORCH_CHECK(gate >= (kGated ? 0 : 2) && gate < 4, "this form has no such gate");
  const bool has_norm = kGated || Gate(gate) == Gate::kInnerGradient, is_gradient = gate >= 2;
  STD_TORCH_CHECK(bool(norm_weight) == has_norm && bool(norm_parts) == (has_norm && is_gradient),
                  "a norm needs its weight, and backwards room for its gradients");
  const Planes planes = signal_of(call, planes_in, "planes");
  const int64_t tokens = tokens_in(planes), pitch = a.numel() / planes.channels;
  STD_TORCH_CHECK(planes.size.volume() % kTogether == 0 && pitch % kRun == 0 && pitch >= tokens,
                  "rows must hold all tokens, in aligned groups of ", kTogether);
  STD_TORCH_CHECK(lanes > 0 && 32 % lanes == 0, "lanes must divide a warp");
  const int64_t blocks = (tokens / kTogether + lanes - 1) / lanes,
                parts = blocks * (kGated ? 1 : 2) * planes.channels;
  run_gate(Gate(gate),
           {rows_of(call, a, "a", planes.channels, pitch),
            rows_of(call, b, "b", planes.channels, pitch), pitch, planes,
            data_of(call, planes_out, "planes_out", kPlaneValues, tokens * planes.channels),
            has_norm ? norm_of(call, planes, *norm_weight, {}, eps) : Norm{},
            norm_parts ? call.floats(*norm_parts, "norm_parts", parts) : nullptr, int(lanes)},
           call.stream());
}

void sum_parts_op(Tensor total, Tensor parts) {
  const Call call(total);
  const int64_t columns = counted(total.numel(), "columns"), rows = parts.numel() / columns;
  sum_parts(call.floats(total, "total", columns), call.floats(parts, "parts", rows * columns), rows,
            columns, call.stream());
}

void filter_gradients_op(Tensor hidden, Tensor channels, Tensor grad_tensor, Tensor taps,
                         std::vector<Tensor> weights, std::vector<int64_t> radii) {
  const Call call(hidden);
  STD_TORCH_CHECK(kTokenValues != Values::fp32, "these gradients are exact only beside 16 bits");
  const Planes grad = planes_of(call, grad_tensor, "grad", 2);
  const int64_t parts = counted(hidden.size(0), "parts"),
                slices = (grad.channels - 1) / kSliceChannels + 1;
  filter_gradients(
      {call.floats(hidden, "hidden", parts * slices * kHiddenWeights),
       call.floats(channels, "channels", parts * kChannelWeights * grad.channels), int(parts)},
      grad, data_of(call, taps, "taps", kPlaneValues, grad_tensor.numel()),
      network_of(call, grad_tensor, weights, radii), call.stream());
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def(SEQSWEEP_OP("mix_neighbours") "(Tensor(a!) mixed, Tensor qkv, Tensor weights, "
        "Tensor planes) -> ()");
  m.def(SEQSWEEP_OP("mix_neighbours_backward") "(Tensor(a!) grad_qkv, Tensor(b!) weight_parts, "
        "Tensor grad_mixed, Tensor qkv, Tensor weights, Tensor planes) -> ()");
  m.def(SEQSWEEP_OP("gate") "(Tensor(a!) a, Tensor(b!) b, Tensor(c!) planes_out, "
        "Tensor(d!)? norm_parts, Tensor planes, Tensor? norm_weight, float eps, int gate, "
        "int lanes) -> ()");
  m.def(SEQSWEEP_OP("sum_parts") "(Tensor(a!) total, Tensor parts) -> ()");
  m.def(SEQSWEEP_OP("generate_filter_backward") "(Tensor(a!) hidden, Tensor(b!) channels, "
        "Tensor grad, Tensor taps, Tensor[] weights, int[] radii) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CUDA, m) {
  m.impl(SEQSWEEP_OP("mix_neighbours"), TORCH_BOX(&short_conv_op));
  m.impl(SEQSWEEP_OP("mix_neighbours_backward"), TORCH_BOX(&short_conv_gradients_op));
  m.impl(SEQSWEEP_OP("gate"), TORCH_BOX(&gate_op));
  m.impl(SEQSWEEP_OP("sum_parts"), TORCH_BOX(&sum_parts_op));
  m.impl(SEQSWEEP_OP("generate_filter_backward"), TORCH_BOX(&filter_gradients_op));
}

}  // namespace seqsweep::hyena
