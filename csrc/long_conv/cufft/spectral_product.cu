// Multiplies the spectra of two real channels that share one complex transform.
//
// Math:   Z = A + iB for the spectra A and B of real channels. With m = -k along every axis,
//         2A[k] = Z[k] + conj(Z[m]) and 2iB[k] = Z[k] - conj(Z[m]). Signal and filter are split so,
//         multiplied channel by channel and joined again. The result is divided by the number of
//         points, which cuFFT's inverse leaves out.
// Layout: planes, updated in place.
// Work:   a thread takes a frequency and its mirror image, so threads cover the half of a plane in
//         which the first axis has not passed its middle.

#include "common/kernel.cuh"
#include "long_conv/cufft/planes.h"

namespace seqsweep::cufft {
namespace {

constexpr int kThreads = 256;

struct Spectra {
  float2 a, b;
};

// Twice the spectra of the two channels.
__device__ Spectra split(float2 here, float2 mirror) {
  return {{here.x + mirror.x, here.y - mirror.y}, {here.y + mirror.y, mirror.x - here.x}};
}

__device__ float2 scaled_product(float2 u, float2 h, float scale) {
  h = {h.x * scale, h.y * scale};
  return {u.x * h.x - u.y * h.y, u.x * h.y + u.y * h.x};
}

__device__ int negated(int64_t frequency, int size) {
  return frequency == 0 ? 0 : size - int(frequency);
}

template <int Rank>
__device__ int64_t mirror_of(int64_t index, Int3 size) {
  if constexpr (Rank == 1) {
    return negated(index, size.x);
  } else {
    const int64_t row = index / size.x;
    const int64_t z = Rank == 3 ? row / size.y : 0;
    return size.offset_of({negated(z, size.z), negated(row - z * size.y, size.y),
                           negated(index - row * size.x, size.x)});
  }
}

template <int Rank>
__global__ void __launch_bounds__(kThreads)
    spectral_product(Planes signal, Planes filter, int64_t half, unsigned plane_blocks,
                     float scale) {
  const unsigned plane = blockIdx.x / plane_blocks;
  const int64_t index = int64_t{blockIdx.x % plane_blocks} * kThreads + threadIdx.x;
  if (index >= half) return;
  const int64_t mirror = mirror_of<Rank>(index, signal.size);
  if (mirror < index) return;

  const int64_t volume = signal.size.volume();
  float2* u = signal.data + plane * volume;
  const float2* h =
      filter.data + (filter.batch == 1 ? plane / unsigned(signal.batch) : plane) * volume;
  const Spectra us = split(u[index], u[mirror]);
  const Spectra hs = split(h[index], h[mirror]);
  const float2 a = scaled_product(us.a, hs.a, scale);
  const float2 b = scaled_product(us.b, hs.b, scale);
  u[index] = {a.x - b.y, a.y + b.x};
  u[mirror] = {a.x + b.y, b.x - a.y};
}

}  // namespace

void multiply_spectra(Planes signal, Planes filter, cudaStream_t stream) {
  const Int3 size = signal.size;
  const int first_axis = signal.rank == 3 ? size.z : signal.rank == 2 ? size.y : size.x;
  const int64_t half = size.volume() / first_axis * (first_axis / 2 + 1);
  const unsigned plane_blocks = grid_size(ceil_div(half, kThreads));
  const unsigned blocks = grid_size(signal.pairs * signal.batch * plane_blocks);
  const float scale = float(0.25 / double(size.volume()));
  with_rank(signal.rank, [&](auto rank) {
    spectral_product<rank.value>
        <<<blocks, kThreads, 0, stream>>>(signal, filter, half, plane_blocks, scale);
  });
  check_cuda(cudaGetLastError(), "spectral_product");
}

}  // namespace seqsweep::cufft
