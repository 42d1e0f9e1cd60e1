// Discrete Fourier transforms of a few points, in one thread's registers.
//
// Math:   X[k] = sum of x[n] w^(nk), with w = exp(-2 pi i / Size), or its conjugate for the
//         inverse. Neither direction is normalised. Size is 1, 3 or 5 times a power of two, up to
//         64. The power of two goes by decimation in time. The odd factor is joined to it by the
//         prime-factor map, which needs no twiddles.
// Layout: input and output are in natural order. Every index is a constant, so reordering is free.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <utility>

namespace seqsweep::fft {

__device__ __forceinline__ float2 plus(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
__device__ __forceinline__ float2 minus(float2 a, float2 b) { return {a.x - b.x, a.y - b.y}; }
__device__ __forceinline__ float2 scaled(float2 a, float s) { return {a.x * s, a.y * s}; }

// sum + a * s
__device__ __forceinline__ float2 plus_scaled(float2 sum, float2 a, float s) {
  return {fmaf(a.x, s, sum.x), fmaf(a.y, s, sum.y)};
}

// a * b, or a * conj(b)
template <bool Conjugate = false>
__device__ __forceinline__ float2 times(float2 a, float2 b) {
  if (Conjugate) b.y = -b.y;
  return {fmaf(a.x, b.x, -a.y * b.y), fmaf(a.x, b.y, a.y * b.x)};
}

// sum + g * conj(u)
__device__ __forceinline__ float2 plus_correlation(float2 sum, float2 g, float2 u) {
  return plus_scaled(plus_scaled(sum, g, u.x), {g.y, -g.x}, u.y);
}

struct Root {
  double re, im;
};

// exp(-2 pi i power / order), for constants and tables. It is exact on the axes.
__host__ __device__ constexpr Root root(int64_t power, int64_t order) {
  power = (power % order + order) % order;
  const int64_t quarter = (8 * power + order) / (2 * order);
  const double angle = 1.5707963267948966 * double(4 * power - quarter * order) / double(order);
  double c = 1, s = 1;
  for (int n = 12; n > 0; n -= 2) {
    c = 1 - c * angle * angle / (n * (n - 1));
    s = 1 - s * angle * angle / (n * (n + 1));
  }
  s *= angle;
  if (quarter % 4 == 0) return {c, -s};
  if (quarter == 1) return {-s, -c};
  return quarter == 2 ? Root{-c, s} : Root{s, c};
}

// v * root(Power, Order)
template <int Power, int Order>
__device__ __forceinline__ float2 rotated(float2 v) {
  constexpr Root w = root(Power, Order);
  if constexpr (w.im == 0) {
    return w.re > 0 ? v : float2{-v.x, -v.y};
  } else if constexpr (w.re == 0) {
    return w.im > 0 ? float2{-v.y, v.x} : float2{v.y, -v.x};
  } else {
    return times(v, {float(w.re), float(w.im)});
  }
}

template <int Value>
struct Index {
  static constexpr int value = Value;
};

template <typename Body, int... Values>
__device__ __forceinline__ void for_indices(Body body, std::integer_sequence<int, Values...>) {
  (body(Index<Values>{}), ...);
}

// A loop whose index, `decltype(i)::value`, can be a template argument.
template <int Count, typename Body>
__device__ __forceinline__ void unrolled(Body body) {
  for_indices(body, std::make_integer_sequence<int, Count>{});
}

// A set of inputs that may differ from zero: bit n stands for input n.
__host__ __device__ constexpr uint64_t first_inputs(int count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

// Of a set of `size` inputs, `count` of them at steps of `step` from `first` on.
__host__ __device__ constexpr uint64_t strided_subset(uint64_t live, int size, int first, int step,
                                                      int count) {
  uint64_t chosen = 0;
  for (int n = 0; n < count; ++n) chosen |= (live >> (first + n * step) % size & 1) << n;
  return chosen;
}

// even + w * odd and even - w * odd. Factoring out w's larger part leaves six multiply-adds.
template <int Power, int Order>
__device__ __forceinline__ void join(float2 even, float2 odd, float2& low, float2& high) {
  constexpr Root w = root(Power, Order);
  if constexpr (w.re == 0 || w.im == 0) {
    odd = rotated<Power, Order>(odd);
    low = plus(even, odd);
    high = minus(even, odd);
  } else {
    constexpr bool kFlat = w.re * w.re >= w.im * w.im;
    constexpr float kLarger = float(kFlat ? w.re : w.im);
    constexpr float kRatio = float(kFlat ? w.im / w.re : w.re / w.im);
    const float2 turned = {-odd.y, odd.x};
    odd = kFlat ? plus_scaled(odd, turned, kRatio) : plus_scaled(turned, odd, kRatio);
    low = plus_scaled(even, odd, kLarger);
    high = plus_scaled(even, odd, -kLarger);
  }
}

template <int Sign>
__device__ __forceinline__ void odd_dft(float2 (&v)[3]) {
  constexpr float kSine = float(root(Sign, 3).im);
  const float2 sum = plus(v[1], v[2]), turned = rotated<-1, 4>(minus(v[1], v[2]));
  const float2 middle = plus_scaled(v[0], sum, -0.5f);
  v[0] = plus(v[0], sum);
  v[1] = plus_scaled(middle, turned, kSine);
  v[2] = plus_scaled(middle, turned, -kSine);
}

template <int Sign>
__device__ __forceinline__ void odd_dft(float2 (&v)[5]) {
  constexpr Root w1 = root(Sign, 5), w2 = root(2 * Sign, 5);
  const float2 sum1 = plus(v[1], v[4]), turned1 = rotated<-1, 4>(minus(v[1], v[4]));
  const float2 sum2 = plus(v[2], v[3]), turned2 = rotated<-1, 4>(minus(v[2], v[3]));
  const float2 middle1 = plus_scaled(plus_scaled(v[0], sum1, float(w1.re)), sum2, float(w2.re));
  const float2 middle2 = plus_scaled(plus_scaled(v[0], sum1, float(w2.re)), sum2, float(w1.re));
  const float2 side1 = plus_scaled(turned1, turned2, float(w2.im / w1.im));
  const float2 side2 = plus_scaled(turned2, turned1, float(-w2.im / w1.im));
  v[0] = plus(v[0], plus(sum1, sum2));
  v[1] = plus_scaled(middle1, side1, float(w1.im));
  v[4] = plus_scaled(middle1, side1, float(-w1.im));
  v[2] = plus_scaled(middle2, side2, float(-w1.im));
  v[3] = plus_scaled(middle2, side2, float(w1.im));
}

// In place. Inputs outside `Live` must be zeros, and sums with them are left out. The compiler does
// the same for outputs that nothing reads.
template <bool Inverse, uint64_t Live = ~uint64_t{0}, int Size>
__device__ __forceinline__ void dft(float2 (&v)[Size]) {
  constexpr int kSign = Inverse ? -1 : 1;
  constexpr int kEven = Size & -Size, kOdd = Size / kEven;
  static_assert(Size <= 64 && kOdd <= 5, "a radix is 1, 3 or 5 times a power of two, up to 64");
  if constexpr ((Live & first_inputs(Size)) <= 1) {
#pragma unroll
    for (int k = 1; k < Size; ++k) v[k] = v[0];
  } else if constexpr (kEven == 1) {
    odd_dft<kSign>(v);
  } else if constexpr (kOdd == 1) {
    constexpr int kHalf = Size / 2;
    constexpr uint64_t kEvens = strided_subset(Live, Size, 0, 2, kHalf);
    constexpr uint64_t kOdds = strided_subset(Live, Size, 1, 2, kHalf);
    float2 even[kHalf], odd[kHalf];
#pragma unroll
    for (int n = 0; n < kHalf; ++n) even[n] = v[2 * n], odd[n] = v[2 * n + 1];
    dft<Inverse, kEvens>(even);
    dft<Inverse, kOdds>(odd);
    unrolled<kHalf>([&](auto index) {
      constexpr int k = decltype(index)::value;
      if constexpr (kOdds == 0) {
        v[k] = v[k + kHalf] = even[k];
      } else if constexpr (kEvens == 0) {
        v[k] = rotated<kSign * k, Size>(odd[k]);
        v[k + kHalf] = {-v[k].x, -v[k].y};
      } else {
        join<kSign * k, Size>(even[k], odd[k], v[k], v[k + kHalf]);
      }
    });
  } else {
    float2 parts[kOdd][kEven];
    unrolled<kOdd>([&](auto index) {
      constexpr int part = decltype(index)::value;
#pragma unroll
      for (int n = 0; n < kEven; ++n) parts[part][n] = v[(part * kEven + n * kOdd) % Size];
      dft<Inverse, strided_subset(Live, Size, part * kEven, kOdd, kEven)>(parts[part]);
    });
#pragma unroll
    for (int low = 0; low < kEven; ++low) {
      float2 across[kOdd];
#pragma unroll
      for (int part = 0; part < kOdd; ++part) across[part] = parts[part][low];
      odd_dft<kSign>(across);
#pragma unroll
      for (int high = 0; high < kOdd; ++high) {
        v[low + high * kEven] = across[(low + high * kEven) % kOdd];
      }
    }
  }
}

}  // namespace seqsweep::fft
