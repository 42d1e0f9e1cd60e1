// Makes a recorded list of op calls, so that Python pays for one. It has no kernel of its own.
//
// A program is int64 words on the host, written by sweep/ops/replay/program.py. A list is its
// length and then its items.
//
//   program:  a list of operands, a list of views, a list of calls
//   operand:  whether it is 16-byte aligned, and a layout
//   view:     the tensor that it lies in, its offset there in bytes, and a layout
//   layout:   a dtype, the number of axes, the sizes, the strides
//   call:     the op's name and overload as lists of words, how many tensors it returns, and a list
//             of arguments
//   argument: a Kind, and then a word, a tensor, one more argument, or a list of arguments
//
// Tensors are numbered: the operands, the result, the workspace, the views.

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>
#include <torch/headeronly/util/Exception.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "replay/graphs.h"

namespace seqsweep::replay {
namespace {

using torch::stable::Tensor;
using torch::stable::detail::from;

enum Outcome : int64_t { kDone, kOtherOperands, kFailed };
enum Kind : int64_t { kWord, kTensor, kPresent, kList };

class Reader {
 public:
  explicit Reader(const Tensor& program) {
    STD_TORCH_CHECK(program.is_cpu() && program.is_contiguous() &&
                        program.scalar_type() == torch::headeronly::ScalarType::Long,
                    "a program must be contiguous int64 on the host");
    next_ = static_cast<const int64_t*>(program.data_ptr());
    left_ = program.numel();
  }

  const int64_t* words(int64_t count) {
    STD_TORCH_CHECK(count >= 0 && count <= left_, "the program ends too early");
    left_ -= count;
    return (next_ += count) - count;
  }

  int64_t word() { return *words(1); }

  const char* text() {
    const int64_t count = word();
    const char* const start = reinterpret_cast<const char*>(words(count));
    STD_TORCH_CHECK(count > 0 && start[count * sizeof(int64_t) - 1] == 0, "a name has no end");
    return start;
  }

 private:
  const int64_t* next_;
  int64_t left_;
};

struct Layout {
  explicit Layout(Reader& program)
      : dtype(dtype_at(program.word())),
        axes(program.word()),
        sizes(program.words(axes)),
        strides(program.words(axes)) {}

  static int32_t dtype_at(int64_t index) {
    static const std::vector<int32_t> dtypes{aoti_torch_dtype_float32(), aoti_torch_dtype_float16(),
                                             aoti_torch_dtype_bfloat16()};
    return dtypes.at(index);
  }

  bool is_that_of(const Tensor& tensor) const {
    int32_t own;
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_dtype(tensor.get(), &own));
    return own == dtype && tensor.dim() == axes &&
           std::equal(sizes, sizes + axes, tensor.sizes().begin()) &&
           std::equal(strides, strides + axes, tensor.strides().begin());
  }

  int32_t dtype;
  int64_t axes;
  const int64_t *sizes, *strides;
};

bool are_as_recorded(Reader& program, const std::vector<Tensor>& operands, const Tensor& result) {
  if (program.word() != int64_t(operands.size())) return false;
  const bool on_cuda = result.is_cuda();
  const auto device = result.get_device_index();
  return std::all_of(operands.begin(), operands.end(), [&](const Tensor& operand) {
    const bool aligned = program.word();
    return Layout(program).is_that_of(operand) && operand.is_cuda() == on_cuda &&
           operand.get_device_index() == device &&
           (reinterpret_cast<uintptr_t>(operand.data_ptr()) % 16 == 0) == aligned;
  });
}

// Only in the workspace may a view have a dtype of its own.
Tensor view(Reader& program, const std::vector<Tensor>& tensors, int64_t workspace) {
  const int64_t index = program.word(), offset = program.word();
  const Layout layout(program);
  const AtenTensorHandle whole = tensors.at(index).get();
  AtenTensorHandle part;
  if (index == workspace) {
    TORCH_ERROR_CODE_CHECK(aoti_torch__alloc_from_pool(whole, offset, layout.dtype, layout.axes,
                                                       layout.sizes, layout.strides, &part));
  } else {
    const int64_t values = offset / aoti_torch_dtype_element_size(layout.dtype);
    TORCH_ERROR_CODE_CHECK(aoti_torch__reinterpret_tensor(whole, layout.axes, layout.sizes,
                                                          layout.strides, values, &part));
  }
  return Tensor(part);
}

// The dispatcher takes over whatever this allocates.
StableIValue argument(Reader& program, const std::vector<Tensor>& tensors) {
  switch (program.word()) {
    case kWord:
      return from(program.word());
    case kTensor:
      return from(tensors.at(program.word()));
    case kPresent:
      return from(std::optional<StableIValue>(argument(program, tensors)));
    default:
      std::vector<StableIValue> items(program.word());
      for (StableIValue& item : items) item = argument(program, tensors);
      return from(items);
  }
}

// From the program's views on. `tensors` ends in the workspace.
bool make_calls(Reader program, std::vector<Tensor> tensors) {
  const int64_t workspace = tensors.size() - 1, views = program.word();
  tensors.reserve(tensors.size() + views);
  for (int64_t i = 0; i < views; ++i) tensors.push_back(view(program, tensors, workspace));
  std::vector<StableIValue> stack;
  for (int64_t calls = program.word(); calls > 0; --calls) {
    const char* const name = program.text();
    const char* const overload = program.text();
    const int64_t returned = program.word();
    stack.resize(program.word());
    for (StableIValue& value : stack) value = argument(program, tensors);
    if (torch_call_dispatcher(name, overload, stack.data(), TORCH_ABI_VERSION)) return false;
    for (int64_t i = 0; i < returned; ++i) torch::stable::detail::to<Tensor>(stack.at(i));
  }
  return true;
}

// `serial` tells this program from all others. With 0 it does not become a CUDA graph.
// An error's type, and in some versions its text, would be lost on the way back to Python.
int64_t replay(Tensor result, Tensor workspace, std::vector<Tensor> tensors, Tensor words,
               int64_t serial) {
  Reader program(words);
  if (!are_as_recorded(program, tensors, result)) return kOtherOperands;
  tensors.insert(tensors.end(), {result, workspace});
  const auto launches = [&] { return make_calls(program, tensors); };
  if (serial == 0 || !result.is_cuda()) return launches() ? kDone : kFailed;
  std::vector<intptr_t> key = {serial};
  for (const Tensor& tensor : tensors) key.push_back(reinterpret_cast<intptr_t>(tensor.data_ptr()));
  return launch_repeatedly(result, key, launches) ? kDone : kFailed;
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def(
      "replay(Tensor(a!) result, Tensor(b!) workspace, Tensor[] operands, Tensor program, "
      "int serial) -> int");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CompositeExplicitAutograd, m) {
  m.impl("replay", TORCH_BOX(&replay));
}

}  // namespace seqsweep::replay
