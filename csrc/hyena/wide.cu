// The steps between cuBLAS's projections and the long convolution, at any hidden size.
//
// Math:   gate:        planes = norm(conv(q) * conv(k)), and zeros in the padding.
//         output_gate: gated = planes * conv(v).
//         All arithmetic is in fp32.
// Layout: qkv and gated have their channels last, and planes have x last. A tile in shared memory
//         turns one into the other.
// Work:   a block takes 32 tokens along x. On the side of qkv, a thread convolves 8 of them for one
//         pair of channels, and lanes run over pairs. On the side of the planes, lanes run along x.

#include <algorithm>

#include "hyena/tiling.cuh"

namespace seqsweep::hyena {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kTokens = kWarpSize;
constexpr int kRun = 8;
constexpr int kRuns = kTokens / kRun;
constexpr int kGatePairs = 256;  // what gate's tile holds; wider layers go through it in chunks
constexpr int kOutputPairs = kThreads / kRuns;

// One pair of q, k or v after the short conv, for kRun tokens from `place` on.
template <int Rank, typename T>
__device__ void convolve(float2 (&out)[kRun], WideInput input, Part part, int pair, int pairs,
                         Tokens tokens, Place place) {
  using Taps = Stencil<Rank>;
  using Pair = Pack<T, 2>;
  const int stride = 3 * pairs;
  const int column = part * pairs + pair;
  const Pair* qkv =
      static_cast<const Pair*>(input.qkv) + place.sample * tokens.size.volume() * stride + column;
  const float2* taps = reinterpret_cast<const float2*>(input.short_conv) + column;
#pragma unroll
  for (int i = 0; i < kRun; ++i) out[i] = {};
#pragma unroll 1
  for (int dz = 0; dz < Taps::kZ; ++dz) {
#pragma unroll
    for (int dy = 0; dy < Taps::kY; ++dy) {
      const Int3 start = place.corner + Int3{dz - Taps::kZ / 2, dy - Taps::kY / 2, -tokens.left};
      const Pair* row = qkv + tokens.size.offset_of(start) * stride;
      Pair in[kRun + Taps::kX - 1] = {};
#pragma unroll
      for (int i = 0; i < kRun + Taps::kX - 1; ++i) {
        if (tokens.size.contains(start + Int3{0, 0, i})) in[i] = row[i * stride];
      }
#pragma unroll
      for (int dx = 0; dx < Taps::kX; ++dx) {
        const float2 weight = __ldg(taps + ((dz * Taps::kY + dy) * Taps::kX + dx) * stride);
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          out[i].x += weight.x * float(in[i + dx].values[0]);
          out[i].y += weight.y * float(in[i + dx].values[1]);
        }
      }
    }
  }
}

__device__ Place run_start(Place tile, int run) {
  return {tile.sample, tile.corner + Int3{0, 0, run * kRun}};
}

// An odd row length lets lanes that read down a column meet different banks.
__host__ __device__ constexpr int row_length(int pairs) { return pairs | 1; }

constexpr int tile_bytes(int pairs) { return kTokens * row_length(pairs) * sizeof(float2); }

struct Moments {
  float mean, squares;  // the sum of squared distances from the mean
};

// Adds `count` values to the moments of `seen` earlier ones. A whole warp calls it.
__device__ Moments merge(Moments earlier, int seen, const float* values, int count) {
  const int lane = threadIdx.x % kWarpSize;
  float sum = 0.f, squares = 0.f;
  for (int c = lane; c < count; c += kWarpSize) sum += values[c];
  const float mean = warp_sum(sum) / count;
  for (int c = lane; c < count; c += kWarpSize) squares += (values[c] - mean) * (values[c] - mean);
  const float shift = mean - earlier.mean;
  const float share = float(count) / float(seen + count);
  return {earlier.mean + shift * share,
          earlier.squares + warp_sum(squares) + shift * shift * seen * share};
}

template <int Rank, typename T>
__global__ void __launch_bounds__(kThreads, 3)
    hyena_gate(Planes planes, Tokens tokens, WideInput input, Norm norm, Tiling tiling) {
  extern __shared__ float2 tile[];
  __shared__ Moments moments[kTokens];
  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const Place place = tiling.locate(blockIdx.x);
  const Int3 at = place.corner + Int3{0, 0, lane};
  const auto store = [&](int pair, float2 value) {
    if (at.x < planes.size.x) planes.plane(pair, place.sample)[planes.size.offset_of(at)] = value;
  };
  if (!tokens.size.contains(place.corner)) {
    for (int pair = warp; pair < planes.pairs; pair += kWarps) store(pair, {});
    return;
  }

  // The norm needs all channels before it can write one. So a first sweep over the chunks gathers
  // the moments, and a second goes back and writes, starting with the chunk that is still there.
  const int row = row_length(min(planes.pairs, kGatePairs));
  const int chunks = ceil_div(planes.pairs, kGatePairs);
  for (int visit = 0; visit < 2 * chunks - 1; ++visit) {
    const int first = (visit < chunks ? visit : 2 * chunks - 2 - visit) * kGatePairs;
    const int pairs = min(kGatePairs, planes.pairs - first);
    for (int item = threadIdx.x; item < kRuns * pairs; item += kThreads) {
      const int run = item / pairs, pair = item % pairs;
      const Place start = run_start(place, run);
      float2 q[kRun], k[kRun];
      convolve<Rank, T>(q, input, kQuery, first + pair, planes.pairs, tokens, start);
      convolve<Rank, T>(k, input, kKey, first + pair, planes.pairs, tokens, start);
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        tile[(run * kRun + i) * row + pair] = {q[i].x * k[i].x, q[i].y * k[i].y};
      }
    }
    __syncthreads();

    if (visit < chunks) {
      const int count = min(2 * pairs, norm.channels - 2 * first);
      for (int token = warp; token < kTokens; token += kWarps) {
        const float* values = reinterpret_cast<const float*>(tile + token * row);
        const Moments merged =
            merge(visit == 0 ? Moments{} : moments[token], 2 * first, values, count);
        __syncwarp();
        if (lane == 0) moments[token] = merged;
      }
      __syncthreads();
    }
    if (visit < chunks - 1) continue;

    const float mean = moments[lane].mean;
    const float scale = rsqrtf(moments[lane].squares / norm.channels + norm.eps);
    const auto normalized = [&](float value, int channel) {
      if (channel >= norm.channels || at.x >= tokens.size.x) return 0.f;
      return (value - mean) * scale * __ldg(norm.weight + channel) + __ldg(norm.bias + channel);
    };
#pragma unroll 4
    for (int pair = warp; pair < pairs; pair += kWarps) {
      const float2 product = tile[lane * row + pair];
      const int channel = 2 * (first + pair);
      store(first + pair, {normalized(product.x, channel), normalized(product.y, channel + 1)});
    }
    __syncthreads();
  }
}

template <int Rank, typename T>
__global__ void __launch_bounds__(kThreads, 4)
    hyena_output_gate(Planes planes, Tokens tokens, WideInput input, Pack<T, 2>* gated,
                      Tiling tiling) {
  __shared__ float2 tile[kTokens][row_length(kOutputPairs)];
  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const unsigned chunks = ceil_div(planes.pairs, kOutputPairs);
  const Place place = tiling.locate(blockIdx.x / chunks);
  const int first = blockIdx.x % chunks * kOutputPairs;
  const int pairs = min(kOutputPairs, planes.pairs - first);

  const Int3 at = place.corner + Int3{0, 0, lane};
  float2 loaded[kOutputPairs / kWarps] = {};
#pragma unroll
  for (int i = 0; i < kOutputPairs / kWarps; ++i) {
    const int pair = warp + i * kWarps;
    if (pair < pairs && at.x < tokens.size.x) {
      loaded[i] = planes.plane(first + pair, place.sample)[planes.size.offset_of(at)];
    }
  }
#pragma unroll
  for (int i = 0; i < kOutputPairs / kWarps; ++i) tile[lane][warp + i * kWarps] = loaded[i];
  __syncthreads();

  const int run = threadIdx.x / pairs, pair = threadIdx.x % pairs;
  if (run >= kRuns) return;
  const Place start = run_start(place, run);
  float2 v[kRun];
  convolve<Rank, T>(v, input, kValue, first + pair, planes.pairs, tokens, start);
  const int64_t token = place.sample * tokens.size.volume() + tokens.size.offset_of(start.corner);
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    if (start.corner.x + i >= tokens.size.x) break;
    const float2 convolved = tile[run * kRun + i][pair];
    gated[(token + i) * planes.pairs + first + pair] = {T(convolved.x * v[i].x),
                                                        T(convolved.y * v[i].y)};
  }
}

}  // namespace

void gate(Planes planes, Tokens tokens, WideInput input, Norm norm, cudaStream_t stream) {
  const Tiling tiling(planes.size, {1, 1, kTokens});
  with_rank(planes.rank, [&](auto rank) {
    with_element_type(input.dtype, [&](auto element) {
      const auto kernel = hyena_gate<decltype(rank)::value, decltype(element)>;
      check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      tile_bytes(kGatePairs)),
                 "hyena_gate");
      const int bytes = tile_bytes(std::min(planes.pairs, kGatePairs));
      kernel<<<tiling.count(planes.batch), kThreads, bytes, stream>>>(planes, tokens, input, norm,
                                                                      tiling);
    });
  });
  check_cuda(cudaGetLastError(), "hyena_gate");
}

void output_gate(Planes planes, Tokens tokens, WideInput input, void* gated, cudaStream_t stream) {
  const Tiling tiling(tokens.size, {1, 1, kTokens});
  const unsigned blocks = tiling.count(planes.batch * ceil_div(planes.pairs, kOutputPairs));
  with_rank(planes.rank, [&](auto rank) {
    with_element_type(input.dtype, [&](auto element) {
      using T = decltype(element);
      hyena_output_gate<decltype(rank)::value, T><<<blocks, kThreads, 0, stream>>>(
          planes, tokens, input, static_cast<Pack<T, 2>*>(gated), tiling);
    });
  });
  check_cuda(cudaGetLastError(), "hyena_output_gate");
}

}  // namespace seqsweep::hyena
