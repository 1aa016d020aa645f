// The sums of a tile of a product in int8, with AVX2 alone. Widening a sum to 32 bits takes the
// multiplier, which is the limit. So eight products are first added in 16 bits: a pair from each
// quarter of the row. The weights are rounded so that these cannot overflow (see int8.h).

typedef uint16_t Shorts __attribute__((vector_size(32)));

// A panel is [depth / 16][5][kInt8Panel][4]: the two int16 at which a column's sums start, and then
// its weights from each quarter.
constexpr int kInt8Panel = kAvx2Panel, kInt8Rows = 3;
constexpr int kPanelVectors = kInt8Panel / kLanes, kStepBytes = 4 * kInt8Panel;

// Meanwhile it fetches part of another panel from `ahead`, so that no tile waits for memory.
template <int kRows>
__attribute__((always_inline)) inline void int8_sums(const uint8_t* x, const int8_t* weights,
                                                     int64_t depth, const int8_t* ahead,
                                                     Ints (&sums)[kRows][kPanelVectors]) {
  const auto vector = [&](int step, int j) {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(weights + step * kStepBytes) + j);
  };
  unrolled<kRows, kPanelVectors>([&](int i, int j) { sums[i][j] = Ints{}; });
  for (const uint8_t* const end = x + depth / 4; x < end; x += 4, weights += 5 * kStepBytes) {
    __builtin_prefetch(ahead, 0, 2);
    ahead += kStepBytes;
    Shorts shorts[kRows][kPanelVectors];
    unrolled<kRows, kPanelVectors>([&](int i, int j) { shorts[i][j] = (Shorts)vector(0, j); });
#pragma GCC unroll 4
    for (int quarter = 0; quarter < 4; ++quarter) {
      const __m256i own[]{vector(1 + quarter, 0), vector(1 + quarter, 1)};
      unrolled<kRows, kPanelVectors>([&](int i, int j) {
        int32_t four;
        std::memcpy(&four, x + i * depth + quarter * (depth / 4), 4);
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
