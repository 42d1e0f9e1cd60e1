// The few cuFFT calls that we need are declared here, so that building takes only nvcc.

#include "long_conv/cufft/cufft.h"

#include <map>
#include <mutex>

#include "common/binding.h"

namespace seqsweep::cufft {
namespace {

using Handle = int;
using Size = long long;

constexpr int kAllocFailed = 2;
constexpr int kComplexToComplex = 0x29;
constexpr int kForward = -1;
constexpr int kInverse = 1;

template <typename... Arguments>
class Function {
 public:
  explicit Function(const char* name)
      : name_(name), call_(torch_cuda_function<int(Arguments...)>(name)) {}

  void operator()(Arguments... arguments) const {
    const int status = call_(arguments...);
    STD_TORCH_CHECK(status != kAllocFailed, name_, " ran out of memory: CUFFT_ALLOC_FAILED");
    STD_TORCH_CHECK(status == 0, name_, " failed with cufftResult ", status);
  }

 private:
  const char* name_;
  int (*call_)(Arguments...);
};

struct Api {
  Function<Handle*> create{"cufftCreate"};
  Function<Handle> destroy{"cufftDestroy"};
  Function<Handle, int> set_auto_allocation{"cufftSetAutoAllocation"};
  Function<Handle, int, Size*, Size*, Size, Size, Size*, Size, Size, int, Size, size_t*> make_plan{
      "cufftMakePlanMany64"};
  Function<Handle, cudaStream_t> set_stream{"cufftSetStream"};
  Function<Handle, void*> set_work_area{"cufftSetWorkArea"};
  Function<Handle, float2*, float2*, int> execute{"cufftExecC2C"};
};

const Api& api() {
  static const Api functions;
  return functions;
}

struct Plan {
  Handle handle;
  size_t workspace_bytes;
};

Plan make_plan(Transform transform) {
  Plan plan{};
  api().create(&plan.handle);
  try {
    api().set_auto_allocation(plan.handle, 0);
    api().make_plan(plan.handle, int(transform.size.size()), transform.size.data(), nullptr, 1, 1,
                    nullptr, 1, 1, kComplexToComplex, transform.batch, &plan.workspace_bytes);
  } catch (...) {
    api().destroy(plan.handle);
    throw;
  }
  return plan;
}

// A plan's stream and work area are set for each call, so calls take turns.
std::mutex plans_mutex;

// Plans are kept for good: a CUDA graph may use one's tables at any later time.
const Plan& plan_for(const Transform& transform) {
  static std::map<Transform, Plan> plans;
  auto found = plans.find(transform);
  if (found == plans.end()) found = plans.emplace(transform, make_plan(transform)).first;
  return found->second;
}

}  // namespace

size_t workspace_bytes(const Transform& transform) {
  const std::lock_guard lock(plans_mutex);
  return plan_for(transform).workspace_bytes;
}

void execute(const Transform& transform, float2* data, void* workspace, bool inverse,
             cudaStream_t stream) {
  const std::lock_guard lock(plans_mutex);
  const Plan& plan = plan_for(transform);
  api().set_stream(plan.handle, stream);
  if (plan.workspace_bytes > 0) api().set_work_area(plan.handle, workspace);
  api().execute(plan.handle, data, data, inverse ? kInverse : kForward);
}

}  // namespace seqsweep::cufft
