// The conv of x, the scan and the gate, in one pass over a projection that cuBLAS has made.
//
// Math:   the conv runs on tensor cores too, as a diagonal matrix for each tap.
// Layout: the gated output takes the gate's place in the projection.
// Work:   a block takes up to 128 channels of one segment. Its warps share each chunk's operands,
//         which arrive in a ring in shared memory. See segments.cuh for the two passes.

#include "mamba/wide/fetcher.cuh"
#include "mamba/wide/norm.cuh"
#include "mamba/wide/operands.cuh"

namespace seqsweep::mamba {
namespace {

constexpr int kStages = 4;

// A lane's part of the conv's weights for 8 channels, halved.
struct ConvWeights {
  Pack<uint2, kTaps / 2> diagonals;  // of two taps each
  float4 bias;

  __device__ __forceinline__ static ConvWeights of(ScanWeights weights, int first) {
    const auto diagonal = [&](int tap) {
      const float weight = 0.5f * weights.conv[(first + row_of(0)) * kTaps + tap];
      return word_of<Value>(
          {row_of(0) == column_of(0) ? weight : 0.f, row_of(0) == column_of(1) ? weight : 0.f});
    };
    const float even = 0.5f * weights.conv_bias[first + column_of(0)];
    const float odd = 0.5f * weights.conv_bias[first + column_of(1)];
    return {{{{diagonal(0), diagonal(1)}, {diagonal(2), diagonal(3)}}}, {even, odd, even, odd}};
  }
};

// The conv and SiLU, from [3 + token, channel] in shared memory to [channel, token].
template <typename Weights>
__device__ __forceinline__ void convolve(Operand (&x)[kSlices], const Value* corner,
                                         Weights weights_of) {
  const Value* const row = corner + (lane_index() % kChunk + lane_index() / kChunk) * kPitch;
#pragma unroll
  for (int slice = 0; slice < kSlices; ++slice) {
    float4 halves[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const ConvWeights weights = weights_of(2 * slice + half);
      halves[half] = weights.bias;
#pragma unroll
      for (int pair = 0; pair < kTaps / 2; ++pair) {
        const uint4 tokens = load_rows(row + 2 * pair * kPitch + slice * kSide + 8 * half);
        multiply_add<Value>(halves[half], tokens, weights.diagonals.values[pair]);
      }
    }
    const Sums sums = {halves[0].x, halves[0].y, halves[0].z, halves[0].w,
                       halves[1].x, halves[1].y, halves[1].z, halves[1].w};
    x[slice] = Operand::rounded(silu_of_twice(sums)).transposed();
  }
}

// The second pass has too few registers for the conv's weights.
template <bool Outputs>
struct Shared {
  Stage<Outputs> stages[kStages];
  Pack<uint2, kTaps / 2> diagonals[Outputs ? 2 * kSlices : 1][kThreads];
  float4 bias[Outputs ? 2 * kSlices : 1][kWarps][4];
};

// Gates a warp's outputs and stores them, chunk after chunk.
class Writer {
 public:
  template <bool Outputs>
  __device__ Writer(const Problem& p, Segment<Outputs> segment, Rows rows) {
    const int t0 = segment.chunk(p.sequence, 0) * kChunk;
    left_ = segment.channel < p.weights.inner ? p.sequence.length - t0 : 0;
    run_ = rows[t0 + run_row()] + segment.channel + run_column();
    const int64_t part = segment.channel / kChannels * p.sequence.batch + segment.sample;
    square_ = p.squares + part * p.sequence.length + p.sequence.place_of(t0 + square_row());
  }

  // The values go by way of the gates' place in shared memory, and so leave 16 bytes to a lane.
  __device__ __forceinline__ void put(Slices& y, Value* gates, const Problem& p) {
    Slices half_gates;
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const Sums whole = Operand::loaded(gates + slice * kSide, kPitch).widened();
      half_gates[slice] = sums_of([&](int i) { return 0.5f * whole.values[i]; });
    }
    const float2 squares = gate(y, half_gates);
    if (square_row() < min(left_, kChunk)) *square_ = lane_index() % 2 ? squares.y : squares.x;
    __syncwarp();
#pragma unroll
    for (int n = 0; n < kSlices * kInLane; n += 2) {
      const int slice = n / kInLane, i = n % kInLane;
      *reinterpret_cast<uint32_t*>(gates + row_of(i) * kPitch + slice * kSide + column_of(i)) =
          to_word<Value>(y[slice].values + i);
    }
    __syncwarp();
#pragma unroll
    for (int first = 0; first < kChunk; first += kRowsAtOnce) {
      const int row = first + run_row();
      const Run run = *reinterpret_cast<const Run*>(gates + row * kPitch + run_column());
      if (row < left_) *reinterpret_cast<Run*>(run_) = run;
      run_ += kRowsAtOnce * p.projection.step;
    }
    square_ += p.sequence.reversed ? -kChunk : kChunk;
    left_ -= kChunk;
  }

 private:
  static constexpr int kRowRuns = kChannels / kRun;
  static constexpr int kRowsAtOnce = kWarpSize / kRowRuns;

  __device__ static int run_row() { return lane_index() / kRowRuns; }
  __device__ static int run_column() { return lane_index() % kRowRuns * kRun; }
  // Two of a row's four lanes have none.
  __device__ static int square_row() { return lane_index() / 4 + lane_index() % 4 * 8; }

  Value* run_;
  float* square_;
  int left_;
};

template <bool Outputs>
__global__ void __launch_bounds__(kThreads, 16 / kSlices / kWarps)
    mamba_scan(const __grid_constant__ Problem p) {
  extern __shared__ uint4 memory[];
  Shared<Outputs>& shared = *reinterpret_cast<Shared<Outputs>*>(memory);
  const int warp = threadIdx.x / kWarpSize, inner = p.weights.inner;
  const unsigned across = ceil_div(inner, kBlockChannels);
  const Segment<Outputs> segment(p.sequence, blockIdx.x / across,
                                 blockIdx.x % across * kBlockChannels + warp * kChannels);
  const Rows rows(p, segment.sample);
  const int count = segment.chunks(p.sequence);
  Fetcher<Outputs> fetcher(p, segment, rows);
#pragma unroll 1
  for (int iteration = 0; iteration < kStages - 1; ++iteration)
    fetcher.fetch(shared.stages[iteration], p, iteration < count);

  // A warp past the last channel works on zeros, and keeps nothing.
  const bool exists = segment.channel < inner;
  const int channel = exists ? segment.channel : 0;
  ConvWeights all_weights[2 * kSlices];
#pragma unroll
  for (int i = 0; i < 2 * kSlices; ++i) {
    all_weights[i] = ConvWeights::of(p.weights, channel + 8 * i);
    if constexpr (Outputs) {
      shared.diagonals[i][threadIdx.x] = all_weights[i].diagonals;
      if (lane_index() < 4) shared.bias[i][warp][lane_index()] = all_weights[i].bias;
    }
  }
  const auto weights_of = [&](int i) {
    if constexpr (!Outputs) return all_weights[i];
    return ConvWeights{shared.diagonals[i][threadIdx.x], shared.bias[i][warp][lane_index() % 4]};
  };
  float skip[kHeads];
#pragma unroll
  for (int head = 0; head < kHeads; ++head) {
    skip[head] = p.weights.skip[(channel + head * (kChannels / kHeads)) / p.weights.headdim];
  }
  Scan<Outputs> scan(exists ? segment.start(p.sequence, p.states, inner) : nullptr);
  Writer writer(p, segment, rows);

#pragma unroll 1
  for (unsigned iteration = 0; iteration < count; ++iteration) {
    await_copy_groups<kStages - 2>();
    __syncthreads();
    fetcher.fetch(shared.stages[(iteration + kStages - 1) % kStages], p,
                  iteration + kStages - 1 < count);
    Stage<Outputs>& stage = shared.stages[iteration % kStages];
    const ChunkOperands& operands = *reinterpret_cast<const ChunkOperands*>(stage.operands);
    Operand x[kSlices];
    Slices y = {};
    convolve(x, &stage.x[0][warp * kChannels], weights_of);
    scan.begin(stage.steps[warp], x);
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      if constexpr (Outputs) scan.read_state(y, tile, operands.c[tile][lane_index()]);
      scan.update_state(tile, operands.b[tile][lane_index()]);
    }
    if constexpr (Outputs) {
      scan.finish(y, stage.steps[warp], operands.pairs[lane_index()].widened(), skip);
      writer.put(y, &stage.gates[0][warp * kChannels], p);
    }
  }
  if (exists) segment.keep(scan, p.sequence, p.states, inner);
}

template <bool Outputs>
void pass(const Problem& p, cudaStream_t stream) {
  const int64_t segments = p.sequence.batch * Segment<Outputs>::in_sample(p.sequence);
  launch(mamba_scan<Outputs>, "mamba_scan", segments * ceil_div(p.weights.inner, kBlockChannels),
         kThreads, {sizeof(Shared<Outputs>)}, stream, p);
}

}  // namespace

void scan(const Problem& p, cudaStream_t stream) {
  make_operands(p, stream);
  if (p.sequence.segments > 1) {
    pass<false>(p, stream);
    carry(p.sequence, p.states, p.weights.inner, stream);
  }
  pass<true>(p, stream);
  make_scales(p, stream);
}

}  // namespace seqsweep::mamba
