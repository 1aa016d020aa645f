// A block of b is copied into an order that is read straight through, and stays in the second-level
// cache. Each strip of a then meets all of that block, from the first-level cache.
#include "matmul.h"

#if defined(__x86_64__)

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,fma")))

namespace spanbert {
namespace {

constexpr int kTileRows = kMatmulTileRows, kTileColumns = kMatmulTileColumns;
constexpr int kBlockRows = 48, kBlockColumns = 256, kBlockDepth = 256;
constexpr int kStripSize = 8 * kBlockDepth + 16;

AVX2 inline void transpose_8x4(const float* source, int64_t stride, float* target) {
  __m256 pairs[4];
  for (int i = 0; i < 4; ++i)
    pairs[i] = _mm256_loadu2_m128(source + (i + 4) * stride, source + i * stride);
  const __m256 low01 = _mm256_unpacklo_ps(pairs[0], pairs[1]),
               high01 = _mm256_unpackhi_ps(pairs[0], pairs[1]),
               low23 = _mm256_unpacklo_ps(pairs[2], pairs[3]),
               high23 = _mm256_unpackhi_ps(pairs[2], pairs[3]);
  _mm256_store_ps(target, _mm256_shuffle_ps(low01, low23, 0x44));
  _mm256_store_ps(target + kTileColumns, _mm256_shuffle_ps(low01, low23, 0xee));
  _mm256_store_ps(target + 2 * kTileColumns, _mm256_shuffle_ps(high01, high23, 0x44));
  _mm256_store_ps(target + 3 * kTileColumns, _mm256_shuffle_ps(high01, high23, 0xee));
}

// Into panels of [depth][kTileColumns]. Columns past the end are zero.
AVX2 void pack_b(Operand b, int64_t first_step, int depth, int64_t first_column, int columns,
                 float* packed) {
  const int whole = columns / kTileColumns * kTileColumns;
  const int whole_steps = b.is_transposed ? depth / 4 * 4 : depth;
  const auto place = [&](int step, int column) {
    return packed + (column / kTileColumns * depth + step) * kTileColumns + column % kTileColumns;
  };
  if (b.is_transposed) {
    for (int column = 0; column < whole; column += 8) {
      for (int step = 0; step < whole_steps; step += 4)
        transpose_8x4(b.stored[first_column + column] + first_step + step, b.stored.stride,
                      place(step, column));
    }
  } else {
    for (int step = 0; step < depth; ++step) {
      for (int column = 0; column < whole; column += kTileColumns)
        std::memcpy(place(step, column), b.stored[first_step + step] + first_column + column, 64);
    }
  }
  const int padded = whole < columns ? whole + kTileColumns : whole;
  for (int step = 0; step < depth; ++step) {
    for (int column = step < whole_steps ? whole : 0; column < padded; ++column) {
      const int64_t i = first_step + step, j = first_column + column;
      *place(step, column) = column >= columns ? 0
                             : b.is_transposed ? b.stored[j][i]
                                               : b.stored[i][j];
    }
  }
}

// Into strips of [depth][8], for an `a` that is stored by columns. Rows past the end are zero.
AVX2 void pack_a(Operand a, int64_t first_row, int rows, int64_t first_step, int depth,
                 float* packed) {
  for (int step = 0; step < depth; ++step) {
    const float* const source = a.stored[first_step + step] + first_row;
    for (int row = 0; row < rows; row += kTileRows) {
      const __m256i is_there = _mm256_cmpgt_epi32(_mm256_set1_epi32(rows - row),
                                                  _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
      _mm256_store_ps(packed + row / kTileRows * kStripSize + 8 * step,
                      _mm256_maskload_ps(source + row, is_there));
    }
  }
}

// c = start + a b, for one tile. `a` has a pointer for each row, whose values lie kStep apart.
template <int kStep>
AVX2 __attribute__((noinline)) void tile(const float* const* a, const float* b, int depth,
                                         Strided<const float> start, Strided<float> c) {
  __m256 sums[kTileRows][2] = {};
  const float* rows[kTileRows];
#pragma GCC unroll 6
  for (int i = 0; i < kTileRows; ++i) {
    rows[i] = a[i];
    __builtin_prefetch(c[i]);
    __builtin_prefetch(c[i] + kTileColumns - 1);
  }
#pragma GCC unroll 4
  for (int64_t step = 0; step < depth; ++step, b += kTileColumns) {
    const __m256 left = _mm256_load_ps(b), right = _mm256_load_ps(b + 8);
#pragma GCC unroll 6
    for (int i = 0; i < kTileRows; ++i) {
      const __m256 value = _mm256_set1_ps((kStep == 1 ? rows[i] : rows[0] + i)[step * kStep]);
      sums[i][0] = _mm256_fmadd_ps(value, left, sums[i][0]);
      sums[i][1] = _mm256_fmadd_ps(value, right, sums[i][1]);
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < kTileRows; ++i) {
    _mm256_storeu_ps(c[i], sums[i][0] + _mm256_loadu_ps(start[i]));
    _mm256_storeu_ps(c[i] + 8, sums[i][1] + _mm256_loadu_ps(start[i] + 8));
  }
}

// One strip of a, against a packed block of b. The next strip is fetched meanwhile.
template <int kStep>
AVX2 void strip(const float* const* a, int rows, const float* packed_b, int depth, int columns,
                Strided<const float> start, Strided<float> c, Strided<const float> next,
                int next_rows, int next_length) {
  const int tiles = (columns + kTileColumns - 1) / kTileColumns;
  const int rows_a_tile = (next_rows + tiles - 1) / tiles;
  for (int column = 0, fetched = 0; column < columns; column += kTileColumns) {
    for (const int end = std::min(next_rows, fetched + rows_a_tile); fetched < end; ++fetched) {
      for (int i = 0; i < next_length; i += 16) __builtin_prefetch(next[fetched] + i, 0, 2);
    }
    const float* const panel = packed_b + column * depth;
    const int count = std::min(kTileColumns, columns - column);
    if (rows == kTileRows && count == kTileColumns) {
      tile<kStep>(a, panel, depth, {start.data + column, start.stride},
                  {c.data + column, c.stride});
      continue;
    }
    float edge[kTileRows][kTileColumns] = {};
    for (int i = 0; i < rows; ++i) std::copy_n(start[i] + column, count, edge[i]);
    tile<kStep>(a, panel, depth, {edge[0], kTileColumns}, {edge[0], kTileColumns});
    for (int i = 0; i < rows; ++i) std::copy_n(edge[i], count, c[i] + column);
  }
}

}  // namespace

void matmul_avx2(const Matmul& m, RowRange rows, RowRange columns, Scratch& scratch) {
  static constexpr float kZeros[kBlockColumns] = {};
  constexpr size_t kSizeOfB = kBlockDepth * kBlockColumns;
  scratch.resize(std::max(scratch.size(), kSizeOfB + kBlockRows / kTileRows * kStripSize + 16));
  float* const packed_b = scratch.data() + (-reinterpret_cast<uintptr_t>(scratch.data()) % 64) / 4;
  float* const packed_a = packed_b + kSizeOfB;

  for (int64_t column = columns.first; column < columns.end; column += kBlockColumns) {
    const int width = std::min<int64_t>(kBlockColumns, columns.end - column);
    for (int64_t step = 0; step < m.depth; step += kBlockDepth) {
      const int depth = std::min<int64_t>(kBlockDepth, m.depth - step);
      pack_b(m.b, step, depth, column, width, packed_b);
      for (int64_t row = rows.first; row < rows.end; row += kTileRows) {
        const int height = std::min<int64_t>(kTileRows, rows.end - row);
        const Strided<float> c{m.c[row] + column, m.c.stride};
        const Strided<const float> first{m.bias ? m.bias + column : kZeros, 0},
            start = step > 0 || m.adds ? Strided<const float>{c.data, c.stride} : first;
        const float* a[kTileRows];
        if (m.a.is_transposed) {
          const int in_block = (row - rows.first) % kBlockRows, number = in_block / kTileRows;
          if (in_block == 0)
            pack_a(m.a, row, std::min<int64_t>(kBlockRows, rows.end - row), step, depth, packed_a);
          std::fill_n(a, kTileRows, packed_a + number * kStripSize);
          // Each strip fetches its share of the next block.
          constexpr int kShare = kBlockDepth * kTileRows / kBlockRows;
          const int64_t next = std::min(row - in_block + kBlockRows, rows.end - 1);
          const int from = std::min(number * kShare, depth - 1);
          strip<8>(a, height, packed_b, depth, width, start, c,
                   {m.a.stored[step + from] + next, m.a.stored.stride},
                   std::min(kShare, depth - from), kBlockRows + 1);
        } else {
          for (int i = 0; i < kTileRows; ++i)
            a[i] = m.a.stored[row + std::min(i, height - 1)] + step;
          const int64_t next = std::min(row + kTileRows, rows.end - 1);
          strip<1>(a, height, packed_b, depth, width, start, c,
                   {m.a.stored[next] + step, m.a.stored.stride},
                   std::min<int64_t>(kTileRows, rows.end - next), depth);
        }
      }
    }
  }
}

}  // namespace spanbert

#else

void spanbert::matmul_avx2(const Matmul&, RowRange, RowRange, Scratch&) {}

#endif
