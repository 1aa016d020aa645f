// Terms for tiles.h with two bf16 values in each lane, whose products AVX-512 BF16 adds to an fp32
// sum in one instruction.

struct Bf16Pairs {
  static constexpr int kPerLane = 2;

  static Matrix pack_rows(Matrix source, int rows, int columns, Matrix target) {
    for (int row = 0; row < rows; row += 2) {
      for (int column = 0; column < columns; column += kLanes) {
        const Floats next = row + 1 < rows ? load(source[row + 1] + column) : Floats{};
        const auto low = __builtin_convertvector(rounded(load(source[row] + column)), Unsigneds);
        const auto high = __builtin_convertvector(rounded(next), Unsigneds);
        store(target[row / 2] + column, (Floats)(low | high << 16));
      }
    }
    return target;
  }

  // An odd number of columns must be followed by a zero.
  static Matrix pack_columns(Matrix source, int rows, int columns, Matrix target) {
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; column += kLanes) {
        const Halves halves = rounded(load(source[row] + column));
        std::memcpy(target[row] + column / 2, &halves, sizeof halves);
      }
    }
    return target;
  }

  static Floats broadcast(const float* lane) {
    uint32_t pair;
    std::memcpy(&pair, lane, sizeof pair);
    return (Floats)(Unsigneds{} + pair);
  }

#if defined(SPANBERT_EMULATE_AVX512)
  static Halves rounded(Floats values) { return rounded_to_bf16(values); }

  static Floats add_product(Floats sum, Floats a, Floats b) {
    const auto x = (Unsigneds)a, y = (Unsigneds)b;
    return sum + (Floats)(x & 0xffff0000u) * (Floats)(y & 0xffff0000u) +
           (Floats)(x << 16) * (Floats)(y << 16);
  }
#else
  static Halves rounded(Floats values) { return (Halves)_mm512_cvtneps_pbh(values); }

  static Floats add_product(Floats sum, Floats a, Floats b) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
  }
#endif
};
