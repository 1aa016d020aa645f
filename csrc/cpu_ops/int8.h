// What comes before and after a product in int8, as spanbert_fast/ops/int8.py defines it.

constexpr int kBlock = 64, kVectorsInBlock = kBlock / kLanes;

// The stages of the Hadamard transform that mix the lanes of one vector.
template <int kApart = 1>
inline Floats mixed_lanes(Floats values) {
  if constexpr (kApart == kLanes) {
    return values;
  } else {
    Ints partners;
    Floats signs;
    for (int lane = 0; lane < kLanes; ++lane) {
      partners[lane] = lane ^ kApart;
      signs[lane] = lane & kApart ? -1.f : 1.f;
    }
#if defined(__clang__)
    Floats others;
    for (int lane = 0; lane < kLanes; ++lane) others[lane] = values[partners[lane]];
#else
    const Floats others = __builtin_shuffle(values, partners);
#endif
    return mixed_lanes<2 * kApart>(values * signs + others);
  }
}

// A polynomial that is within 0.0002 of GeLU, far below what rounding to 8 bits then does.
inline Floats rough_gelu(Floats x) {
  const Floats above = x < -4.f ? splat(-4.f) : x, near = above > 4.f ? splat(4.f) : above;
  const Floats square = near * near;
  Floats series = square * 2.25884867e-8f - 1.5888406e-6f;
  for (const float term :
       {4.77641285e-5f, -8.12189423e-4f, 8.76369742e-3f, -6.45544155e-2f, 0.397870255f})
    series = series * square + term;
  return above * (series * near + 0.5f);
}

inline void mix_block(Floats* block) {
#pragma GCC unroll 8
  for (int i = 0; i < kVectorsInBlock; ++i) block[i] = mixed_lanes(block[i] * 0.125f);
#pragma GCC unroll 4
  for (int apart = 1; apart < kVectorsInBlock; apart *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kVectorsInBlock; ++i) {
      if (i & apart) continue;
      const Floats one = block[i], other = block[i + apart];
      block[i] = one + other;
      block[i + apart] = one - other;
    }
  }
}

// If this is 127 steps, a row of weights fits the sums of int8_avx2.h. Once rounded, a pair adds up
// to at most 128, and 255 times that fits 16 bits. The sizes of four pairs add up to at most 258,
// and 127 times that fits too.
inline float size_for_short_sums(const float* row, int width) {
  float size = 0;
  for (int i = 0; i < width / 4; i += 2) {
    float all = 0;
    for (int quarter = 0; quarter < 4; ++quarter) {
      const float* const pair = row + i + quarter * (width / 4);
      size = std::max(size, std::abs(pair[0] + pair[1]));
      all += std::abs(pair[0]) + std::abs(pair[1]);
    }
    size = std::max(size, all / 2);
  }
  return size;
}

// The compiler makes better code of this than of a vector's conversion, since it packs four at
// once.
inline void round_to_bytes(const float* __restrict values, float factor, int count,
                           uint8_t* __restrict out) {
  for (int i = 0; i < count; ++i) {
    // Adding this leaves the nearest integer, plus 128, in the lowest byte.
    const float sum = values[i] * factor + (0x1.8p23f + 128);
    uint32_t bits;
    std::memcpy(&bits, &sum, 4);
    out[i] = static_cast<uint8_t>(bits);
  }
}

// `input(row, first, count)` gives a row's values.
template <typename Input>
__attribute__((flatten)) void quantise_rows(int width, RowRange rows, Input input, float levels,
                                            bool short_sums, uint8_t* out, float* steps,
                                            Scratch& scratch) {
  float* const mixed = reserve(scratch, width);
  const int whole = width - width % kBlock;
  for (int64_t row = rows.first; row < rows.end; ++row) {
    Ints largest{};  // Compared as bits, so that a NaN is the largest and reaches the step.
    const auto note = [&](int i, Floats values, int count) {
      const Ints size = (Ints)values & INT32_MAX;
      largest = size > largest ? size : largest;
      store(mixed + i, values, count);
    };
    for (int first = 0; first < whole; first += kBlock) {
      Floats block[kVectorsInBlock];
      for (int i = 0; i < kVectorsInBlock; ++i) block[i] = input(row, first + i * kLanes, kLanes);
      mix_block(block);
      for (int i = 0; i < kVectorsInBlock; ++i) note(first + i * kLanes, block[i], kLanes);
    }
    for_lanes(width - whole,
              [&](int i, int count) { note(whole + i, input(row, whole + i, count), count); });
    int32_t bits = 0;
    for (int lane = 0; lane < kLanes; ++lane) bits = std::max(bits, int32_t{largest[lane]});
    float size;
    std::memcpy(&size, &bits, 4);
    if (short_sums) size = std::max(size, size_for_short_sums(mixed, width));
    steps[row] = std::max(size, 1e-30f) / levels;
    round_to_bytes(mixed, 1.f / steps[row], width, out + row * width);
  }
}

template <typename T>
void quantise(int width, RowRange rows, const T* x, Activation activation, float levels,
              bool short_sums, uint8_t* out, float* steps, Scratch& scratch) {
  const auto round = [&](auto input) {
    quantise_rows(width, rows, input, levels, short_sums, out, steps, scratch);
  };
  if (activation.is_gated) {
    round([=](int64_t row, int i, int count) {
      const T* const inputs = x + 2 * row * width + i;
      return rough_gelu(load(inputs, count)) * load(inputs + width, count);
    });
  } else if (const float* const bias = activation.gelu_bias) {
    round([=](int64_t row, int i, int count) {
      return rough_gelu(load(x + row * width + i, count) + load(bias + i, count));
    });
  } else {
    round([=](int64_t row, int i, int count) { return load(x + row * width + i, count); });
  }
}

template <typename T>
__attribute__((flatten)) void rescale(int width, RowRange rows, T* x, const float* steps,
                                      const float* bias) {
  for (int64_t row = rows.first; row < rows.end; ++row) {
    T* const at = x + row * width;
    const float step = steps[row];
    for_lanes(width, [&](int i, int count) {
      store(at + i, load(at + i, count) * step + (bias ? load(bias + i, count) : Floats{}), count);
    });
  }
}
