// Shows CPU tensors to a binding as those of cuda:0. The linker's --wrap sends its calls here.

#include <torch/csrc/inductor/aoti_torch/c/shim.h>

#include <cstring>

#include "internal.h"

namespace {

int open_guards;

int32_t current_stream(int32_t, void** stream) { return *stream = nullptr, 0; }

// A kernel may touch the tensors whose address its op has asked for, and no others.
AOTITorchError operand(AtenTensorHandle tensor, void** data) {
  int64_t axes, *sizes, *strides, span = 1;
  int32_t dtype;
  if (aoti_torch_get_data_ptr(tensor, data) || aoti_torch_get_dim(tensor, &axes) ||
      aoti_torch_get_sizes(tensor, &sizes) || aoti_torch_get_strides(tensor, &strides) ||
      aoti_torch_get_dtype(tensor, &dtype)) {
    return AOTI_TORCH_FAILURE;
  }
  for (int64_t axis = 0; axis < axes; ++axis) {
    if (sizes[axis] == 0) return AOTI_TORCH_SUCCESS;
    span += (sizes[axis] - 1) * strides[axis];
  }
  emulator::add_operand(*data, span * aoti_torch_dtype_element_size(dtype));
  return AOTI_TORCH_SUCCESS;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int32_t __wrap_aoti_torch_device_type_cuda() { return aoti_torch_device_type_cpu(); }

AOTITorchError __wrap_aoti_torch_get_device_index(AtenTensorHandle, int32_t* index) {
  return *index = 0, AOTI_TORCH_SUCCESS;
}

AOTITorchError __wrap_aoti_torch_get_data_ptr(AtenTensorHandle tensor, void** data) {
  return operand(tensor, data);
}

AOTITorchError __wrap_torch_get_mutable_data_ptr(AtenTensorHandle tensor, void** data) {
  return operand(tensor, data);
}

AOTITorchError __wrap_torch_get_const_data_ptr(AtenTensorHandle tensor, void** data) {
  return operand(tensor, data);
}

AOTITorchError __wrap_aoti_torch_create_device_guard(int32_t, void** guard) {
  ++open_guards;
  return *guard = &open_guards, AOTI_TORCH_SUCCESS;
}

AOTITorchError __wrap_aoti_torch_delete_device_guard(void*) {
  if (--open_guards == 0) emulator::forget_operands();
  return AOTI_TORCH_SUCCESS;
}

AOTITorchError __wrap_aoti_torch_library_init_impl(const char* space, const char* key,
                                                   const char* file, uint32_t line,
                                                   TorchLibraryHandle* library) {
  return aoti_torch_library_init_impl(space, strcmp(key, "CUDA") ? key : "CPU", file, line,
                                      library);
}

void* __wrap_dlopen(const char*, int) { return &open_guards; }

void* __wrap_dlsym(void*, const char* name) {
  const bool known = !strcmp(name, "aoti_torch_get_current_cuda_stream");
  return known ? reinterpret_cast<void*>(current_stream) : nullptr;
}
}
#pragma GCC visibility pop
