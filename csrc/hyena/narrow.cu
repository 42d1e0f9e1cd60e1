// The steps before and after the long convolution at hidden size 8, projections included.
//
// Math:   project_gate:   planes = norm(conv(Wq x) * conv(Wk x)), and zeros in the padding.
//         output_project: y = Wout (planes * conv(Wv x)).
//         v is computed again from x, which is cheaper than keeping it. All arithmetic is in fp32.
// Layout: x and y have their channels last.
// Work:   a block takes a tile of 512 tokens. It projects the tile and its halo into shared memory,
//         one of q, k and v at a time. A thread then convolves four tokens: neighbours along the
//         first axis in 2D and 3D, so that they share what they read. Lanes run along x.

#include "hyena/tiling.cuh"

namespace seqsweep::hyena {
namespace {

constexpr int kChannels = kNarrowChannels;
constexpr int kQuads = kChannels / 4;
constexpr int kThreads = 128;
constexpr int kRun = 4;
constexpr int kLoadsInFlight = 5;

using Token = Pack<float, kChannels>;
using Quad = Pack<float, 4>;

template <int Rank>
struct Tile {
  using Taps = Stencil<Rank>;
  static constexpr int kZ = Rank == 3 ? kRun : 1;
  static constexpr int kX = Rank == 1 ? kThreads * kRun : kWarpSize;
  static constexpr int kY = kThreads * kRun / (kZ * kX);
  static constexpr int kHaloX = kX + Taps::kX - 1;
  static constexpr int kHaloY = kY + Taps::kY - 1;
  static constexpr int kHalo = (kZ + Taps::kZ - 1) * kHaloY * kHaloX;

  // This thread's token number `step`, from the tile's corner.
  __device__ static Int3 token(int step) {
    const int thread = threadIdx.x, warp = thread / kWarpSize, lane = thread % kWarpSize;
    if (Rank == 1) return {0, 0, thread + step * kThreads};
    if (Rank == 2) return {0, warp * kRun + step, lane};
    return {step, warp, lane};
  }
};

template <int Rank>
struct Shared {
  Quad projected[kQuads][Tile<Rank>::kHalo];
  Token projection[kChannels];
  Quad taps[Stencil<Rank>::kTaps][kQuads];
};

__device__ float dot(const Token& a, const Token& b) {
  float sum = 0.f;
#pragma unroll
  for (int c = 0; c < kChannels; ++c) sum += a.values[c] * b.values[c];
  return sum;
}

__device__ void stage_matrix(Token (&rows)[kChannels], const float* weight) {
  const int i = threadIdx.x;
  if (i < kChannels * kChannels) rows[i / kChannels].values[i % kChannels] = weight[i];
}

template <int Rank>
__device__ void stage_weights(Shared<Rank>& shared, NarrowInput input, Part part) {
  constexpr int kTaps = Stencil<Rank>::kTaps;
  stage_matrix(shared.projection, input.qkv_weight + part * kChannels * kChannels);
  for (int i = threadIdx.x; i < kChannels * kTaps; i += kThreads) {
    const int channel = i / kTaps;
    shared.taps[i % kTaps][channel / 4].values[channel % 4] =
        input.short_conv[part * kChannels * kTaps + i];
  }
}

template <int Rank>
__device__ void project_halo(Shared<Rank>& shared, const Token* x, Tokens tokens, Int3 corner) {
  using T = Tile<Rank>;
  const Int3 start = corner + Int3{-(T::Taps::kZ / 2), -(T::Taps::kY / 2), -tokens.left};
#pragma unroll 1
  for (int first = threadIdx.x; first < T::kHalo; first += kLoadsInFlight * kThreads) {
    Token loaded[kLoadsInFlight] = {};
#pragma unroll
    for (int n = 0; n < kLoadsInFlight; ++n) {
      const int i = first + n * kThreads;
      const Int3 at =
          start + Int3{i / (T::kHaloY * T::kHaloX), i / T::kHaloX % T::kHaloY, i % T::kHaloX};
      if (i < T::kHalo && tokens.size.contains(at)) loaded[n] = x[tokens.size.offset_of(at)];
    }
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
      Quad projected[kLoadsInFlight];
#pragma unroll
      for (int c = 0; c < 4; ++c) {
        const Token row = shared.projection[4 * quad + c];
#pragma unroll
        for (int n = 0; n < kLoadsInFlight; ++n) projected[n].values[c] = dot(row, loaded[n]);
      }
#pragma unroll
      for (int n = 0; n < kLoadsInFlight; ++n) {
        const int i = first + n * kThreads;
        if (i < T::kHalo) shared.projected[quad][i] = projected[n];
      }
    }
  }
}

// One of q, k and v after the short conv, for this thread's tokens. The whole block calls it.
template <int Rank>
__device__ void project_and_convolve(Token (&out)[kRun], Shared<Rank>& shared, NarrowInput input,
                                     Part part, Tokens tokens, Place place) {
  using T = Tile<Rank>;
  stage_weights(shared, input, part);
  __syncthreads();
  const Token* x = reinterpret_cast<const Token*>(input.x) + place.sample * tokens.size.volume();
  project_halo(shared, x, tokens, place.corner);
  __syncthreads();

#pragma unroll
  for (int step = 0; step < kRun; ++step) out[step] = {};
  // Only the innermost loops are unrolled: the first axis's, along which reads are shared.
  constexpr int kFirstTaps = Rank == 1 ? 1 : 3;
  constexpr int kOtherTaps = T::Taps::kTaps / kFirstTaps;
  constexpr int kFirstStride = Rank == 3 ? T::kHaloY * T::kHaloX : T::kHaloX;
  constexpr int kStepStride = Rank == 1 ? kThreads : kFirstStride;
  const Int3 own = T::token(0);
#pragma unroll 1
  for (int other = 0; other < kOtherTaps; ++other) {
    const int base = (own.y + other / 3) * T::kHaloX + own.x + other % 3;
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
#pragma unroll
      for (int first = 0; first < kFirstTaps; ++first) {
        const Quad weight = shared.taps[first * kOtherTaps + other][quad];
#pragma unroll
        for (int step = 0; step < kRun; ++step) {
          const Quad in = shared.projected[quad][base + first * kFirstStride + step * kStepStride];
#pragma unroll
          for (int c = 0; c < 4; ++c) {
            out[step].values[4 * quad + c] += weight.values[c] * in.values[c];
          }
        }
      }
    }
  }
  __syncthreads();
}

__device__ Token normalize(Token token, Norm norm) {
  float mean = 0.f;
#pragma unroll
  for (int c = 0; c < kChannels; ++c) mean += token.values[c] / kChannels;
#pragma unroll
  for (int c = 0; c < kChannels; ++c) token.values[c] -= mean;
  const float scale = rsqrtf(dot(token, token) / kChannels + norm.eps);
#pragma unroll
  for (int c = 0; c < kChannels; ++c) {
    token.values[c] = token.values[c] * scale * __ldg(norm.weight + c) + __ldg(norm.bias + c);
  }
  return token;
}

template <int Rank>
__global__ void __launch_bounds__(kThreads, 4)
    hyena_project_gate(Planes planes, Tokens tokens, NarrowInput input, Norm norm, Tiling tiling) {
  __shared__ Shared<Rank> shared;
  const Place place = tiling.locate(blockIdx.x);
  Token q[kRun] = {}, k[kRun] = {};
  if (tokens.size.contains(place.corner)) {
    project_and_convolve(q, shared, input, kQuery, tokens, place);
    project_and_convolve(k, shared, input, kKey, tokens, place);
  }
#pragma unroll
  for (int step = 0; step < kRun; ++step) {
    const Int3 at = place.corner + Tile<Rank>::token(step);
    if (!planes.size.contains(at)) continue;
    Token u = {};
    if (tokens.size.contains(at)) {
#pragma unroll
      for (int c = 0; c < kChannels; ++c) u.values[c] = q[step].values[c] * k[step].values[c];
      u = normalize(u, norm);
    }
#pragma unroll
    for (int pair = 0; pair < kChannels / 2; ++pair) {
      planes.plane(pair, place.sample)[planes.size.offset_of(at)] = {u.values[2 * pair],
                                                                     u.values[2 * pair + 1]};
    }
  }
}

template <int Rank, typename Out>
__global__ void __launch_bounds__(kThreads, 4)
    hyena_output_project(Planes planes, Tokens tokens, NarrowInput input, const float* out_weight,
                         Pack<Out, kChannels>* y, Tiling tiling) {
  __shared__ Shared<Rank> shared;
  __shared__ Token out_rows[kChannels];
  const Place place = tiling.locate(blockIdx.x);

  // Asked for first, so that it arrives while v is computed.
  float2 convolved[kRun][kChannels / 2] = {};
#pragma unroll
  for (int step = 0; step < kRun; ++step) {
    const Int3 at = place.corner + Tile<Rank>::token(step);
    if (!tokens.size.contains(at)) continue;
#pragma unroll
    for (int pair = 0; pair < kChannels / 2; ++pair) {
      convolved[step][pair] = planes.plane(pair, place.sample)[planes.size.offset_of(at)];
    }
  }
  stage_matrix(out_rows, out_weight);
  Token v[kRun];
  project_and_convolve(v, shared, input, kValue, tokens, place);

#pragma unroll
  for (int step = 0; step < kRun; ++step) {
    const Int3 at = place.corner + Tile<Rank>::token(step);
    if (!tokens.size.contains(at)) continue;
#pragma unroll
    for (int pair = 0; pair < kChannels / 2; ++pair) {
      v[step].values[2 * pair] *= convolved[step][pair].x;
      v[step].values[2 * pair + 1] *= convolved[step][pair].y;
    }
    Pack<Out, kChannels> result;
#pragma unroll
    for (int c = 0; c < kChannels; ++c) result.values[c] = Out(dot(out_rows[c], v[step]));
    y[place.sample * tokens.size.volume() + tokens.size.offset_of(at)] = result;
  }
}

template <int Rank>
Tiling tiles_over(Int3 volume) {
  return Tiling(volume, {Tile<Rank>::kZ, Tile<Rank>::kY, Tile<Rank>::kX});
}

}  // namespace

void project_gate(Planes planes, Tokens tokens, NarrowInput input, Norm norm, cudaStream_t stream) {
  with_rank(planes.rank, [&](auto rank) {
    const Tiling tiling = tiles_over<rank.value>(planes.size);
    hyena_project_gate<rank.value>
        <<<tiling.count(planes.batch), kThreads, 0, stream>>>(planes, tokens, input, norm, tiling);
  });
  check_cuda(cudaGetLastError(), "hyena_project_gate");
}

void output_project(Planes planes, Tokens tokens, NarrowInput input, const float* out_weight,
                    void* y, Dtype dtype, cudaStream_t stream) {
  with_rank(planes.rank, [&](auto rank) {
    with_element_type(dtype, [&](auto element) {
      using Out = decltype(element);
      constexpr int kRank = decltype(rank)::value;
      const Tiling tiling = tiles_over<kRank>(tokens.size);
      hyena_output_project<kRank, Out><<<tiling.count(planes.batch), kThreads, 0, stream>>>(
          planes, tokens, input, out_weight, static_cast<Pack<Out, kChannels>*>(y), tiling);
    });
  });
  check_cuda(cudaGetLastError(), "hyena_output_project");
}

}  // namespace seqsweep::hyena
