// Registers the kernels under torch.ops.seqsweep. Each op checks all that its kernel relies on.

#include "common/binding.h"

#include <optional>
#include <string>

#include "low_precision/gemm/launch.h"

namespace seqsweep::gemm {
namespace {

using torch::headeronly::ScalarType;

const uint8_t* operand(const Tensor& tensor, const char* name, int32_t device) {
  STD_TORCH_CHECK(tensor.is_cuda() && tensor.get_device_index() == device, name,
                  " must be on cuda:", device);
  STD_TORCH_CHECK(tensor.scalar_type() == ScalarType::Float8_e4m3fn, name, " must be e4m3");
  STD_TORCH_CHECK(tensor.dim() == 2 && tensor.is_contiguous(), name,
                  " must be a contiguous matrix");
  STD_TORCH_CHECK(tensor.size(0) <= kLongestAxis && tensor.size(1) <= kLongestAxis, name,
                  " has an axis longer than 2^30");
  return static_cast<const uint8_t*>(tensor.data_ptr());
}

Product product_of(const Tensor& x, const Tensor& w) {
  Product p = {.x = operand(x, "x", x.get_device_index()),
               .w = operand(w, "w", x.get_device_index())};
  STD_TORCH_CHECK(x.size(1) == w.size(1), "x and w differ in k");
  p.m = int(x.size(0));
  p.k = int(x.size(1));
  p.n = int(w.size(0));
  return p;
}

Gpu gpu_of(const Tensor& tensor) {
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    const cudaError_t status = cudaDeviceGetAttribute(&value, which, tensor.get_device_index());
    STD_TORCH_CHECK(status == cudaSuccess, "CUDA error: ", cudaGetErrorString(status));
    return value;
  };
  STD_TORCH_CHECK(attribute(cudaDevAttrComputeCapabilityMajor) >= 9,
                  "fp8_linear needs compute capability 9.0 or later");
  return {attribute(cudaDevAttrMultiProcessorCount),
          attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)};
}

const Tile& chosen_tile(const Product& p, Gpu gpu, const std::optional<std::string>& name) {
  if (!name) return tile_for(p, gpu);
  for (const Tile& tile : tiles()) {
    if (tile.name == *name && tile.takes(p, gpu)) return tile;
  }
  STD_TORCH_CHECK(false, "there is no tile ", *name, " for these operands on this GPU");
}

void linear_op(Tensor out, Tensor x, Tensor w, double alpha, std::optional<std::string> name) {
  Product p = product_of(x, w);
  STD_TORCH_CHECK(out.is_cuda() && out.get_device_index() == x.get_device_index(),
                  "out must be on the device of x");
  STD_TORCH_CHECK(out.scalar_type() == ScalarType::BFloat16 && out.is_contiguous(),
                  "out must be contiguous bf16");
  STD_TORCH_CHECK(out.dim() == 2 && out.size(0) == p.m && out.size(1) == p.n, "out must be [", p.m,
                  ", ", p.n, "]");
  p.out = out.data_ptr();
  p.alpha = float(alpha);
  const Call call(x);
  const Tile& tile = chosen_tile(p, gpu_of(x), name);
  if (out.numel() > 0) tile.launch(p, call.stream());
}

// The names of the tiles that take these operands, with spaces between. The first is the choice.
std::string tiles_op(Tensor x, Tensor w) {
  const Product p = product_of(x, w);
  const Gpu gpu = gpu_of(x);
  const Tile& choice = tile_for(p, gpu);
  std::string names = choice.name;
  for (const Tile& tile : tiles()) {
    if (&tile != &choice && tile.takes(p, gpu)) names += " " + tile.name;
  }
  return names;
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def("fp8_linear(Tensor(a!) out, Tensor x, Tensor w, float alpha, str? tile) -> ()");
  m.def("fp8_linear_tiles(Tensor x, Tensor w) -> str");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CUDA, m) {
  m.impl("fp8_linear", TORCH_BOX(&linear_op));
  m.impl("fp8_linear_tiles", TORCH_BOX(&tiles_op));
}

}  // namespace seqsweep::gemm
