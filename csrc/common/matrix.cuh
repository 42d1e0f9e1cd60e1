// Matrices of 16x16 that a warp holds in its registers, and their products on tensor cores.
//
// Layout: a lane has eight values of a matrix. Value i is at row_of(i) and column_of(i), in sums
//         and in operands alike. So a product can be an operand of the next without moving.
#pragma once

#include "common/mma.cuh"
#include "common/words.cuh"

namespace seqsweep {

constexpr int kSide = 16;
constexpr int kInLane = kSide * kSide / kWarpSize;

__device__ inline int lane_index() { return threadIdx.x % kWarpSize; }
__host__ __device__ constexpr int row_half(int i) { return i / 2 % 2; }
__host__ __device__ constexpr int column_half(int i) { return i / 4; }
__device__ inline int row_of(int i) { return lane_index() / 4 + 8 * row_half(i); }
__device__ inline int column_of(int i) { return lane_index() % 4 * 2 + 8 * column_half(i) + i % 2; }

// A lane's fragment of an fp32 accumulator.
using Sums = Pack<float, kInLane>;

// An operand of 16-bit values.
template <typename T>
struct alignas(16) Matrix {
  uint32_t words[kInLane / 2];

  __device__ static Matrix rounded(const Sums& sums) {
    return same_bits<Matrix>(narrowed<T, kInLane>(sums.values));
  }

  // From rows in shared memory that start at multiples of 16 bytes.
  __device__ static Matrix loaded(const T* corner, int pitch) {
    return same_bits<Matrix>(
        load_rows(corner + lane_index() % kSide * pitch + lane_index() / kSide * 8));
  }

  __device__ Sums widened() const {
    Sums sums;
    widen<T, kInLane>(sums.values, same_bits<Words<T, kInLane>>(*this));
    return sums;
  }

  __device__ Matrix transposed() const {
    using seqsweep::transposed;
    return {transposed(words[0]), transposed(words[2]), transposed(words[1]), transposed(words[3])};
  }
};

// A Matrix with its words in the order that a product's second operand, B, needs. One that is
// stored in this form needs no moves between registers after its load.
template <typename T>
struct alignas(16) Factor {
  uint2 halves[2];  // of the rows

  __device__ static Factor of(Matrix<T> m) {
    return {{{m.words[0], m.words[2]}, {m.words[1], m.words[3]}}};
  }
};

// One half of the columns of sums += a b'.
template <typename T>
__device__ __forceinline__ void multiply_add(Sums& sums, Matrix<T> a, Factor<T> b, int half) {
  float* const v = sums.values + 4 * half;
  float4 sum = {v[0], v[1], v[2], v[3]};
  multiply_add<T>(sum, same_bits<uint4>(a), b.halves[half]);
  v[0] = sum.x, v[1] = sum.y, v[2] = sum.z, v[3] = sum.w;
}

// sums += a b'
template <typename T>
__device__ __forceinline__ void multiply_add(Sums& sums, Matrix<T> a, Factor<T> b) {
  multiply_add(sums, a, b, 0);
  multiply_add(sums, a, b, 1);
}

template <typename T>
__device__ __forceinline__ void multiply_add(Sums& sums, Matrix<T> a, Matrix<T> b) {
  multiply_add(sums, a, Factor<T>::of(b));
}

// Sums whose value i is `value(i)`.
template <typename Value>
__device__ __forceinline__ Sums sums_of(Value value) {
  Sums sums;
#pragma unroll
  for (int i = 0; i < kInLane; ++i) sums.values[i] = value(i);
  return sums;
}

// The sum over the four lanes that share a row.
__device__ inline float row_sum(float own) {
  own += __shfl_xor_sync(kWholeWarp, own, 1);
  return own + __shfl_xor_sync(kWholeWarp, own, 2);
}

}  // namespace seqsweep
