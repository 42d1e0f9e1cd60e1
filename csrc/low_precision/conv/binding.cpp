// Registers the kernel under torch.ops.seqsweep. Each op checks all that the kernel relies on.

#include "common/binding.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "low_precision/conv/launch.h"

namespace seqsweep::conv {
namespace {

using torch::headeronly::ScalarType;
using Ints = std::vector<int64_t>;
using Optional = std::optional<Tensor>;

// These keep every coordinate, and the count of tiles or steps, within 32 bits. Offsets have 64.
constexpr int64_t kLongestAxis = 1 << 28, kLongestStep = 1 << 20,
                  kMostUnits = (1u << 31) - (1 << 16);
constexpr size_t kMostKnownShapes = 1024;

// The public ops word most of these faults better, from checks of their own.
[[gnu::noinline]] void require(bool holds, const char* subject, const char* demand) {
  STD_TORCH_CHECK(holds, "conv: ", subject, " must ", demand);
}

int one_of(const Ints& values, const char* name, int axis, int rank, int least) {
  require(values.size() == 1 || int(values.size()) == rank, name, "have one value, or one an axis");
  const int64_t value = values[values.size() == 1 ? 0 : axis];
  require(value >= least && value <= kLongestStep, name,
          "be at most 2^20, and at least 1 (padding: 0)");
  return int(value);
}

int extent(const Tensor& tensor, const char* name, int axis, int least = 1) {
  const int64_t size = tensor.size(axis);
  require(size >= least && size <= kLongestAxis, name, "have axes of 1 to 2^28");
  return int(size);
}

int32_t device_of(const Tensor& x) {
  require(x.is_cuda(), "x", "be on a GPU");
  return x.get_device_index();
}

// From the shapes alone. `Operation` compares every tensor with it.
Geometry geometry_of(const Tensor& x, const Tensor& w, const Optional& cached, const Ints& stride,
                     const Ints& padding, const Ints& dilation, Format format) {
  const int rank = int(x.dim()) - 2;
  require((rank == 2 || rank == 3) && w.dim() == x.dim(), "x and w", "both have 4 or 5 axes");
  require(!cached || (rank == 3 && cached->dim() == 5), "x and cached_frames", "have 5 axes");
  const int row_bytes = extent(x, "x", rank + 1);
  require(row_bytes % 16 == 0, "a position's channels", "fill a multiple of 16 bytes");
  Geometry g = {format, extent(x, "x", 0), row_bytes * (format == Format::kNvfp4 ? 2 : 1),
                extent(w, "w", 0), cached ? extent(*cached, "cached_frames", 1, 0) : 0};
  Axis* const axes[] = {&g.t, &g.y, &g.x};
  double tiles = double(g.batch) * ((g.out_channels + 31) / 32), steps = (g.in_channels + 63) / 64;
  for (int i = 0; i < rank; ++i) {
    Axis& axis = *axes[3 - rank + i];
    axis.input = extent(x, "x", 1 + i) + (i == 0 ? g.cached : 0);
    axis.taps = extent(w, "w", 1 + i);
    axis.stride = one_of(stride, "stride", i, rank, 1);
    axis.padding = one_of(padding, "padding", i, rank, 0);
    axis.dilation = one_of(dilation, "dilation", i, rank, 1);
    const int64_t room = axis.input + 2 * axis.padding - int64_t{axis.dilation} * (axis.taps - 1);
    require(room > 0, "the filter", "fit the padded input");
    axis.output = int((room - 1) / axis.stride + 1);
    tiles *= axis.output;
    steps *= axis.taps;
  }
  require(tiles <= kMostUnits, "the output's positions times ceil(Co / 32)", "be well under 2^31");
  require(steps <= kMostUnits, "the taps times ceil(Ci / 64)", "be well under 2^31");
  return g;
}

// Each thread keeps its own, so a call takes no lock.
const std::vector<Plan>& known_plans(const Geometry& g, int device) {
  struct Case {
    Geometry geometry;
    Gpu gpu;
  };
  using Key = std::array<int, sizeof(Case) / sizeof(int)>;
  thread_local std::map<Key, std::vector<Plan>> known;
  if (known.size() > kMostKnownShapes) known.clear();
  const Case wanted = {g, prepared_gpu(device)};
  std::vector<Plan>& plans = known[std::bit_cast<Key>(wanted)];
  if (plans.empty()) plans = plans_for(g, wanted.gpu);
  return plans;
}

// The tensors of one call.
class Operation {
 public:
  Operation(const Geometry& g, const Tensor& x)
      : g_(g), rank_(int(x.dim()) - 2), device_(device_of(x)), call_(device_) {}

  Operand frames(const Tensor& values, const Tensor* scales, const char* name, int count) const {
    return operand(values, scales, name, {g_.batch, count, g_.y.input, g_.x.input});
  }

  Operand weights(const Tensor& values, const Tensor* scales) const {
    return operand(values, scales, "w", {g_.out_channels, g_.t.taps, g_.y.taps, g_.x.taps});
  }

  Epilogue epilogue(const Tensor& out, const Optional& bias, const Optional& residual, double alpha,
                    const Optional& scale) const {
    Epilogue e = {.out = result(out, "out", residual.has_value()), .alpha = float(alpha)};
    if (residual) e.residual = result(*residual, "residual", true);
    if (bias) {
      require(bias->dim() == 1 && bias->size(0) == g_.out_channels, "bias", "be [Co]");
      e.bias = address(*bias, "bias", ScalarType::BFloat16, 2);
    }
    if (scale) {
      require(scale->numel() == 1, "alpha", "be one value");
      e.scale = static_cast<const float*>(address(*scale, "alpha", ScalarType::Float, 4));
    }
    return e;
  }

  void run(const Operands& operands, const Epilogue& e, bool fast_accum,
           const std::optional<std::string>& name) const {
    const std::vector<Plan>& plans = known_plans(g_, device_);
    const auto plan = std::find_if(plans.begin(), plans.end(),
                                   [&](const Plan& p) { return !name || name_of(p) == *name; });
    require(plan != plans.end(), "the plan", "be one of conv_plans");
    launch(g_, *plan, operands, e, fast_accum, call_.stream());
  }

 private:
  // `sizes` are those of 3D, of which 2D lacks the one at `time`.
  void check_shape(const Tensor& tensor, const char* name, std::array<int, 5> sizes,
                   int time = 1) const {
    bool fits = tensor.dim() == rank_ + 2;
    for (int axis = 0; fits && axis < rank_ + 2; ++axis) {
      fits = tensor.size(axis) == sizes[axis + (rank_ == 2 && axis >= time)];
    }
    require(fits, name, "have the shape that x and w imply");
  }

  void* address(const Tensor& tensor, const char* name, ScalarType type, int alignment) const {
    require(tensor.is_cuda() && tensor.get_device_index() == device_, name, "be on the GPU of x");
    require(tensor.scalar_type() == type, name, "have another dtype");
    require(tensor.is_contiguous(), name, "be contiguous");
    void* const start = tensor.data_ptr();
    require(reinterpret_cast<uintptr_t>(start) % alignment == 0, name,
            "start at a 16-byte boundary, as a clone of it does");
    return start;
  }

  Operand operand(const Tensor& values, const Tensor* scales, const char* name,
                  std::array<int, 4> rows) const {
    const auto part = [&](const Tensor& tensor, int channels_a_byte, ScalarType type, int aligned) {
      check_shape(tensor, name,
                  {rows[0], rows[1], rows[2], rows[3], g_.in_channels / channels_a_byte});
      return static_cast<const uint8_t*>(address(tensor, name, type, aligned));
    };
    if (!scales) return {part(values, 1, ScalarType::Float8_e4m3fn, 16), nullptr};
    return {part(values, 2, ScalarType::Byte, 16), part(*scales, 16, ScalarType::Float8_e4m3fn, 2)};
  }

  void* result(const Tensor& tensor, const char* name, bool channels_first) const {
    if (channels_first) {
      check_shape(tensor, name, {g_.batch, g_.out_channels, g_.t.output, g_.y.output, g_.x.output},
                  2);
    } else {
      check_shape(tensor, name, {g_.batch, g_.t.output, g_.y.output, g_.x.output, g_.out_channels});
    }
    return address(tensor, name, ScalarType::BFloat16, 2);
  }

  const Geometry& g_;
  int rank_;
  int32_t device_;
  Call call_;
};

void fp8_op(Tensor out, Tensor x, Tensor w, Optional bias, Optional cached, Optional residual,
            Ints stride, Ints padding, Ints dilation, double alpha, Optional scale, bool fast_accum,
            std::optional<std::string> plan) {
  const Geometry g = geometry_of(x, w, cached, stride, padding, dilation, Format::kFp8);
  const Operation op(g, x);
  op.run({op.frames(x, nullptr, "x", g.t.input - g.cached),
          cached ? op.frames(*cached, nullptr, "cached_frames", g.cached) : Operand{},
          op.weights(w, nullptr)},
         op.epilogue(out, bias, residual, alpha, scale), fast_accum, plan);
}

void nvfp4_op(Tensor out, Tensor x, Tensor x_scales, Tensor w, Tensor w_scales, Optional bias,
              Optional cached, Optional cached_scales, Optional residual, Ints stride, Ints padding,
              Ints dilation, double alpha, Optional scale, std::optional<std::string> plan) {
  require(cached.has_value() == cached_scales.has_value(), "cached_frames", "be a pair");
  const Geometry g = geometry_of(x, w, cached, stride, padding, dilation, Format::kNvfp4);
  const Operation op(g, x);
  op.run({op.frames(x, &x_scales, "x", g.t.input - g.cached),
          cached ? op.frames(*cached, &*cached_scales, "cached_frames", g.cached) : Operand{},
          op.weights(w, &w_scales)},
         op.epilogue(out, bias, residual, alpha, scale), false, plan);
}

// The names of the plans for these shapes, with spaces between. The first is the one that runs.
std::string plans_op(Tensor x, Tensor w, Optional cached, Ints stride, Ints padding,
                     Ints dilation) {
  const Format format = x.scalar_type() == ScalarType::Byte ? Format::kNvfp4 : Format::kFp8;
  const Geometry g = geometry_of(x, w, cached, stride, padding, dilation, format);
  const Call call(device_of(x));
  std::string names;
  for (const Plan& plan : known_plans(g, x.get_device_index())) {
    names += (names.empty() ? "" : " ") + name_of(plan);
  }
  return names;
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(seqsweep, m) {
  m.def(
      "fp8_conv(Tensor(a!) out, Tensor x, Tensor w, Tensor? bias, Tensor? cached, "
      "Tensor? residual, int[1] stride, int[1] padding, int[1] dilation, float alpha, "
      "Tensor? scale, bool fast_accum, str? plan=None) -> ()");
  m.def(
      "nvfp4_conv(Tensor(a!) out, Tensor x, Tensor x_scales, Tensor w, Tensor w_scales, "
      "Tensor? bias, Tensor? cached, Tensor? cached_scales, Tensor? residual, int[1] stride, "
      "int[1] padding, int[1] dilation, float alpha, Tensor? scale, str? plan=None) -> ()");
  m.def(
      "conv_plans(Tensor x, Tensor w, Tensor? cached, int[1] stride, int[1] padding, "
      "int[1] dilation) -> str");
}

STABLE_TORCH_LIBRARY_IMPL(seqsweep, CUDA, m) {
  m.impl("fp8_conv", TORCH_BOX(&fp8_op));
  m.impl("nvfp4_conv", TORCH_BOX(&nvfp4_op));
  m.impl("conv_plans", TORCH_BOX(&plans_op));
}

}  // namespace seqsweep::conv
