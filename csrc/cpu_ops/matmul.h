// An fp32 matrix product for AVX2. On AMD's CPUs it is faster than the libraries that PyTorch has.
#pragma once

#include "kernels.h"

namespace spanbert {

// A tile's sums fill twelve of the sixteen vector registers.
constexpr int kMatmulTileRows = 6, kMatmulTileColumns = 16;

// A matrix that is stored by rows or, if `is_transposed`, by columns.
struct Operand {
  Strided<const float> stored;
  bool is_transposed;
};

// c = a b + bias, or c += a b. The bias may be null.
struct Matmul {
  Operand a, b;
  Strided<float> c;
  const float* bias;
  int64_t depth;
  bool adds;
};

// Computes a rectangle of c. Its values do not depend on how c is divided.
void matmul_avx2(const Matmul&, RowRange rows, RowRange columns, Scratch&);

}  // namespace spanbert
