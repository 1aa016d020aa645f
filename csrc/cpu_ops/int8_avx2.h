// The sums of a tile of a product in int8, with AVX2 alone. Widening a sum to 32 bits takes the
// multiplier, which is the limit. So eight products are first added in 16 bits: a pair from each
// quarter of the row. The weights are rounded so that these cannot overflow (see int8.h).

typedef uint16_t Shorts __attribute__((vector_size(32)));

// A panel is [depth / 16][5][kInt8Panel][4]: the two int16 at which a column's sums start, and then
// its weights from each quarter.
constexpr int kInt8Panel = kAvx2Panel, kInt8Rows = 3;
constexpr int kPanelVectors = kInt8Panel / kLanes, kStepBytes = 4 * kInt8Panel;

// The rows in the order in which they are read: four bytes from each quarter in turn. Otherwise a
// tile needs twelve pointers, and runs out of registers.
inline const uint8_t* int8_rows(const uint8_t* x, int64_t rows, int64_t depth, Scratch& scratch) {
  auto* const ordered = reinterpret_cast<uint8_t*>(reserve(scratch, rows * depth / 4));
  const int64_t quarter = depth / 4;
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* const from = x + row * depth;
    uint8_t* const to = ordered + row * depth;
    int64_t i = 0;
    for (; i + 16 <= quarter; i += 16) {
      __m128 fours[4];
      for (int j = 0; j < 4; ++j) std::memcpy(fours + j, from + i + j * quarter, 16);
      _MM_TRANSPOSE4_PS(fours[0], fours[1], fours[2], fours[3]);
      for (int j = 0; j < 4; ++j) std::memcpy(to + 4 * i + 16 * j, fours + j, 16);
    }
    for (; i < quarter; i += 4) {
      for (int j = 0; j < 4; ++j) std::memcpy(to + 4 * (i + j), from + i + j * quarter, 4);
    }
  }
  return ordered;
}

// Meanwhile it fetches part of another panel from `ahead`, so that no tile waits for memory.
template <int kRows>
__attribute__((always_inline)) inline void int8_sums(const uint8_t* x, const int8_t* weights,
                                                     int64_t depth, const int8_t* ahead,
                                                     Ints (&sums)[kRows][kPanelVectors]) {
  const auto vector = [&](int step, int j) {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(weights + step * kStepBytes) + j);
  };
  unrolled<kRows, kPanelVectors>([&](int i, int j) { sums[i][j] = Ints{}; });
  for (const uint8_t* const end = x + depth; x < end; x += 16, weights += 5 * kStepBytes) {
    __builtin_prefetch(ahead, 0, 2);
    ahead += kStepBytes;
    Shorts shorts[kRows][kPanelVectors];
    unrolled<kRows, kPanelVectors>([&](int i, int j) { shorts[i][j] = (Shorts)vector(0, j); });
#pragma GCC unroll 4
    for (int quarter = 0; quarter < 4; ++quarter) {
      const __m256i own[]{vector(1 + quarter, 0), vector(1 + quarter, 1)};
      unrolled<kRows, kPanelVectors>([&](int i, int j) {
        int32_t four;
        std::memcpy(&four, x + i * depth + 4 * quarter, 4);
        shorts[i][j] += (Shorts)_mm256_maddubs_epi16(_mm256_set1_epi32(four), own[j]);
        asm(""
            : "+x"(shorts[i][j]));  // Or the compiler reorders the sum, and runs out of registers.
      });
    }
    unrolled<kRows, kPanelVectors>([&](int i, int j) {
      sums[i][j] += (Ints)_mm256_madd_epi16((__m256i)shorts[i][j], _mm256_set1_epi16(1));
    });
  }
}
