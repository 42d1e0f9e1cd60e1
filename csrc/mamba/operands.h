// Checks the operands that both of Mamba's libraries take.
#pragma once

#include <optional>
#include <vector>

#include "common/binding.h"
#include "mamba/launch.h"

namespace seqsweep::mamba {

// Leaves room to add a few chunks to a position in 32 bits. Offsets into tensors have 64.
constexpr int64_t kLongest = (int64_t{1} << 31) - (1 << 16);

inline void* values_of(const Call& call, const Tensor& tensor, const char* name, int64_t count) {
  STD_TORCH_CHECK(dtype_of(tensor, name) == kDtype, name, " has not the dtype of this binary");
  return call.data(tensor, name, count);
}

inline Sequence sequence_of(int64_t batch, int64_t length, bool reversed, int64_t segment_chunks) {
  STD_TORCH_CHECK(batch >= 1 && length >= 1 && length <= kLongest,
                  "there must be a sample, of 1 to below 2^31 tokens");
  const int chunks = int((length + kChunk - 1) / kChunk);
  STD_TORCH_CHECK(segment_chunks >= 1 && segment_chunks <= chunks,
                  "a segment must have from one chunk to all of them");
  const int segments = int((chunks + segment_chunks - 1) / segment_chunks);
  return {batch, int(length), reversed, chunks, int(segment_chunks), segments};
}

// From the conv, its bias, the steps' bias, A_log and the skip.
inline ScanWeights scan_weights(const Call& call, const std::vector<Tensor>& weights) {
  STD_TORCH_CHECK(weights.size() == 5, "the scan takes five weights");
  const int64_t channels = weights[1].numel(), heads = weights[4].numel();
  const int64_t inner = channels - 2 * kState;
  STD_TORCH_CHECK(inner >= 1 && inner <= 1 << 20 && inner % kChannels == 0 && heads >= 1 &&
                      inner % heads == 0 && inner / heads % (kChannels / kHeads) == 0,
                  "the channels and the heads are not for this binary");
  return {int(inner),
          int(heads),
          int(inner / heads),
          call.weights(weights[0], "the conv", channels * kTaps),
          call.weights(weights[1], "the conv's bias", channels),
          call.weights(weights[2], "the steps' bias", heads),
          call.weights(weights[3], "A_log", heads),
          call.weights(weights[4], "the skip", heads)};
}

// `scratch` holds the segments' ends, and then their decays.
inline States states_of(const Call& call, Sequence sequence, int inner, const Tensor& scratch,
                        const std::optional<Tensor>& before, const std::optional<Tensor>& after) {
  const int64_t size = int64_t{inner} * kState, ends = sequence.batch * (sequence.segments - 1);
  float* const start = call.floats(scratch, "scratch", ends * (size + inner / kLeastHead));
  return {start, start + ends * size,
          before ? call.floats(*before, "before", sequence.batch * size) : nullptr,
          after ? call.floats(*after, "after", sequence.batch * size) : nullptr};
}

}  // namespace seqsweep::mamba
