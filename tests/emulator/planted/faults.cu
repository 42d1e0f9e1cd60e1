// One sound kernel that reverses 64 values, and the same with each fault that the emulator finds.

#include "common/kernel.cuh"

namespace seqsweep::planted {
namespace {

constexpr int kCount = 64;

enum Fault {
  kNone,
  kNoBarrier,
  kEarlyOverwrite,
  kUnwritten,
  kPastOperand,
  kPastShared,
  kMisaligned,
  kDeadlock,
  kPtx,
  kPastLaunchBound,
  kTooManyBlocks,
  kTooMuchShared,
  kOrderOfBlocks,
};

__global__ void __launch_bounds__(kCount) reverse(float* out, const float* in, int fault) {
  __shared__ float values[kCount];
  const int i = threadIdx.x;
  if (fault != kUnwritten || i > 0) values[i] = in[i + (fault == kPastOperand)];
  if (fault == kDeadlock && i == 0) __syncwarp();
  if (fault != kNoBarrier) __syncthreads();
  out[i] = values[kCount - 1 - i + (fault == kPastShared)];
  if (fault == kEarlyOverwrite && i == kCount - 1) values[i] = 0;
  if (fault == kMisaligned) out[i] = reinterpret_cast<const float2*>(in + 1)->x;
  if (fault == kPtx) asm volatile("membar.gl;");
  if (fault == kOrderOfBlocks) out[i] = blockIdx.y;
}

}  // namespace

void run(float* out, const float* in, int fault) {
  const dim3 grid(1, fault == kTooManyBlocks ? 65536 : 2);
  const int threads = fault == kPastLaunchBound ? 2 * kCount : kCount;
  reverse<<<grid, threads, fault == kTooMuchShared ? 49 << 10 : 0>>>(out, in, fault);
  check_cuda(cudaGetLastError(), "reverse");
}

}  // namespace seqsweep::planted
