// Adds up the parts of a weight's gradient that the blocks of another kernel have left.
//
// Layout: a part is a row. torch's own sum over many short rows takes several times as long.
// Work:   a block takes the columns of one sector, and its threads share the rows. The order of
//         the sum is fixed.

#include "common/launch.cuh"
#include "hyena/steps/launch.h"

namespace seqsweep::hyena {
namespace {

constexpr int kColumns = 8, kRowsAtOnce = 64;

__global__ void __launch_bounds__(kColumns* kRowsAtOnce)
    hyena_sum_parts(float* total, const float* parts, int64_t rows, int64_t columns) {
  __shared__ float sums[kRowsAtOnce][kColumns];
  const int across = threadIdx.x % kColumns, first = threadIdx.x / kColumns;
  const int64_t column = int64_t{blockIdx.x} * kColumns + across;
  float sum = 0.f;
  if (column < columns) {
#pragma unroll 16
    for (int64_t row = first; row < rows; row += kRowsAtOnce) sum += parts[row * columns + column];
  }
  sums[first][across] = sum;
  __syncthreads();
  if (first > 0 || column >= columns) return;
#pragma unroll
  for (int other = 1; other < kRowsAtOnce; ++other) sum += sums[other][across];
  total[column] = sum;
}

}  // namespace

void sum_parts(float* total, const float* parts, int64_t rows, int64_t columns,
               cudaStream_t stream) {
  launch(hyena_sum_parts, "hyena_sum_parts", ceil_div(columns, kColumns), kColumns * kRowsAtOnce,
         {}, stream, total, parts, rows, columns);
}

}  // namespace seqsweep::hyena
