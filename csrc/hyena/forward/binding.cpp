// Registers the kernels under torch.ops.seqsweep. Each op checks all that its kernel relies on.

#include "hyena/forward/launch.h"
#include "hyena/operands.h"

namespace seqsweep::hyena {
namespace {

NarrowInput narrow_input(const Call& call, Planes planes, const Tensor& x, const Tensor& qkv_weight,
                         const Tensor& short_conv) {
  STD_TORCH_CHECK(planes.channels == kNarrowChannels, "this op takes 8 channels");
  return {call.floats(x, "x", tokens_in(planes) * kNarrowChannels),
          call.weights(qkv_weight, "qkv_weight", 3 * kNarrowChannels * kNarrowChannels),
          call.weights(short_conv, "short_conv", 3 * kNarrowChannels * kTaps)};
}

void filter_op(Tensor taps_tensor, std::vector<Tensor> weights, std::vector<int64_t> radii) {
  const Call call(taps_tensor);
  const Planes taps = planes_of(call, taps_tensor, "taps", 2);
  generate_filter(taps, network_of(call, taps_tensor, weights, radii), call.stream());
}

void narrow_gate_op(Tensor u_tensor, Tensor x, Tensor qkv_weight, Tensor short_conv,
                    Tensor norm_weight, std::optional<Tensor> norm_bias, double eps) {
  const Call call(u_tensor);
  STD_TORCH_CHECK(kGated == !norm_bias, "only the plain form's norm has a bias");
  const Planes u = signal_of(call, u_tensor, "u");
  narrow_gate(u, narrow_input(call, u, x, qkv_weight, short_conv),
              norm_of(call, u, norm_weight, norm_bias, eps), call.stream());
}

// Any planes give the shape.
void narrow_rows_op(Tensor rows, Tensor planes, Tensor x, Tensor qkv_weight, Tensor short_conv) {
  const Call call(rows);
  const Planes shape = signal_of(call, planes, "planes");
  const int64_t pitch = wide_input(call, shape, rows, short_conv).pitch;
  narrow_rows(rows.data_ptr(), pitch, shape, narrow_input(call, shape, x, qkv_weight, short_conv),
              call.stream());
}

void narrow_output_op(Tensor y, Tensor convolved, Tensor x, Tensor qkv_weight, Tensor short_conv,
                      Tensor out_weight, std::optional<Tensor> norm_weight, double eps) {
  const Call call(y);
  STD_TORCH_CHECK(kGated == bool(norm_weight), "only the gated form has a norm here");
  const Planes planes = signal_of(call, convolved, "convolved");
  narrow_output(data_of(call, y, "y", kTokenValues, tokens_in(planes) * kNarrowChannels), planes,
                narrow_input(call, planes, x, qkv_weight, short_conv),
                call.weights(out_weight, "out_weight", kNarrowChannels * kNarrowChannels),
                kGated ? norm_of(call, planes, *norm_weight, {}, eps) : Norm{}, call.stream());
}

#if !SEQSWEEP_GATED
void wide_gate_op(Tensor u_tensor, Tensor qkv, Tensor short_conv, Tensor norm_weight,
                  Tensor norm_bias, double eps) {
  const Call call(u_tensor);
  const Planes u = signal_of(call, u_tensor, "u");
  wide_gate(u, wide_input(call, u, qkv, short_conv), norm_of(call, u, norm_weight, norm_bias, eps),
            call.stream());
}

void wide_output_op(Tensor gated, Tensor convolved, Tensor qkv, Tensor short_conv) {
  const Call call(gated);
  const Planes planes = signal_of(call, convolved, "convolved");
  const WideInput input = wide_input(call, planes, qkv, short_conv);
  wide_output(data_of(call, gated, "gated", kTokenValues, planes.channels * input.pitch), planes,
              input, call.stream());
}
#endif

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def(SEQSWEEP_OP("generate_filter") "(Tensor(a!) taps, Tensor[] weights, int[] radii) -> ()");
  m.def(SEQSWEEP_OP("narrow_gate") "(Tensor(a!) u, Tensor x, Tensor qkv_weight, "
        "Tensor short_conv, Tensor norm_weight, Tensor? norm_bias, float eps) -> ()");
  m.def(SEQSWEEP_OP("narrow_rows") "(Tensor(a!) rows, Tensor planes, Tensor x, "
        "Tensor qkv_weight, Tensor short_conv) -> ()");
  m.def(SEQSWEEP_OP("narrow_output") "(Tensor(a!) y, Tensor convolved, Tensor x, "
        "Tensor qkv_weight, Tensor short_conv, Tensor out_weight, Tensor? norm_weight, "
        "float eps) -> ()");
  m.def(SEQSWEEP_OP("wide_gate") "(Tensor(a!) u, Tensor qkv, Tensor short_conv, "
        "Tensor norm_weight, Tensor norm_bias, float eps) -> ()");
  m.def(SEQSWEEP_OP("wide_output") "(Tensor(a!) gated, Tensor convolved, Tensor qkv, "
        "Tensor short_conv) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CUDA, m) {
  m.impl(SEQSWEEP_OP("generate_filter"), TORCH_BOX(&filter_op));
  m.impl(SEQSWEEP_OP("narrow_gate"), TORCH_BOX(&narrow_gate_op));
  m.impl(SEQSWEEP_OP("narrow_rows"), TORCH_BOX(&narrow_rows_op));
  m.impl(SEQSWEEP_OP("narrow_output"), TORCH_BOX(&narrow_output_op));
#if !SEQSWEEP_GATED
  m.impl(SEQSWEEP_OP("wide_gate"), TORCH_BOX(&wide_gate_op));
  m.impl(SEQSWEEP_OP("wide_output"), TORCH_BOX(&wide_output_op));
#endif
}

}  // namespace seqsweep::hyena
