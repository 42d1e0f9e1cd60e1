// The kernels of fp8_linear, as the binding sees them.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <span>
#include <string>

namespace seqsweep::gemm {

// Leaves room to add a tile to a position in 32 bits. Offsets into tensors have 64.
constexpr int kLongestAxis = 1 << 30;

// out[m, n] = bf16(alpha * x[m, k] w[n, k]^T), all row-major, with x and w in e4m3.
struct Product {
  const uint8_t* x;
  const uint8_t* w;
  void* out;
  int m, k, n;
  float alpha;

  // Whether every row of both operands can be read 16 bytes at a time.
  bool aligned() const {
    return (reinterpret_cast<uintptr_t>(x) | reinterpret_cast<uintptr_t>(w) | uintptr_t(k)) % 16 ==
           0;
  }
};

struct Gpu {
  int multiprocessors;
  int shared_bytes;  // the most that a block may ask for
};

struct Tile {
  std::string name;
  int m = 0, n = 0;  // a block's share of out. A GEMV has m = 1, and its n follows the shape
  int round = 0;     // the values of k that a block's warps take together
  int shared_bytes = 0;
  bool needs_alignment = true;
  void (*launch)(const Product&, cudaStream_t);

  bool takes(const Product& p, Gpu gpu) const {
    return (m > 1 || p.m == 1) && (p.aligned() || !needs_alignment) &&
           shared_bytes <= gpu.shared_bytes;
  }
};

// tiles.cu
std::span<const Tile> tiles();
const Tile& tile_for(const Product& product, Gpu gpu);

}  // namespace seqsweep::gemm
