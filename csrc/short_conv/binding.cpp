// Registers the kernels under torch.ops.seqsweep. Each op checks all that its kernel relies on.

#include "common/binding.h"

#include <optional>

#include "short_conv/launch.h"

namespace seqsweep::short_conv {
namespace {

void* address(const Tensor& tensor, const char* name, const Tensor& x) {
  STD_TORCH_CHECK(tensor.is_cuda() && tensor.get_device_index() == x.get_device_index() &&
                      tensor.scalar_type() == x.scalar_type(),
                  name, " must have the GPU and the dtype of x");
  return tensor.data_ptr();
}

void* parameter(const Tensor& tensor, const char* name, const Tensor& x, int64_t per_channel) {
  STD_TORCH_CHECK(tensor.is_contiguous() && tensor.numel() == x.size(1) * per_channel, name,
                  " must be contiguous, with ", per_channel, " values a channel");
  return address(tensor, name, x);
}

Rows rows_of(const Tensor& tensor, const char* name, const Tensor& x) {
  STD_TORCH_CHECK(tensor.sizes().equals(x.sizes()), name, " must have the shape of x");
  STD_TORCH_CHECK(tensor.stride(2) == 1 || x.size(2) == 1, name, " must have contiguous rows");
  return {address(tensor, name, x), tensor.stride(0), tensor.stride(1)};
}

void* result(const Call& call, const Tensor& tensor, const char* name, const Tensor& x) {
  address(tensor, name, x);
  return call.data(tensor, name, x.numel());
}

// Its weight is left for the caller to fill in.
Problem shape_of(const Tensor& x, int64_t width) {
  STD_TORCH_CHECK(x.dim() == 3 && x.numel() > 0, "x must be [batch, channels, length], not empty");
  STD_TORCH_CHECK(width >= 2 && width <= kMostTaps, "the width must be from 2 to ", kMostTaps);
  return {dtype_of(x, "x"), x.size(0), x.size(1), x.size(2), int(width), nullptr};
}

Problem problem_of(const Tensor& x, const Tensor& weight) {
  STD_TORCH_CHECK(weight.dim() == 2, "weight must be [channels, width]");
  Problem problem = shape_of(x, weight.size(1));
  problem.weight = parameter(weight, "weight", x, problem.width);
  return problem;
}

void forward_op(Tensor y, Tensor x, Tensor weight, std::optional<Tensor> bias) {
  const Call call(x);
  const Problem problem = problem_of(x, weight);
  forward(problem, rows_of(x, "x", x), bias ? parameter(*bias, "bias", x, 1) : nullptr,
          result(call, y, "y", x), call.stream());
}

int64_t scratch_op(Tensor x) { return scratch_size(shape_of(x, kMostTaps)); }

void backward_op(Tensor grad_x, Tensor grad_weight, Tensor grad_bias, Tensor scratch, Tensor grad,
                 Tensor x, Tensor weight) {
  const Call call(x);
  const Problem problem = problem_of(x, weight);
  backward(problem, rows_of(grad, "grad", x), rows_of(x, "x", x), result(call, grad_x, "grad_x", x),
           parameter(grad_weight, "grad_weight", x, problem.width),
           parameter(grad_bias, "grad_bias", x, 1),
           call.floats(scratch, "scratch", scratch_size(problem)), call.stream());
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def("causal_conv1d_into(Tensor(a!) y, Tensor x, Tensor weight, Tensor? bias) -> ()");
  m.def("causal_conv1d_scratch_size(Tensor x) -> int");
  m.def(
      "causal_conv1d_gradients_into(Tensor(a!) grad_x, Tensor(b!) grad_weight, "
      "Tensor(c!) grad_bias, Tensor(d!) scratch, Tensor grad, Tensor x, Tensor weight) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CUDA, m) {
  m.impl("causal_conv1d_into", TORCH_BOX(&forward_op));
  m.impl("causal_conv1d_scratch_size", TORCH_BOX(&scratch_op));
  m.impl("causal_conv1d_gradients_into", TORCH_BOX(&backward_op));
}

}  // namespace seqsweep::short_conv
