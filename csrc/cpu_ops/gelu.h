// GeLU, with a bias or with a gate.

struct Gaussian {
  Floats below, density;  // The standard normal's distribution function and its slope.
};

// Abramowitz and Stegun's formula 26.2.17, which is within 7.5e-8.
inline Gaussian gaussian(Floats x) {
  const Floats density = exponential(-0.5f * x * x) * 0.398942280f;
  const Floats t = 1.f / (1.f + 0.2316419f * (Floats)((Ints)x & INT32_MAX));
  Floats series = t * 1.330274429f - 1.821255978f;
  for (const float term : {1.781477937f, -0.356563782f, 0.319381530f}) series = series * t + term;
  const Floats tail = density * series * t;
  return {x < 0.f ? tail : 1.f - tail, density};
}

template <typename T>
__attribute__((flatten)) void gelu_forward(int width, RowRange rows, const T* x, const float* bias,
                                           T* out) {
  for (int64_t start = rows.first * width; start < rows.end * width; start += width) {
    for_lanes(width, [&](int i, int count) {
      const Floats input = load(x + start + i, count) + load(bias + i, count);
      store(out + start + i, input * gaussian(input).below, count);
    });
  }
}

template <typename T>
__attribute__((flatten)) void gelu_backward(int width, RowRange rows, const T* x, const float* bias,
                                            T* out, T* gradient, float* sums) {
  for (int64_t start = rows.first * width; start < rows.end * width; start += width) {
    for_lanes(width, [&](int i, int count) {
      const Floats input = load(x + start + i, count) + load(bias + i, count);
      const Gaussian at = gaussian(input);
      const Floats d_input = load(gradient + start + i, count) * (at.below + input * at.density);
      store(out + start + i, input * at.below, count);
      store(gradient + start + i, d_input, count);
      add_to(sums + i, d_input, count);
    });
  }
}

template <typename T>
__attribute__((flatten)) void gated_gelu_forward(int width, RowRange rows, Dropout dropout,
                                                 const T* x, T* out) {
  for (int64_t row = rows.first; row < rows.end; ++row) {
    const int64_t start = row * width;
    for_lanes(width, [&](int i, int count) {
      const Floats input = load(x + 2 * start + i, count);
      const Floats gate = drop(dropout, row, i, count, load(x + 2 * start + width + i, count));
      store(out + start + i, input * gaussian(input).below * gate, count);
    });
  }
}

template <typename T>
__attribute__((flatten)) void gated_gelu_backward(int width, RowRange rows, Dropout dropout,
                                                  const T* x, T* out, T* d_x) {
  for (int64_t row = rows.first; row < rows.end; ++row) {
    const int64_t start = row * width;
    for_lanes(width, [&](int i, int count) {
      const Floats input = load(x + 2 * start + i, count),
                   gate = load(x + 2 * start + width + i, count);
      const Floats gradient = drop(dropout, row, i, count, load(out + start + i, count));
      const Gaussian at = gaussian(input);
      const Floats activation = input * at.below;
      store(d_x + 2 * start + i, gradient * gate * (at.below + input * at.density), count);
      store(d_x + 2 * start + width + i, gradient * activation, count);
      store(out + start + i, drop(dropout, row, i, count, activation * gate), count);
    });
  }
}
