// Convolution of fp8 or NVFP4 operands, as an implicit GEMM.
//
//   out[n, p, f] = bf16(alpha * sum over taps k and channels c of
//                           in[n, p * stride + k * dilation - padding, c] * w[f, k, c] + bias[f])
//
// p and k have the axes t, y and x. `in` is the cached frames and then the new ones, with zeros
// around. A residual is added to the rounded result, and both then lie as [n, f, p].
//
// A *tile* is 64 to 256 output positions by 32 or 64 filters. Its positions are a *box* of frames
// by rows by columns, with the frames counted through the batch. Its sum is taken in *steps*: 64
// channels by a *group* of taps from one plane of the filter. All inputs under a group are the
// step's *patch*, which is loaded once and read in place for each tap. For 3x3 taps on a box of
// 16x16 that is 324 rows from L2, where gathering each tap would be 2,304.
//
// A block's last warpgroups *produce*: they put each step's weights and patch into a *slot* of a
// ring in shared memory, in rows of 64 or 32 bytes. The others multiply, 16 positions to a warp.
// Blocks are persistent: they take tile after tile, so one is stored while the next is loaded.
//
// Where there are too few tiles to fill the GPU, a cluster of blocks *splits* a tile's steps, and
// adds its sums in shared memory, in a fixed order. So there is one launch, no workspace and no
// atomic, and a result is the same to the bit in every run.

#include "common/launch.cuh"
#include "common/overlap.cuh"
#include "low_precision/conv/epilogue.cuh"
#include "low_precision/conv/fp8_producer.cuh"
#include "low_precision/conv/nvfp4_producer.cuh"

namespace seqsweep::conv {
namespace {

template <Format kFormat>
using Producer = std::conditional_t<kFormat == Format::kFp8, Fp8Producer, Nvfp4Producer>;

template <Format kFormat>
__host__ __device__ constexpr int block_threads(int warpgroups) {
  return 128 * (warpgroups + Producer<kFormat>::kWarpgroups);
}

template <Format kFormat, int kChannels>
__device__ void consume(const Schedule& s, const Epilogue& e, bool fast_accum, Ring ring,
                        int warp) {
  const int offset = patch_offset(s, warp);
  const float alpha = e.alpha * Producer<kFormat>::kSumFactor * (e.scale ? *e.scale : 1);
  for (int tile = blockIdx.y; tile < s.plan.tiles; tile += gridDim.y) {
    const Bias bias = load_bias(e, s.g, s.corner(tile, kChannels));
    Accumulator<kFormat, kChannels> accumulator(fast_accum);
    for (int index = s.begin_step(); index < s.end_step(); ++index) {
      const int channels = s.g.in_channels - s.step(index, {}).channel;
#pragma unroll 1
      for (int i = 0; i < Producer<kFormat>::kSlotsPerStep; ++i, ring.advance()) {
        ring.await_full();
        accumulator.add_slot(s, ring.slot(), offset, channels > kStepChannels / 2 ? 2 : 1);
        ring.release(Producer<kFormat>::kReadersInWarp);
      }
    }
    auto& sums = accumulator.finish();
    if (s.plan.splits == 1 || sum_over_cluster(sums, ring.exchange(), s.plan.splits, warp)) {
      store_tile(sums, alpha, bias, s, e, s.corner(tile, kChannels), warp);
    }
  }
}

// The grid is a cluster's blocks by the clusters.
template <Format kFormat, int kWarpgroups, int kChannels>
__global__ void __launch_bounds__(block_threads<kFormat>(kWarpgroups), 1)
    conv_kernel(const __grid_constant__ Producer<kFormat> producer,
                const __grid_constant__ Schedule s, const __grid_constant__ Epilogue e,
                bool fast_accum) {
// The backend refuses earlier GPUs, but a build of all libraries may name one.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
  extern __shared__ uint8_t shared[];
  constexpr int kWarps = 4 * kWarpgroups;
  // Five warpgroups start with 96 registers a thread, too few for two sets of sums. The producer
  // must give up all that the others take, or they wait for ever: 5 * 96 = 32 + 4 * 112.
  constexpr bool kTradesRegisters = kFormat == Format::kFp8 && kWarpgroups == 4;
  const Ring ring(shared, s.plan);
  // The shuffle tells the compiler that all lanes have the same value.
  const int warp = __shfl_sync(kWholeWarp, int(threadIdx.x) / kWarpSize, 0);
  if (s.plan.splits > 1) ptx::announce_start();
  ring.init(Producer<kFormat>::kArrivals, kWarps * Producer<kFormat>::kReadersInWarp);
  if (warp == kWarps && ptx::elect()) producer.prefetch();
  __syncthreads();
  await_previous_kernel();
  // Any sooner, the blocks of several kernels would wait side by side, and crowd onto few SMs.
  admit_next_kernel();
  if (warp >= kWarps) {
    if constexpr (kTradesRegisters) ptx::give_up_registers<32>();
    producer.template produce<kChannels>(s, ring, warp - kWarps);
    if (s.plan.splits > 1) {
      __syncwarp();
      ptx::await_cluster_start();
      ptx::sync_cluster();
    }
  } else {
    if constexpr (kTradesRegisters) ptx::take_registers<112>();
    consume<kFormat, kChannels>(s, e, fast_accum, ring, warp);
  }
#endif
}

// The instance for a tile of this format, and null for one of the other.
template <Format kFormat, int kIndex = 0>
auto instance(int tile) -> void (*)(Producer<kFormat>, Schedule, Epilogue, bool) {
  if constexpr (kIndex == std::size(kTiles)) {
    return nullptr;
  } else {
    constexpr Tile kTile = kTiles[kIndex];
    if constexpr (kTile.format == kFormat) {
      if (tile == kIndex) return conv_kernel<kFormat, kTile.warpgroups, kTile.channels>;
    }
    return instance<kFormat, kIndex + 1>(tile);
  }
}

template <Format kFormat>
void allow_every_tile(int bytes) {
  for (int tile = 0; tile < int(std::size(kTiles)); ++tile) {
    if (const auto kernel = instance<kFormat>(tile)) allow_shared_bytes(kernel, "conv", bytes);
  }
}

template <Format kFormat>
cudaError_t launch_as(const Geometry& g, const Plan& plan, const Operands& operands,
                      const Epilogue& e, bool fast_accum, cudaStream_t stream) {
  return driver::launch_clusters(instance<kFormat>(plan.tile), dim3(plan.splits, plan.clusters),
                                 block_threads<kFormat>(kTiles[plan.tile].warpgroups),
                                 plan.shared_bytes, stream, Producer<kFormat>(g, plan, operands),
                                 Schedule(g, plan), e, fast_accum);
}

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  check_cuda(cudaDeviceGetAttribute(&value, which, device), "conv");
  return value;
}

Gpu prepare_gpu(int device) {
  if (attribute(cudaDevAttrComputeCapabilityMajor, device) < 9) {
    throw std::runtime_error("conv needs compute capability 9.0 or later");
  }
  Gpu gpu = {attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device)};
  allow_every_tile<Format::kFp8>(gpu.shared_bytes);
  allow_every_tile<Format::kNvfp4>(gpu.shared_bytes);
  gpu.clusters[1] = attribute(cudaDevAttrMultiProcessorCount, device);
  // With all of an SM's shared memory to a block, any instance gives the same answer.
  for (int size = 2; size <= kMostSplits; ++size) {
    gpu.clusters[size] =
        driver::clusters_at_once(instance<kTiles[0].format>(0), size, 128, gpu.shared_bytes);
  }
  return gpu;
}

}  // namespace

Gpu prepared_gpu(int device) { return driver::once_for(device, prepare_gpu); }

void launch(const Geometry& g, const Plan& plan, const Operands& operands, const Epilogue& e,
            bool fast_accum, cudaStream_t stream) {
  const auto chosen =
      g.format == Format::kFp8 ? launch_as<Format::kFp8> : launch_as<Format::kNvfp4>;
  check_cuda(chosen(g, plan, operands, e, fast_accum, stream), "conv");
}

}  // namespace seqsweep::conv
