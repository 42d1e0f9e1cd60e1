// Registers one tile's kernels under torch.ops.seqsweep. Each op checks all that its kernel relies
// on.

#include "common/binding.h"

#include <optional>
#include <vector>

#include "long_conv/fused/launch.h"

namespace seqsweep::fused {
namespace {

void* operand(const Call& call, const Tensor& tensor, const char* name, Dtype dtype,
              int64_t count) {
  STD_TORCH_CHECK(dtype_of(tensor, name) == dtype, name, " has not the dtype of this binary");
  return call.address(tensor, name, count);
}

void* signal(const Call& call, const Tensor& tensor, const char* name, const Tensor& u) {
  return operand(call, tensor, name, kSignalDtype, u.numel());
}

void check_axis(int64_t size, int64_t taps, int64_t center, int live, int padded) {
  STD_TORCH_CHECK(kExact ? size == live : size <= live, "an extent of ", size,
                  " is not for a tile made for ", live);
  STD_TORCH_CHECK(center >= 0 && center < taps, "the centre must be one of the taps");
  STD_TORCH_CHECK(taps <= padded && size + center <= padded && size + taps - 1 - center <= padded,
                  "the convolution would wrap round in a tile of ", padded);
}

Problem problem_of(const Call& call, const Tensor& u, const Tensor& h,
                   const std::optional<Tensor>& shortcut, const std::vector<int64_t>& center,
                   int64_t group_size) {
  STD_TORCH_CHECK(u.dim() == kRank + 2 && h.dim() == kRank + 2 && center.size() == kRank &&
                      u.numel() > 0 && h.size(1) == u.size(1),
                  "u and h must be [., channels, ...] with ", kRank, " axes, and not empty");
  const int64_t batch = u.size(0), channels = u.size(1);
  const bool shared = h.size(0) == 1;
  STD_TORCH_CHECK(group_size >= 1 && group_size <= INT32_MAX, "group_size is out of range");
  STD_TORCH_CHECK(shared || (h.size(0) == batch && group_size == 1),
                  "h must be one filter, or one for each sample in groups of 1");
  check_axis(u.size(2), h.size(2), center[0], kLive.y, kPadded.y);
  if (kRank == 2) check_axis(u.size(3), h.size(3), center[1], kLive.x, kPadded.x);
  const auto extents = [](const Tensor& tensor) {
    return Int2{int(tensor.size(2)), kRank == 2 ? int(tensor.size(3)) : 1};
  };
  return {batch,
          channels,
          group_size,
          extents(u),
          extents(h),
          {int(center[0]), kRank == 2 ? int(center[1]) : 0},
          operand(call, h, "h", kFilterDtype, h.numel()),
          shared,
          shortcut ? operand(call, *shortcut, "shortcut", kFilterDtype, channels) : nullptr};
}

void forward_op(Tensor y, Tensor u, Tensor h, std::optional<Tensor> shortcut,
                std::vector<int64_t> center, int64_t group_size) {
  const Call call(u);
  forward(problem_of(call, u, h, shortcut, center, group_size), signal(call, u, "u", u),
          signal(call, y, "y", u), call.stream());
}

void backward_op(std::optional<Tensor> grad_u, Tensor grad_h, Tensor grad_shortcut, Tensor grad,
                 Tensor u, Tensor h, std::optional<Tensor> shortcut, std::vector<int64_t> center,
                 int64_t group_size) {
  const Call call(u);
  const Problem problem = problem_of(call, u, h, shortcut, center, group_size);
  const int64_t rows = problem.groups() * problem.channels;
  const bool wide = dtype_of(grad_h, "grad_h") == Dtype::kFloat32;
  const Dtype dtype = wide ? Dtype::kFloat32 : kFilterDtype;
  const Gradients gradients{grad_u ? signal(call, *grad_u, "grad_u", u) : nullptr,
                            operand(call, grad_h, "grad_h", dtype, rows * problem.taps.area()),
                            operand(call, grad_shortcut, "grad_shortcut", dtype, rows), wide};
  const auto input = [&](const Tensor& tensor, const char* name) {
    void* const start = signal(call, tensor, name, u);
    return kStaged ? call.data(tensor, name, u.numel()) : start;
  };
  backward(problem, input(grad, "grad"), input(u, "u"), gradients, call.stream());
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def(SEQSWEEP_OP("fused_conv") "(Tensor(a!) y, Tensor u, Tensor h, Tensor? shortcut, "
                                  "int[] center, int group_size) -> ()");
  m.def(SEQSWEEP_OP("fused_conv_backward") "(Tensor(a!)? grad_u, Tensor(b!) grad_h, "
                                           "Tensor(c!) grad_shortcut, Tensor grad, Tensor u, "
                                           "Tensor h, Tensor? shortcut, int[] center, "
                                           "int group_size) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CUDA, m) {
  m.impl(SEQSWEEP_OP("fused_conv"), TORCH_BOX(&forward_op));
  m.impl(SEQSWEEP_OP("fused_conv_backward"), TORCH_BOX(&backward_op));
}

}  // namespace seqsweep::fused
