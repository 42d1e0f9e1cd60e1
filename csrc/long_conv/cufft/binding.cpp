// Registers the kernels under torch.ops.seqsweep. Each op checks all that its kernel relies on.

#include "common/binding.h"

#include <vector>

#include "long_conv/cufft/cufft.h"
#include "long_conv/cufft/planes.h"

namespace seqsweep::cufft {
namespace {

// A position along an axis has 32 bits. Offsets into tensors have 64.
constexpr int64_t kLongestAxis = (int64_t{1} << 31) - 1;

Int3 from_axes(const int64_t* values, int rank) {
  int axes[] = {1, 1, 1};
  for (int axis = 0; axis < rank; ++axis) {
    STD_TORCH_CHECK(values[axis] >= 1 && values[axis] <= kLongestAxis, "an axis of ", values[axis],
                    " is out of range");
    axes[3 - rank + axis] = int(values[axis]);
  }
  return {axes[0], axes[1], axes[2]};
}

Planes planes_of(const Call& call, const Tensor& tensor) {
  const int rank = int(tensor.dim()) - 3;
  STD_TORCH_CHECK(rank >= 1 && rank <= 3 && tensor.size(rank + 2) == 2 && tensor.numel() > 0,
                  "planes must be [pairs, batch, *size, 2] with 1 to 3 sizes");
  const Int3 size = from_axes(tensor.sizes().data() + 2, rank);
  STD_TORCH_CHECK(size.x % 2 == 0, "the planes' last size must be even");
  return {reinterpret_cast<float2*>(call.floats(tensor, "planes", tensor.numel())), rank,
          int(tensor.size(0)), tensor.size(1), size};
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

Transform transform_of(const int64_t* shape, size_t axes, int32_t device) {
  STD_TORCH_CHECK(axes >= 3 && axes <= 5 && shape[axes - 1] == 2,
                  "the data must be [batch, *size, 2] with 1 to 3 sizes");
  return {device, shape[0], {shape + 1, shape + axes - 1}};
}

int64_t cufft_workspace_op(std::vector<int64_t> shape, int64_t device) {
  const Call call{int32_t(device)};
  return int64_t(workspace_bytes(transform_of(shape.data(), shape.size(), int32_t(device))));
}

void cufft_op(Tensor data, Tensor workspace, bool inverse) {
  const Call call(data);
  STD_TORCH_CHECK(workspace.element_size() == 1, "the workspace must be of bytes");
  const auto transform = transform_of(data.sizes().data(), data.dim(), data.get_device_index());
  execute(transform, reinterpret_cast<float2*>(call.floats(data, "data", data.numel())),
          call.data(workspace, "workspace", int64_t(workspace_bytes(transform))), inverse,
          call.stream());
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def("spectral_product(Tensor(a!) signal, Tensor filter) -> ()");
  m.def("cufft(Tensor(a!) data, Tensor(b!) workspace, bool inverse) -> ()");
  m.def("cufft_workspace_bytes(int[] shape, int device) -> int");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CUDA, m) {
  m.impl("spectral_product", TORCH_BOX(&spectral_product_op));
  m.impl("cufft", TORCH_BOX(&cufft_op));
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CompositeExplicitAutograd, m) {
  m.impl("cufft_workspace_bytes", TORCH_BOX(&cufft_workspace_op));
}

}  // namespace seqsweep::cufft
