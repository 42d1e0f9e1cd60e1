// What every binding needs of PyTorch's stable ABI: the device, the stream and checked operands.
#pragma once

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>
#include <torch/headeronly/core/ScalarType.h>
#include <torch/headeronly/util/Exception.h>

#include <cstdint>

#include "common/dtype.h"

// An op's name as a string literal. In a specialised library it ends in the constants, so that any
// number of them load side by side: m.def(SEQSWEEP_OP("rows") "(Tensor(a!) out) -> ()").
#ifdef SEQSWEEP_SUFFIX
#define SEQSWEEP_QUOTED(text) #text
#define SEQSWEEP_EXPANDED(macro) SEQSWEEP_QUOTED(macro)
#define SEQSWEEP_OP(name) name SEQSWEEP_EXPANDED(SEQSWEEP_SUFFIX)
#else
#define SEQSWEEP_OP(name) name
#endif

namespace seqsweep {

using torch::stable::Tensor;

// A function of libtorch_cuda, or of a library that it links, such as cuFFT. Looking it up at run
// time finds the very copy that torch uses, and lets a binding build and load without either.
template <typename Function>
Function* torch_cuda_function(const char* name) {
  static void* const library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  STD_TORCH_CHECK(library != nullptr, "this torch has no CUDA support");
  void* const function = dlsym(library, name);
  STD_TORCH_CHECK(function != nullptr, "torch's CUDA libraries lack ", name);
  return reinterpret_cast<Function*>(function);
}

inline Dtype dtype_of(const Tensor& tensor, const char* name) {
  using torch::headeronly::ScalarType;
  const ScalarType type = tensor.scalar_type();
  if (type == ScalarType::Half) return Dtype::kFloat16;
  if (type == ScalarType::BFloat16) return Dtype::kBFloat16;
  STD_TORCH_CHECK(type == ScalarType::Float, name, " must be fp32, fp16 or bf16");
  return Dtype::kFloat32;
}

// One call of an op: makes its device current, and hands out pointers that kernels can trust.
class Call {
 public:
  explicit Call(int32_t device) : device_(device), guard_(device) {
    // The guard does nothing in a new thread whose device is 0, and leaves it with no context.
    const cudaError_t status = cudaSetDevice(device);
    STD_TORCH_CHECK(status == cudaSuccess, "CUDA error: ", cudaGetErrorString(status));
  }

  explicit Call(const Tensor& first) : Call(first.get_device_index()) {}

  cudaStream_t stream() const {
    static auto* const current =
        torch_cuda_function<int32_t(int32_t, void**)>("aoti_torch_get_current_cuda_stream");
    void* stream = nullptr;
    STD_TORCH_CHECK(current(device_, &stream) == 0, "torch gave no current stream");
    return static_cast<cudaStream_t>(stream);
  }

  // Activations, which kernels move 16 bytes at a time.
  void* data(const Tensor& tensor, const char* name, int64_t count) const {
    void* const start = address(tensor, name, count);
    STD_TORCH_CHECK(reinterpret_cast<uintptr_t>(start) % 16 == 0, name, " must be 16-byte aligned");
    return start;
  }

  float* floats(const Tensor& tensor, const char* name, int64_t count) const {
    STD_TORCH_CHECK(dtype_of(tensor, name) == Dtype::kFloat32, name, " must be fp32");
    return static_cast<float*>(data(tensor, name, count));
  }

  // Parameters may be views into a flat buffer, so kernels read them one value at a time.
  const float* weights(const Tensor& tensor, const char* name, int64_t count) const {
    STD_TORCH_CHECK(dtype_of(tensor, name) == Dtype::kFloat32, name, " must be fp32");
    return static_cast<const float*>(address(tensor, name, count));
  }

  // Values that kernels move one at a time.
  void* address(const Tensor& tensor, const char* name, int64_t count) const {
    STD_TORCH_CHECK(tensor.is_cuda() && tensor.get_device_index() == device_, name,
                    " must be on cuda:", device_);
    STD_TORCH_CHECK(tensor.is_contiguous(), name, " must be contiguous");
    STD_TORCH_CHECK(tensor.numel() == count, name, " must have ", count, " elements, not ",
                    tensor.numel());
    return tensor.data_ptr();
  }

 private:
  int32_t device_;
  torch::stable::accelerator::DeviceGuard guard_;
};

}  // namespace seqsweep
