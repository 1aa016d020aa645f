// Arithmetic on kLanes floats at a time. Included once for each instruction set, in a namespace of
// its own that defines kLanes.

typedef float Floats __attribute__((vector_size(4 * kLanes)));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes)));
typedef uint32_t Unsigneds __attribute__((vector_size(4 * kLanes)));

constexpr float kMinusInfinity = -__builtin_inff();

inline Floats splat(float value) { return value - Floats{}; }

// Loads `count` values; the other lanes hold `filler`.
inline Floats load(const void* source, int count = kLanes, float filler = 0) {
  Floats values = splat(filler);
  std::memcpy(&values, source, 4 * count);
  return values;
}

inline void store(float* target, Floats values, int count = kLanes) {
  std::memcpy(target, &values, 4 * count);
}

// Calls body(first, count) over [0, length). The count is a constant except in the last call.
template <typename Body>
inline void for_lanes(int length, Body body) {
  int first = 0;
  for (; first + kLanes <= length; first += kLanes) body(first, kLanes);
  if (first < length) body(first, length - first);
}

inline Floats select(Ints mask, Floats yes, Floats no) {
  return (Floats)((mask & (Ints)yes) | (~mask & (Ints)no));
}

inline Floats larger(Floats a, Floats b) { return select(a > b, a, b); }

inline float sum_of(Floats values) {
  float sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += values[lane];
  return sum;
}

inline float largest_of(Floats values) {
  float largest = values[0];
  for (int lane = 1; lane < kLanes; ++lane) largest = std::max(largest, float{values[lane]});
  return largest;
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
  return select(x < -60.f, Floats{}, series * power);
}

// Applies the dropout mask, without its scale, to `count` columns of one row.
inline Floats keep(const Dropout& dropout, int64_t row, int column, int count, Floats values) {
  if (!dropout.row_salts) return values;
  const auto products = (Ints)((Unsigneds)load(dropout.column_salts + column, count) *
                               static_cast<uint32_t>(dropout.row_salts[row]));
  return select(products >= dropout.threshold, values, Floats{});
}
