// A Mamba2 block of hidden size 8 or 16, from its input to its output.
//
// Math:   the projection and the conv are one product, of a token's window of four tokens with
//         weights that are merged beforehand. So b and c, which are up to 32 times as wide as the
//         input, are made in registers and never reach memory. SiLU's tanh sets the pace.
// Layout: the merged weights lie in shared memory as the lanes take them.
// Work:   a warp takes all channels of one segment. See segments.cuh for the two passes.

#include "common/prefetch.cuh"
#include "mamba/narrow/launch.h"
#include "mamba/segments.cuh"

namespace seqsweep::mamba {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kWindowParts = kTaps * kHidden / kSide;
// The first tile of rows of each part of the projection.
constexpr int kGate = 0, kX = kSlices, kB = 2 * kSlices, kC = kB + kTiles;

// [token, tap * hidden + channel]
using Window = Operand[kWindowParts];

struct Shared {
  uint4 merged[kProjected / kSide][kWindowParts][kWarpSize];  // halved, as are the biases
  Second out[kSlices][kWarpSize];                             // with the norm's weight
  Steps steps[kWarps][kHeads];
  alignas(16) float step_weights[kHeads][kHidden];
  float bias[kProjected];

  __device__ void fill(const Block& block, int tiles) {
    const int warp = threadIdx.x / kWarpSize;
#pragma unroll 3
    for (int n = warp; n < tiles * kWindowParts; n += kWarps) {
      const int tile = n / kWindowParts, part = n % kWindowParts;
      const Operand weights = Operand::rounded(sums_of([&](int i) {
        const int row = tile * kSide + row_of(i), column = part * kSide + column_of(i);
        const int tap = column / kHidden;
        const float weight = row < kChannels
                                 ? float(tap == kTaps - 1)
                                 : __ldg(block.scan.conv + (row - kChannels) * kTaps + tap);
        return 0.5f * weight * __ldg(block.in_proj + row * kHidden + column % kHidden);
      }));
      const bool by_row = tile >= kX && tile < kC;
      merged[tile][part][lane_index()] =
          by_row ? same_bits<uint4>(weights) : same_bits<uint4>(Second::of(weights));
    }
    for (int row = threadIdx.x; row < kProjected; row += kThreads) {
      bias[row] = row < kChannels ? 0.f : 0.5f * block.scan.conv_bias[row - kChannels];
    }
    if (warp < kSlices) {
      out[warp][lane_index()] = Second::of(Operand::rounded(sums_of([&](int i) {
        const int row = row_of(i), channel = warp * kSide + column_of(i);
        return row < kHidden ? block.out_proj[row * kChannels + channel] * block.norm[channel]
                             : 0.f;
      })));
    }
    if (const int i = threadIdx.x; i < kHeads * kHidden) {
      step_weights[i / kHidden][i % kHidden] = block.in_proj[kProjected * kHidden + i];
    }
  }

  // After SiLU, as [row, token].
  __device__ __forceinline__ Operand by_row(int tile, const Window& window) const {
    Sums sums = sums_of([&](int i) { return bias[tile * kSide + row_of(i)]; });
#pragma unroll
    for (int part = 0; part < kWindowParts; ++part) {
      multiply_add(sums, same_bits<Operand>(merged[tile][part][lane_index()]), window[part]);
    }
    return Operand::rounded(silu_of_twice(sums));
  }

  // Half of what SiLU takes, as [token, row]. The gate has weights in the last part only.
  __device__ __forceinline__ Sums halves_by_token(int tile, const Window& window) const {
    const bool is_gate = tile < kX;
    Sums sums = sums_of([&](int i) { return is_gate ? 0.f : bias[tile * kSide + column_of(i)]; });
#pragma unroll
    for (int part = is_gate ? kWindowParts - 1 : 0; part < kWindowParts; ++part) {
      multiply_add(sums, window[part], same_bits<Second>(merged[tile][part][lane_index()]));
    }
    return sums;
  }
};

// One sample's tokens in the order of the scan.
struct Tokens {
  Sequence sequence;
  int64_t first;

  __device__ bool has(int t) const { return unsigned(t) < unsigned(sequence.length); }
  __device__ int64_t offset_of(int t) const { return (first + sequence.place_of(t)) * kHidden; }
};

__device__ __forceinline__ void load_window(Window& window, const float* x, Tokens tokens, int t0) {
#pragma unroll
  for (int n = 0; n < kWindowParts * kInLane; n += 2) {
    const int part = n / kInLane, i = n % kInLane, column = part * kSide + column_of(i);
    const int t = t0 + row_of(i) + column / kHidden - (kTaps - 1);
    const float2* const from =
        reinterpret_cast<const float2*>(x + tokens.offset_of(t) + column % kHidden);
    const float2 pair = tokens.has(t) ? __ldg(from) : float2{};
    window[part].words[i / 2] = word_of<Value>(pair);
  }
}

__device__ __forceinline__ void take_steps(Steps* steps, const Shared& shared, const Block& block,
                                           Tokens tokens, int t0) {
  const int t = t0 + lane_index() % kChunk;
  using Token = Pack<float, kHidden>;
  const Token token =
      tokens.has(t) ? *reinterpret_cast<const Token*>(block.x + tokens.offset_of(t)) : Token{};
  __syncwarp();
#pragma unroll
  for (int first = 0; first < kHeads; first += 2) {
    const int own = first + lane_index() / kChunk, head = min(own, kHeads - 1);
    float projected = 0.f;
#pragma unroll
    for (int c = 0; c < kHidden; ++c) projected += token.values[c] * shared.step_weights[head][c];
    take_step(own == head ? steps + head : nullptr, projected, tokens.has(t), block.scan, head);
  }
  __syncwarp();
}

// The gate, the norm and the output's projection.
__device__ __forceinline__ void write_output(Slices& y, const Window& window, const Shared& shared,
                                             const Block& block, Tokens tokens, int t0) {
  Slices half_gates;
#pragma unroll
  for (int slice = 0; slice < kSlices; ++slice) {
    half_gates[slice] = shared.halves_by_token(kGate + slice, window);
  }
  const float2 squares = gate(y, half_gates);
  const float scales[] = {rsqrtf(squares.x * (1.f / kChannels) + block.eps),
                          rsqrtf(squares.y * (1.f / kChannels) + block.eps)};
  Sums out = {};
#pragma unroll
  for (int slice = 0; slice < kSlices; ++slice) {
    const Sums normed = sums_of([&](int i) { return y[slice].values[i] * scales[row_half(i)]; });
#pragma unroll
    for (int half = 0; half < kHidden / 8; ++half) {
      multiply_add(out, Operand::rounded(normed), shared.out[slice][lane_index()], half);
    }
  }
#pragma unroll
  for (int i = 0; i < kHidden / 2; i += 2) {
    const int t = t0 + row_of(i);
    if (!tokens.has(t)) continue;
    uint32_t& word = *reinterpret_cast<uint32_t*>(static_cast<Value*>(block.y) +
                                                  tokens.offset_of(t) + column_of(i));
    float earlier[2];
    from_word<Value>(earlier, block.adds ? word : 0);
    word = word_of<Value>({earlier[0] + out.values[i], earlier[1] + out.values[i + 1]});
  }
}

template <bool Outputs>
__global__ void __launch_bounds__(kThreads, kChannels == 16 ? 3 : 2)
    mamba_narrow(const __grid_constant__ Block block, Sequence sequence, States states) {
  __shared__ Shared shared;
  shared.fill(block, Outputs ? kC + kTiles : kC);
  __syncthreads();
  const int warp = threadIdx.x / kWarpSize;
  const Segment<Outputs> segment(sequence, int64_t{blockIdx.x} * kWarps + warp, 0);
  if (segment.sample >= sequence.batch) return;
  const Tokens tokens = {sequence, segment.sample * sequence.length};
  Steps* const steps = shared.steps[warp];
  float skip[kHeads];
#pragma unroll
  for (int head = 0; head < kHeads; ++head) skip[head] = block.scan.skip[head];

  Scan<Outputs> scan(segment.start(sequence, states, kChannels));
#pragma unroll 1
  for (int iteration = 0, iterations = segment.chunks(sequence); iteration < iterations;
       ++iteration) {
    const int t0 = segment.chunk(sequence, iteration) * kChunk;
    if (const int ahead = segment.chunk(sequence, iteration + 2) * kChunk + lane_index() % kChunk;
        tokens.has(ahead)) {
      prefetch_into_l2(block.x + tokens.offset_of(ahead));
      if (Outputs && block.adds)
        prefetch_into_l2(static_cast<Value*>(block.y) + tokens.offset_of(ahead));
    }
    Window window;
    load_window(window, block.x, tokens, t0);
    take_steps(steps, shared, block, tokens, t0);
    Operand x[kSlices];
    Slices y = {};
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) x[slice] = shared.by_row(kX + slice, window);
    scan.begin(steps, x);
    Sums pairs = {};
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      const Operand b = shared.by_row(kB + tile, window);
      if constexpr (Outputs) {
        const Operand c =
            Operand::rounded(silu_of_twice(shared.halves_by_token(kC + tile, window)));
        multiply_add(pairs, c, b.transposed());
        scan.read_state(y, tile, c);
      }
      scan.update_state(tile, Second::of(b));
    }
    if constexpr (Outputs) {
      scan.finish(y, steps, pairs, skip);
      write_output(y, window, shared, block, tokens, t0);
    }
  }
  segment.keep(scan, sequence, states, kChannels);
}

template <bool Outputs>
void pass(Block block, Sequence sequence, States states, cudaStream_t stream) {
  const int64_t warps = sequence.batch * Segment<Outputs>::in_sample(sequence);
  launch(mamba_narrow<Outputs>, "mamba_narrow", ceil_div(warps, kWarps), kThreads, {}, stream,
         block, sequence, states);
}

}  // namespace

void run_block(Block block, Sequence sequence, States states, cudaStream_t stream) {
  if (sequence.segments > 1) {
    pass<false>(block, sequence, states, stream);
    carry(sequence, states, kChannels, stream);
  }
  pass<true>(block, sequence, states, stream);
}

}  // namespace seqsweep::mamba
