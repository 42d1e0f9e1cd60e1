#include "common/binding.h"

namespace seqsweep::planted {

void run(float* out, const float* in, int fault);

void reverse_op(Tensor out, Tensor in, int64_t fault) {
  const Call call(out);
  run(call.floats(out, "out", 64), call.floats(in, "in", 64), int(fault));
}

STABLE_TORCH_LIBRARY_FRAGMENT(planted, m) {
  m.def("reverse(Tensor(a!) out, Tensor values, int fault) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(planted, CUDA, m) { m.impl("reverse", TORCH_BOX(&reverse_op)); }

}  // namespace seqsweep::planted
