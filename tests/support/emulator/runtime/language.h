// CUDA C++ for g++, included before each .cu file. The types are the toolkit's own. The words that
// begin with EMULATED_ are left for rewriting.py.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <type_traits>

#include "emulator.h"
#include "intrinsics.h"

#undef __shared__
#undef __launch_bounds__
#undef __forceinline__
#undef __grid_constant__
#undef __maxnreg__
#define __shared__ EMULATED_SHARED
#define __launch_bounds__(...) EMULATED_BOUNDS(__VA_ARGS__)
#define __forceinline__ inline
#define __grid_constant__
#define __maxnreg__(count)
#define cudaLaunchKernelEx emulator::launch_extended

namespace emulator {

template <typename Variables>
Variables& shared() {
  static char key;
  return *static_cast<Variables*>(static_shared(&key, sizeof(Variables)));
}

inline void bound_threads(unsigned most, int = 0, int = 0) {
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  if (threads > most) fault("%u threads exceed the launch bound of %u", threads, most);
}

template <typename... Parameters>
const void* address_of(void (*kernel)(Parameters...), int) {
  return reinterpret_cast<const void*>(kernel);
}

// The closure lies on the host's stack, which a kernel may not touch. So each thread copies it.
template <typename Thread>
[[gnu::no_sanitize("thread")]] void run_copy(void* closure) {
  Thread thread = *static_cast<Thread*>(closure);
  thread();
}

template <typename Address, typename Kernel, typename... Arguments>
void launch(const char* name, Address address, Kernel kernel, Shape shape, Arguments... arguments) {
  const void* identity = nullptr;
  if constexpr (std::is_invocable_v<Address, int>) identity = address(0);
  auto thread = [=] { kernel(arguments...); };
  run(name, identity, shape, run_copy<decltype(thread)>, &thread);
}

// Launch attributes that only relax the order of kernels change nothing here.
template <typename... Parameters, typename... Arguments>
cudaError_t launch_extended(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                            Arguments... arguments) {
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    if (config->attrs[i].id != cudaLaunchAttributeProgrammaticStreamSerialization) {
      fault("the emulator lacks the launch attribute %d", int(config->attrs[i].id));
    }
  }
  launch(
      "a kernel", [=](int) { return address_of(kernel, 0); }, kernel,
      {config->gridDim, config->blockDim, config->dynamicSmemBytes}, arguments...);
  return cudaPeekAtLastError();
}

}  // namespace emulator

// The toolkit has this form for nvcc alone.
template <typename Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute attribute, int value) {
  return cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel), attribute, value);
}
