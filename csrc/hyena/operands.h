// Checks the operands that both of Hyena's libraries take.
#pragma once

#include <vector>

#include "hyena/layer.h"
#include "long_conv/tiled/operands.h"

namespace seqsweep::hyena {

constexpr int kMostChannels = 1 << 22;

inline void* data_of(const Call& call, const Tensor& tensor, const char* name, Values values,
                     int64_t count) {
  check_values(tensor, name, values);
  return call.data(tensor, name, count);
}

inline Planes planes_of(const Call& call, const Tensor& tensor, const char* name,
                        int row_multiple) {
  STD_TORCH_CHECK(tensor.dim() == kRank + 2, name, " must be [batch, channels] and ", kRank,
                  " more axes");
  const auto extent = [&](int from_end) {
    return from_end > kRank ? 1 : counted(tensor.size(kRank + 2 - from_end), "tokens on an axis");
  };
  const Planes planes{data_of(call, tensor, name, kPlaneValues, tensor.numel()),
                      counted(tensor.size(0), "samples"),
                      counted(tensor.size(1), "channels"),
                      {extent(3), extent(2), extent(1)}};
  STD_TORCH_CHECK(planes.channels <= kMostChannels, name, " has more than 2^22 channels");
  STD_TORCH_CHECK(planes.size.x % row_multiple == 0, "the last axis of ", name,
                  " must be a multiple of ", row_multiple);
  return planes;
}

inline Planes signal_of(const Call& call, const Tensor& tensor, const char* name) {
  return planes_of(call, tensor, name, kAlignment);
}

inline int64_t tokens_in(Planes planes) { return planes.batch * planes.size.volume(); }

inline Norm norm_of(const Call& call, Planes u, const Tensor& weight,
                    const std::optional<Tensor>& bias, double eps) {
  return {call.weights(weight, "a norm's weight", u.channels),
          bias ? call.weights(*bias, "a norm's bias", u.channels) : nullptr, u.channels,
          float(eps)};
}

inline WideInput wide_input(const Call& call, Planes planes, const Tensor& qkv,
                            const Tensor& short_conv) {
  STD_TORCH_CHECK(qkv.dim() == 2 && qkv.size(1) >= tokens_in(planes) && qkv.size(1) % kRun == 0,
                  "the rows of qkv must hold all tokens, and be a multiple of ", kRun);
  const int64_t pitch = qkv.size(1), rows = 3 * planes.channels;
  return {data_of(call, qkv, "qkv", kTokenValues, rows * pitch), pitch,
          call.weights(short_conv, "short_conv", rows * kTaps)};
}

inline Network network_of(const Call& call, const Tensor& taps_tensor,
                          const std::vector<Tensor>& weights, const std::vector<int64_t>& radii) {
  const int64_t channels = taps_tensor.size(1);
  STD_TORCH_CHECK(taps_tensor.size(0) == 1, "the taps must have a batch of 1");
  STD_TORCH_CHECK(weights.size() == 8 + kGated,
                  "weights must be four weights and biases, and any mask's");
  STD_TORCH_CHECK(int(radii.size()) == kRank, "there must be one radius for each axis");
  const auto linear = [&](int layer, int64_t inputs, int64_t outputs) {
    return Linear{call.weights(weights[2 * layer], "a filter weight", outputs * inputs),
                  call.weights(weights[2 * layer + 1], "a filter bias", outputs)};
  };
  const auto radius = [&](int from_end) {
    if (from_end > kRank) return 0;
    const int64_t value = radii[kRank - from_end];
    const int64_t count = (kCausal ? 1 : 2) * value + 1,
                  extent = taps_tensor.size(kRank + 2 - from_end);
    STD_TORCH_CHECK(value >= 0 && (from_end == 1 ? count <= extent : count == extent),
                    "the taps do not match the radii");
    return int(value);
  };
  return {linear(0, kRank, kFilterWidth),
          linear(1, kFilterWidth, kFilterWidth),
          linear(2, kFilterWidth, kFilterWidth),
          linear(3, kFilterWidth, channels),
          kGated ? call.weights(weights[8], "the mask's deviations", kRank * channels) : nullptr,
          {radius(3), radius(2), radius(1)}};
}

}  // namespace seqsweep::hyena
