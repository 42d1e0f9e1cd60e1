// Registers the kernels under torch.ops.seqsweep. Each op checks all that its kernel relies on.

#include "common/binding.h"

#include <vector>

#include "hyena/cufft.h"
#include "hyena/launch.h"

namespace seqsweep::hyena {
namespace {

// Leaves room to add a tile to a position in 32 bits. Offsets into tensors have 64.
constexpr int64_t kLongestAxis = (int64_t{1} << 31) - (1 << 16);

Int3 from_axes(const int64_t* values, int rank, int absent) {
  int axes[] = {absent, absent, absent};
  for (int axis = 0; axis < rank; ++axis) {
    STD_TORCH_CHECK(values[axis] >= absent && values[axis] <= kLongestAxis, "an axis of ",
                    values[axis], " is out of range");
    axes[3 - rank + axis] = int(values[axis]);
  }
  return {axes[0], axes[1], axes[2]};
}

Planes planes_of(const Call& call, const Tensor& tensor) {
  const int rank = int(tensor.dim()) - 3;
  STD_TORCH_CHECK(rank >= 1 && rank <= 3 && tensor.size(rank + 2) == 2 && tensor.numel() > 0,
                  "planes must be [pairs, batch, *size, 2] with 1 to 3 sizes");
  const Int3 size = from_axes(tensor.sizes().data() + 2, rank, 1);
  STD_TORCH_CHECK(size.x % 2 == 0, "the planes' last size must be even");
  return {reinterpret_cast<float2*>(call.floats(tensor, "planes", tensor.numel())), rank,
          int(tensor.size(0)), tensor.size(1), size};
}

Tokens tokens_of(const Tensor& tensor, Planes planes, bool causal) {
  STD_TORCH_CHECK(tensor.dim() == planes.rank + 2, "tokens and planes differ in their axes");
  const Int3 size = from_axes(tensor.sizes().data() + 1, planes.rank, 1);
  STD_TORCH_CHECK(planes.size.contains({size.z - 1, size.y - 1, size.x - 1}),
                  "the tokens do not fit the planes");
  return {size, causal ? 2 : 1};
}

// The number of values in one of q, k and v.
int64_t values_in(Planes planes, Tokens tokens) {
  return planes.batch * tokens.size.volume() * 2 * planes.pairs;
}

int64_t short_conv_weights(Planes planes) {
  const int taps = planes.rank == 3 ? 27 : planes.rank == 2 ? 9 : 3;
  return int64_t{3} * 2 * planes.pairs * taps;
}

Norm norm_of(const Call& call, Planes planes, const Tensor& weight, const Tensor& bias,
             double eps) {
  const int64_t channels = weight.numel();
  STD_TORCH_CHECK((channels + 1) / 2 == planes.pairs, "norm_weight does not match the planes");
  return {call.weights(weight, "norm_weight", channels), call.weights(bias, "norm_bias", channels),
          int(channels), float(eps)};
}

NarrowInput narrow_input(const Call& call, Planes planes, Tokens tokens, const Tensor& x,
                         const Tensor& qkv_weight, const Tensor& short_conv) {
  STD_TORCH_CHECK(2 * planes.pairs == kNarrowChannels, "this op takes 8 channels");
  return {call.floats(x, "x", values_in(planes, tokens)),
          call.weights(qkv_weight, "qkv_weight", 3 * kNarrowChannels * kNarrowChannels),
          call.weights(short_conv, "short_conv", short_conv_weights(planes))};
}

WideInput wide_input(const Call& call, Planes planes, Tokens tokens, const Tensor& qkv,
                     const Tensor& short_conv) {
  return {call.data(qkv, "qkv", 3 * values_in(planes, tokens)), dtype_of(qkv, "qkv"),
          call.floats(short_conv, "short_conv", short_conv_weights(planes))};
}

void filter_op(Tensor out, std::vector<Tensor> weights, int64_t first_pair,
               std::vector<int64_t> radii, bool causal, bool precise) {
  const Call call(out);
  const Planes planes = planes_of(call, out);
  STD_TORCH_CHECK(planes.batch == 1, "the filter's planes must have a batch of 1");
  STD_TORCH_CHECK(weights.size() == 9, "weights must be four weights and biases, and the shortcut");
  STD_TORCH_CHECK(int(radii.size()) == planes.rank, "there must be one radius for each axis");
  const int64_t channels = weights[8].numel();
  STD_TORCH_CHECK(first_pair >= 0 && first_pair + planes.pairs <= (channels + 1) / 2,
                  "the planes reach past the last channel");
  const int64_t first = 2 * first_pair;
  const auto linear = [&](int layer, int64_t inputs, int64_t outputs, int64_t from) {
    return Linear{
        call.weights(weights[2 * layer], "a filter weight", outputs * inputs) + from * inputs,
        call.weights(weights[2 * layer + 1], "a filter bias", outputs) + from};
  };
  const Filter filter{linear(0, planes.rank, kFilterWidth, 0),
                      linear(1, kFilterWidth, kFilterWidth, 0),
                      linear(2, kFilterWidth, kFilterWidth, 0),
                      linear(3, kFilterWidth, channels, first),
                      call.weights(weights[8], "shortcut", channels) + first,
                      int(channels - first),
                      from_axes(radii.data(), planes.rank, 0),
                      causal};
  generate_filter(planes, filter, precise, call.stream());
}

void project_gate_op(Tensor out, Tensor x, Tensor qkv_weight, Tensor short_conv, Tensor norm_weight,
                     Tensor norm_bias, double eps, bool causal) {
  const Call call(out);
  const Planes planes = planes_of(call, out);
  const Tokens tokens = tokens_of(x, planes, causal);
  const Norm norm = norm_of(call, planes, norm_weight, norm_bias, eps);
  STD_TORCH_CHECK(norm.channels == kNarrowChannels, "this op takes 8 channels");
  project_gate(planes, tokens, narrow_input(call, planes, tokens, x, qkv_weight, short_conv), norm,
               call.stream());
}

void output_project_op(Tensor y, Tensor convolved, Tensor x, Tensor qkv_weight, Tensor short_conv,
                       Tensor out_weight, bool causal) {
  const Call call(y);
  const Planes planes = planes_of(call, convolved);
  const Tokens tokens = tokens_of(x, planes, causal);
  output_project(planes, tokens, narrow_input(call, planes, tokens, x, qkv_weight, short_conv),
                 call.weights(out_weight, "out_weight", kNarrowChannels * kNarrowChannels),
                 call.data(y, "y", values_in(planes, tokens)), dtype_of(y, "y"), call.stream());
}

void gate_op(Tensor out, Tensor qkv, Tensor short_conv, Tensor norm_weight, Tensor norm_bias,
             double eps, bool causal) {
  const Call call(out);
  const Planes planes = planes_of(call, out);
  const Tokens tokens = tokens_of(qkv, planes, causal);
  gate(planes, tokens, wide_input(call, planes, tokens, qkv, short_conv),
       norm_of(call, planes, norm_weight, norm_bias, eps), call.stream());
}

void output_gate_op(Tensor gated, Tensor convolved, Tensor qkv, Tensor short_conv, bool causal) {
  const Call call(gated);
  const Planes planes = planes_of(call, convolved);
  const Tokens tokens = tokens_of(qkv, planes, causal);
  const WideInput input = wide_input(call, planes, tokens, qkv, short_conv);
  STD_TORCH_CHECK(dtype_of(gated, "gated") == input.dtype, "gated must have the dtype of qkv");
  output_gate(planes, tokens, input, call.data(gated, "gated", values_in(planes, tokens)),
              call.stream());
}

void spectral_product_op(Tensor signal_tensor, Tensor filter_tensor) {
  const Call call(signal_tensor);
  const Planes signal = planes_of(call, signal_tensor);
  const Planes filter = planes_of(call, filter_tensor);
  STD_TORCH_CHECK(filter.rank == signal.rank && filter.pairs == signal.pairs &&
                      (filter.batch == 1 || filter.batch == signal.batch) &&
                      filter.size.z == signal.size.z && filter.size.y == signal.size.y &&
                      filter.size.x == signal.size.x,
                  "the filter must have the signal's shape, or a batch of 1");
  multiply_spectra(signal, filter, call.stream());
}

cufft::Transform transform_of(const int64_t* shape, size_t axes, int32_t device) {
  STD_TORCH_CHECK(axes >= 3 && axes <= 5 && shape[axes - 1] == 2,
                  "the data must be [batch, *size, 2] with 1 to 3 sizes");
  return {device, shape[0], {shape + 1, shape + axes - 1}};
}

int64_t cufft_workspace_op(std::vector<int64_t> shape, int64_t device) {
  const Call call{int32_t(device)};
  return int64_t(cufft::workspace_bytes(transform_of(shape.data(), shape.size(), int32_t(device))));
}

void cufft_op(Tensor data, Tensor workspace, bool inverse) {
  const Call call(data);
  STD_TORCH_CHECK(workspace.element_size() == 1, "the workspace must be of bytes");
  const auto transform = transform_of(data.sizes().data(), data.dim(), data.get_device_index());
  cufft::execute(transform, reinterpret_cast<float2*>(call.floats(data, "data", data.numel())),
                 call.data(workspace, "workspace", int64_t(cufft::workspace_bytes(transform))),
                 inverse, call.stream());
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def(
      "hyena_filter(Tensor(a!) planes, Tensor[] weights, int first_pair, int[] radii, "
      "bool causal, bool precise) -> ()");
  m.def(
      "hyena_project_gate(Tensor(a!) planes, Tensor x, Tensor qkv_weight, Tensor short_conv, "
      "Tensor norm_weight, Tensor norm_bias, float eps, bool causal) -> ()");
  m.def(
      "hyena_output_project(Tensor(a!) y, Tensor planes, Tensor x, Tensor qkv_weight, "
      "Tensor short_conv, Tensor out_weight, bool causal) -> ()");
  m.def(
      "hyena_gate(Tensor(a!) planes, Tensor qkv, Tensor short_conv, Tensor norm_weight, "
      "Tensor norm_bias, float eps, bool causal) -> ()");
  m.def(
      "hyena_output_gate(Tensor(a!) gated, Tensor planes, Tensor qkv, Tensor short_conv, "
      "bool causal) -> ()");
  m.def("spectral_product(Tensor(a!) signal, Tensor filter) -> ()");
  m.def("cufft(Tensor(a!) data, Tensor(b!) workspace, bool inverse) -> ()");
  m.def("cufft_workspace_bytes(int[] shape, int device) -> int");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CUDA, m) {
  m.impl("hyena_filter", TORCH_BOX(&filter_op));
  m.impl("hyena_project_gate", TORCH_BOX(&project_gate_op));
  m.impl("hyena_output_project", TORCH_BOX(&output_project_op));
  m.impl("hyena_gate", TORCH_BOX(&gate_op));
  m.impl("hyena_output_gate", TORCH_BOX(&output_gate_op));
  m.impl("spectral_product", TORCH_BOX(&spectral_product_op));
  m.impl("cufft", TORCH_BOX(&cufft_op));
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CompositeExplicitAutograd, m) {
  m.impl("cufft_workspace_bytes", TORCH_BOX(&cufft_workspace_op));
}

}  // namespace seqsweep::hyena
