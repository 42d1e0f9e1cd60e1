// The short causal convolution of each channel, and its gradients.
//
// Math:   with v[d] = weight[width - 1 - d], the tap that looks d tokens back,
//         y[t] = bias + sum_d v[d] x[t - d]       grad_x[t] = sum_d v[d] grad[t + d]
//         grad_v[d] = sum_t x[t] grad[t + d]      grad_bias = sum_t grad[t]
//         All arithmetic is in fp32, in an order that is the same in every run.
// Layout: a row is one channel of one sample. It is cut where the result's address is a multiple of
//         16 bytes, so at any length only its first and last vector are moved value by value.
// Work:   a group of up to 32 lanes takes a piece of a row, four vectors a lane, and asks for all
//         of them before it uses one. A vector's neighbours come from L1, as the next lane loads
//         them too. Groups leave their sums in scratch memory, and a second kernel adds those up.

#include "short_conv/piece.cuh"

namespace seqsweep::short_conv {
namespace {

template <typename T>
__global__ void __launch_bounds__(kThreads, 8)
    causal_conv1d_forward(Problem problem, Partition partition, Rows x, const T* bias, T* y) {
  constexpr int kN = kVector<T>;
  const Piece<T> piece(problem, partition);
  const T* const values = piece.in(x);
  Words<T, kN> own[kVectorsPerLane];
  Words<T, kMostTaps> before[kVectorsPerLane];
  piece.template load<kN>(own, values);
  piece.template load<kMostTaps>(before, values, -kMostTaps);
  float taps[kMostTaps];
  piece.load_taps(taps, problem);
  const float offset = bias ? float(bias[piece.channel]) : 0.f;
  piece.template load_rest<kN>(own, values);
  piece.template load_rest<kMostTaps>(before, values, -kMostTaps);

#pragma unroll
  for (int n = 0; n < kVectorsPerLane; ++n) {
    float window[kMostTaps + kN], sums[kN];
    widen<T, kMostTaps>(window, before[n]);
    widen<T, kN>(window + kMostTaps, own[n]);
#pragma unroll
    for (int i = 0; i < kN; ++i) {
      sums[i] = offset;
#pragma unroll
      for (int d = 0; d < kMostTaps; ++d) {
        // With taps of zero instead, an infinity would reach further than the filter does.
        if (d < 2 || d < problem.width) sums[i] += taps[d] * window[kMostTaps + i - d];
      }
    }
    piece.store(y, n, sums);
  }
}

// partial_sums is [channels, kSums, batch, pieces].
template <typename T>
__global__ void __launch_bounds__(kThreads, 5)
    causal_conv1d_backward(Problem problem, Partition partition, Rows grad, Rows x, T* grad_x,
                           float* partial_sums) {
  constexpr int kN = kVector<T>;
  const Piece<T> piece(problem, partition);
  const T* const grads = piece.in(grad);
  const T* const values = piece.in(x);
  Words<T, kN> own[kVectorsPerLane], inputs[kVectorsPerLane];
  Words<T, kMostTaps> after[kVectorsPerLane];
  piece.template load<kN>(own, grads);
  piece.template load<kMostTaps>(after, grads, kN);
  piece.template load<kN>(inputs, values);
  float taps[kMostTaps], totals[kSums] = {};
  piece.load_taps(taps, problem);
  piece.template load_rest<kN>(own, grads);
  piece.template load_rest<kMostTaps>(after, grads, kN);
  piece.template load_rest<kN>(inputs, values);

#pragma unroll
  for (int n = 0; n < kVectorsPerLane; ++n) {
    float window[kN + kMostTaps], input[kN], sums[kN] = {};
    widen<T, kN>(window, own[n]);
    widen<T, kMostTaps>(window + kN, after[n]);
    widen<T, kN>(input, inputs[n]);
#pragma unroll
    for (int i = 0; i < kN; ++i) {
#pragma unroll
      for (int d = 0; d < kMostTaps; ++d) {
        if (d < 2 || d < problem.width) sums[i] += taps[d] * window[i + d];
        totals[d] += input[i] * window[i + d];
      }
      totals[kMostTaps] += window[i];
    }
    piece.store(grad_x, n, sums);
  }

  for (int distance = 1; distance < 1 << partition.lane_bits; distance *= 2) {
#pragma unroll
    for (int s = 0; s < kSums; ++s) totals[s] += __shfl_xor_sync(kWholeWarp, totals[s], distance);
  }
  if (!piece.exists || piece.lane > 0) return;
#pragma unroll
  for (int s = 0; s < kSums; ++s) {
    const int64_t row = (int64_t{piece.channel} * kSums + s) * problem.batch + piece.sample;
    partial_sums[row * partition.pieces + piece.index] = totals[s];
  }
}

constexpr int kSumThreads = 256;

// A block adds up the `count` parts of one sum.
template <typename T>
__global__ void __launch_bounds__(kSumThreads)
    causal_conv1d_sum(const float* partial_sums, int64_t count, int width, T* grad_weight,
                      T* grad_bias) {
  __shared__ float of_warps[kSumThreads / kWarpSize];
  float total = 0.f;
#pragma unroll 8
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
    total += partial_sums[blockIdx.x * count + i];
  }
  total = warp_sum(total);
  if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = total;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (int warp = 1; warp < blockDim.x / kWarpSize; ++warp) total += of_warps[warp];
  const int64_t channel = blockIdx.x / kSums;
  const int d = blockIdx.x % kSums;
  if (d == kMostTaps) grad_bias[channel] = T(total);
  if (d < width) grad_weight[(channel + 1) * width - 1 - d] = T(total);
}

}  // namespace

void forward(Problem problem, Rows x, const void* bias, void* y, cudaStream_t stream) {
  const Partition partition = partition_of(problem);
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    causal_conv1d_forward<T><<<partition.blocks(), kThreads, 0, stream>>>(
        problem, partition, x, static_cast<const T*>(bias), static_cast<T*>(y));
  });
  check_cuda(cudaGetLastError(), "causal_conv1d_forward");
}

int64_t scratch_size(Problem problem) { return int64_t{kSums} * partition_of(problem).groups; }

void backward(Problem problem, Rows grad, Rows x, void* grad_x, void* grad_weight, void* grad_bias,
              float* partial_sums, cudaStream_t stream) {
  const Partition partition = partition_of(problem);
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    causal_conv1d_backward<T><<<partition.blocks(), kThreads, 0, stream>>>(
        problem, partition, grad, x, static_cast<T*>(grad_x), partial_sums);
    check_cuda(cudaGetLastError(), "causal_conv1d_backward");
    const int64_t parts = problem.batch * partition.pieces;
    const int threads = parts > kSumThreads ? kSumThreads : kWarpSize;
    causal_conv1d_sum<T><<<grid_size(problem.channels * kSums), threads, 0, stream>>>(
        partial_sums, parts, problem.width, static_cast<T*>(grad_weight),
        static_cast<T*>(grad_bias));
    check_cuda(cudaGetLastError(), "causal_conv1d_sum");
  });
}

}  // namespace seqsweep::short_conv
