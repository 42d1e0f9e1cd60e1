// Registers the kernels under torch.ops.seqsweep. Each op checks all that its kernel relies on.

#include <vector>

#include "hyena/launch.h"
#include "long_conv/tiled/operands.h"

namespace seqsweep::hyena {
namespace {

constexpr int kMostChannels = 1 << 22;

void* data_of(const Call& call, const Tensor& tensor, const char* name, Values values,
              int64_t count) {
  check_values(tensor, name, values);
  return call.data(tensor, name, count);
}

Planes planes_of(const Call& call, const Tensor& tensor, const char* name, int row_multiple) {
  STD_TORCH_CHECK(tensor.dim() == kRank + 2, name, " must be [batch, channels] and ", kRank,
                  " more axes");
  const auto extent = [&](int from_end) {
    return from_end > kRank ? 1 : counted(tensor.size(kRank + 2 - from_end), "tokens on an axis");
  };
  const Planes planes{data_of(call, tensor, name, kPlaneValues, tensor.numel()),
                      counted(tensor.size(0), "samples"),
                      counted(tensor.size(1), "channels"),
                      {extent(3), extent(2), extent(1)}};
  STD_TORCH_CHECK(planes.channels <= kMostChannels, name, " has more than 2^22 channels");
  STD_TORCH_CHECK(planes.size.x % row_multiple == 0, "the last axis of ", name,
                  " must be a multiple of ", row_multiple);
  return planes;
}

Planes signal_of(const Call& call, const Tensor& tensor, const char* name) {
  return planes_of(call, tensor, name, kAligned ? kRun : 1);
}

int64_t tokens_in(Planes planes) { return planes.batch * planes.size.volume(); }

Norm norm_of(const Call& call, Planes u, const Tensor& weight, const Tensor& bias, double eps) {
  return {call.weights(weight, "norm_weight", u.channels),
          call.weights(bias, "norm_bias", u.channels), u.channels, float(eps)};
}

NarrowInput narrow_input(const Call& call, Planes planes, const Tensor& x, const Tensor& qkv_weight,
                         const Tensor& short_conv) {
  STD_TORCH_CHECK(planes.channels == kNarrowChannels, "this op takes 8 channels");
  return {call.floats(x, "x", tokens_in(planes) * kNarrowChannels),
          call.weights(qkv_weight, "qkv_weight", 3 * kNarrowChannels * kNarrowChannels),
          call.weights(short_conv, "short_conv", 3 * kNarrowChannels * kTaps)};
}

WideInput wide_input(const Call& call, Planes planes, const Tensor& qkv, const Tensor& short_conv) {
  STD_TORCH_CHECK(qkv.dim() == 2 && qkv.size(1) >= tokens_in(planes) && qkv.size(1) % kRun == 0,
                  "the rows of qkv must hold all tokens, and be a multiple of ", kRun);
  const int64_t pitch = qkv.size(1), rows = 3 * planes.channels;
  return {data_of(call, qkv, "qkv", kTokenValues, rows * pitch), pitch,
          call.weights(short_conv, "short_conv", rows * kTaps)};
}

void filter_op(Tensor taps_tensor, std::vector<Tensor> weights, std::vector<int64_t> radii) {
  const Call call(taps_tensor);
  const Planes taps = planes_of(call, taps_tensor, "taps", 2);
  STD_TORCH_CHECK(taps.batch == 1, "the taps must have a batch of 1");
  STD_TORCH_CHECK(weights.size() == 8, "weights must be four weights and biases");
  STD_TORCH_CHECK(int(radii.size()) == kRank, "there must be one radius for each axis");
  const auto linear = [&](int layer, int64_t inputs, int64_t outputs) {
    return Linear{call.weights(weights[2 * layer], "a filter weight", outputs * inputs),
                  call.weights(weights[2 * layer + 1], "a filter bias", outputs)};
  };
  const auto radius = [&](int from_end) {
    if (from_end > kRank) return 0;
    const int64_t value = radii[kRank - from_end];
    const int64_t count = (kCausal ? 1 : 2) * value + 1,
                  extent = taps_tensor.size(kRank + 2 - from_end);
    STD_TORCH_CHECK(value >= 0 && (from_end == 1 ? count <= extent : count == extent),
                    "the taps do not match the radii");
    return int(value);
  };
  generate_filter(taps,
                  {linear(0, kRank, kFilterWidth),
                   linear(1, kFilterWidth, kFilterWidth),
                   linear(2, kFilterWidth, kFilterWidth),
                   linear(3, kFilterWidth, taps.channels),
                   {radius(3), radius(2), radius(1)}},
                  call.stream());
}

void narrow_gate_op(Tensor u_tensor, Tensor x, Tensor qkv_weight, Tensor short_conv,
                    Tensor norm_weight, Tensor norm_bias, double eps) {
  const Call call(u_tensor);
  const Planes u = signal_of(call, u_tensor, "u");
  narrow_gate(u, narrow_input(call, u, x, qkv_weight, short_conv),
              norm_of(call, u, norm_weight, norm_bias, eps), call.stream());
}

void narrow_output_op(Tensor y, Tensor convolved, Tensor x, Tensor qkv_weight, Tensor short_conv,
                      Tensor out_weight) {
  const Call call(y);
  const Planes planes = signal_of(call, convolved, "convolved");
  narrow_output(data_of(call, y, "y", kTokenValues, tokens_in(planes) * kNarrowChannels), planes,
                narrow_input(call, planes, x, qkv_weight, short_conv),
                call.weights(out_weight, "out_weight", kNarrowChannels * kNarrowChannels),
                call.stream());
}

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

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def(SEQSWEEP_OP("generate_filter") "(Tensor(a!) taps, Tensor[] weights, int[] radii) -> ()");
  m.def(SEQSWEEP_OP("narrow_gate") "(Tensor(a!) u, Tensor x, Tensor qkv_weight, "
        "Tensor short_conv, Tensor norm_weight, Tensor norm_bias, float eps) -> ()");
  m.def(SEQSWEEP_OP("narrow_output") "(Tensor(a!) y, Tensor convolved, Tensor x, "
        "Tensor qkv_weight, Tensor short_conv, Tensor out_weight) -> ()");
  m.def(SEQSWEEP_OP("wide_gate") "(Tensor(a!) u, Tensor qkv, Tensor short_conv, "
        "Tensor norm_weight, Tensor norm_bias, float eps) -> ()");
  m.def(SEQSWEEP_OP("wide_output") "(Tensor(a!) gated, Tensor convolved, Tensor qkv, "
        "Tensor short_conv) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CUDA, m) {
  m.impl(SEQSWEEP_OP("generate_filter"), TORCH_BOX(&filter_op));
  m.impl(SEQSWEEP_OP("narrow_gate"), TORCH_BOX(&narrow_gate_op));
  m.impl(SEQSWEEP_OP("narrow_output"), TORCH_BOX(&narrow_output_op));
  m.impl(SEQSWEEP_OP("wide_gate"), TORCH_BOX(&wide_gate_op));
  m.impl(SEQSWEEP_OP("wide_output"), TORCH_BOX(&wide_output_op));
}

}  // namespace seqsweep::hyena
