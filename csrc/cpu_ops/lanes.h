// Arithmetic on kLanes floats at a time.

typedef float Floats __attribute__((vector_size(4 * kLanes)));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes)));
typedef uint32_t Unsigneds __attribute__((vector_size(4 * kLanes)));
typedef uint16_t Halves __attribute__((vector_size(2 * kLanes)));

constexpr float kMinusInfinity = -__builtin_inff();

inline Floats splat(float value) { return value - Floats{}; }

// Loads `count` values; the other lanes hold `padding`.
inline Floats load(const float* source, int count = kLanes, float padding = 0) {
  Floats values = splat(padding);
  std::memcpy(&values, source, 4 * count);
  return values;
}

inline Floats load(const Bf16* source, int count = kLanes, float padding = 0) {
  Halves halves = __builtin_convertvector((Unsigneds)splat(padding) >> 16, Halves);
  std::memcpy(&halves, source, 2 * count);
  return (Floats)(__builtin_convertvector(halves, Unsigneds) << 16);
}

inline void store(float* target, Floats values, int count = kLanes) {
  std::memcpy(target, &values, 4 * count);
}

// Rounds to the nearest, and ties to even. The carry could turn a NaN into a number.
inline Halves rounded_to_bf16(Floats values) {
  const auto bits = (Unsigneds)(values == values ? values : splat(__builtin_nanf("")));
  return __builtin_convertvector((bits + 0x7fffu + (bits >> 16 & 1u)) >> 16, Halves);
}

inline void store(Bf16* target, Floats values, int count = kLanes) {
  const Halves halves = rounded_to_bf16(values);
  std::memcpy(target, &halves, 2 * count);
}

inline void add_to(float* sums, Floats values, int count) {
  store(sums, load(sums, count) + values, count);
}

// Calls body(first, count) over [0, length). The count is a constant except in the last call.
template <typename Body>
inline void for_lanes(int length, Body body) {
  int first = 0;
  for (; first + kLanes <= length; first += kLanes) body(first, kLanes);
  if (first < length) body(first, length - first);
}

template <typename From, typename To>
inline void copy_scaled(const From* source, float scale, int length, To* target) {
  for_lanes(length,
            [&](int i, int count) { store(target + i, load(source + i, count) * scale, count); });
}

// `size` floats that start on a cache line, with whatever was left in them.
inline float* reserve(Scratch& scratch, size_t size) {
  if (scratch.size() < size + 16) scratch.resize(size + 16);
  return scratch.data() + (-reinterpret_cast<uintptr_t>(scratch.data()) % 64) / 4;
}

inline Floats larger(Floats a, Floats b) { return a > b ? a : b; }

// Halves the lanes again and again, which is a far shorter chain than taking them in turn.
template <typename Join>
inline float fold(Floats values, Join join) {
  typedef float Quarter __attribute__((vector_size(16)));
  Quarter parts[kLanes / 4];
  std::memcpy(parts, &values, sizeof values);
  for (int count = kLanes / 8; count > 0; count /= 2) {
    for (int i = 0; i < count; ++i) parts[i] = join(parts[i], parts[i + count]);
  }
  const float lanes[]{parts[0][0], parts[0][1], parts[0][2], parts[0][3]};
  return join(join(lanes[0], lanes[2]), join(lanes[1], lanes[3]));
}

inline float sum_of(Floats values) {
  return fold(values, [](auto a, auto b) { return a + b; });
}

inline float largest_of(Floats values) {
  return fold(values, [](auto a, auto b) { return a > b ? a : b; });
}

// e^x for x <= 0, to about one unit in the last place. Below e^-60 it gives zero: that is far
// under rounding in any sum of ours, and it keeps slow subnormal numbers out of later products.
inline Floats exponential(Floats x) {
  constexpr float kRounder = 0x1.8p23f;  // Adding this leaves the nearest integer in the low bits.
  const Floats shifted = x * 1.44269504f + kRounder, twos = shifted - kRounder;
  const Floats r = x - twos * 0.693359375f + twos * 2.12194440e-4f;  // ln 2, in two parts.
  Floats series = r * (1.f / 5040) + 1.f / 720;
  for (const float term : {1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f})
    series = series * r + term;
  const auto power = (Floats)(((Unsigneds)shifted + 127u) << 23);
  return x < -60.f ? Floats{} : series * power;
}

// Applies the dropout mask, without its scale, to `count` columns of one row.
inline Floats keep(const Dropout& dropout, int64_t row, int column, int count, Floats values) {
  if (!dropout.row_salts) return values;
  Unsigneds salts{};
  std::memcpy(&salts, dropout.column_salts + column, 4 * count);
  const auto products = (Ints)(salts * static_cast<uint32_t>(dropout.row_salts[row]));
  return products >= dropout.threshold ? values : Floats{};
}

inline Floats drop(const Dropout& dropout, int64_t row, int column, int count, Floats values) {
  return keep(dropout, row, column, count, values) * dropout.keep_scale;
}
