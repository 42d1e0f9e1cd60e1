// Makes once what every channel's scan needs: b and c after the conv, their products, and the
// steps.
//
// Layout: the order of n is free as long as b and c agree. So a lane takes 8 neighbours of a row,
//         and calls them its columns of two tiles.
// Work:   a warp takes a chunk.
#pragma once

#include "common/launch.cuh"
#include "common/prefetch.cuh"
#include "mamba/wide/rows.cuh"

namespace seqsweep::mamba {
namespace {

constexpr int kOperandWarps = 4;
constexpr int kSector = 32 / sizeof(Value);

// Halved, and in the order in which a warp's lanes meet no bank twice.
struct SharedConv {
  Pack<float, kTaps> taps[2 * kState];
  float bias[2 * kState];

  __device__ static int place_of(int channel) {
    return channel / 32 * 32 + channel % kRun * 4 + channel / kRun % 4;
  }
};

// Two tiles [token, n] of the 32 channels from `first` on, which count from b's first.
__device__ __forceinline__ void convolve(Operand (&tiles)[2], const SharedConv& conv, Rows rows,
                                         int t0, int inner, int first) {
  const int own = first + lane_index() % 4 * kRun;
  float inputs[2][kTaps][kRun];
#pragma unroll
  for (int n = 0; n < 2 * kTaps; ++n) {
    const int half = n / kTaps, tap = n % kTaps, t = t0 + row_of(2 * half) + tap - (kTaps - 1);
    widen<Value, kRun>(
        inputs[half][tap],
        rows.has(t) ? *reinterpret_cast<const Run*>(rows[t] + 2 * inner + own) : Run{});
  }
#pragma unroll
  for (int tile = 0; tile < 2; ++tile) {
    tiles[tile] = Operand::rounded(sums_of([&](int i) {
      const int j = 4 * tile + 2 * column_half(i) + i % 2;
      const int place = SharedConv::place_of(own) + SharedConv::place_of(j);
      const Pack<float, kTaps> taps = conv.taps[place];
      float sum = conv.bias[place];
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) sum += taps.values[tap] * inputs[row_half(i)][tap][j];
      return silu_of_twice(sum);
    }));
  }
}

__global__ void __launch_bounds__(kOperandWarps* kWarpSize, 3)
    mamba_operands(const __grid_constant__ Problem p) {
  __shared__ SharedConv conv;
  const int inner = p.weights.inner, heads = p.weights.heads;
  const int64_t chunk = int64_t{blockIdx.x} * kOperandWarps + threadIdx.x / kWarpSize;
  const bool exists = chunk < p.sequence.batch * p.sequence.chunks;
  const Rows rows(p, chunk / p.sequence.chunks);
  const int t0 = int(chunk % p.sequence.chunks) * kChunk;
  // The loops below would wait for device memory at each iteration.
  if (const int t = t0 + lane_index() % kChunk; exists && rows.has(t)) {
    for (int column = lane_index() / kChunk * kSector; column < 2 * kState + heads;
         column += 2 * kSector) {
      prefetch_into_l2(rows[t] + 2 * inner + column);
    }
  }
  for (int channel = threadIdx.x; channel < 2 * kState; channel += kOperandWarps * kWarpSize) {
    const int place = SharedConv::place_of(channel);
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      conv.taps[place].values[tap] = 0.5f * p.weights.conv[(inner + channel) * kTaps + tap];
    }
    conv.bias[place] = 0.5f * p.weights.conv_bias[inner + channel];
  }
  __syncthreads();
  if (!exists) return;

  ChunkOperands& out = static_cast<ChunkOperands*>(p.operands)[chunk];
  Sums pairs = {};
#pragma unroll 1
  for (int tile = 0; tile < kTiles; tile += 2) {
    Operand b[2], c[2];
    convolve(b, conv, rows, t0, inner, tile * kSide);
    convolve(c, conv, rows, t0, inner, kState + tile * kSide);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      multiply_add(pairs, c[i], b[i]);
      out.b[tile + i][lane_index()] = Second::of(b[i].transposed());
      out.c[tile + i][lane_index()] = c[i];
    }
  }
  out.pairs[lane_index()] = Operand::rounded(pairs);

  Steps* const steps = static_cast<Steps*>(p.steps) + chunk * heads;
  const int t = t0 + lane_index() % kChunk;
  const Value* const projected = rows[t] + 2 * inner + 2 * kState;
#pragma unroll 4
  for (int first = 0; first < heads; first += 2) {
    const int own = first + lane_index() / kChunk, head = min(own, heads - 1);
    take_step(own == head ? steps + head : nullptr, rows.has(t) ? float(projected[head]) : 0.f,
              rows.has(t), p.weights, head);
  }
}

void make_operands(const Problem& p, cudaStream_t stream) {
  launch(mamba_operands, "mamba_operands",
         ceil_div(p.sequence.batch * p.sequence.chunks, kOperandWarps), kOperandWarps * kWarpSize,
         {}, stream, p);
}

}  // namespace
}  // namespace seqsweep::mamba
