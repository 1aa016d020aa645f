// The kernels that take one row at a time: LayerNorm with dropout, GeLU and cross-entropy.
// Included after lanes.h.

inline void add_to(float* sums, Floats values, int count) {
  store(sums, load(sums, count) + values, count);
}

__attribute__((flatten)) void norm_forward(const Norm& norm, RowRange rows, const float* x,
                                           const float* bias, const float* residual, float eps,
                                           float* out) {
  const int width = norm.width;
  const Dropout dropout = norm.dropout;
  for (int64_t row = rows.first; row < rows.end; ++row) {
    const int64_t start = row * width;
    float* const normal = norm.normal + start;
    Floats sums{}, squares{};
    for_lanes(width, [&](int i, int count) {
      Floats input = load(x + start + i, count);
      if (residual) {
        input = keep(dropout, row, i, count, input + load(bias + i, count)) * dropout.keep_scale;
        input += load(residual + start + i, count);
      }
      store(normal + i, input, count);
      sums += input;
    });
    const float mean = sum_of(sums) / width;
    for_lanes(width, [&](int i, int count) {
      const Floats centred = load(normal + i, count, mean) - mean;
      squares += centred * centred;
    });
    const float factor = norm.factors[row] = 1 / std::sqrt(sum_of(squares) / width + eps);
    for_lanes(width, [&](int i, int count) {
      const Floats value = (load(normal + i, count) - mean) * factor;
      store(normal + i, value, count);
      Floats result = value * load(norm.gain + i, count) + load(norm.shift + i, count);
      if (!residual) result = keep(dropout, row, i, count, result) * dropout.keep_scale;
      store(out + start + i, result, count);
    });
  }
}

__attribute__((flatten)) void norm_backward(const Norm& norm, RowRange rows, const float* d_out,
                                            float* d_x, float* d_residual, float* sums) {
  const int width = norm.width;
  const Dropout dropout = norm.dropout;
  for (int64_t row = rows.first; row < rows.end; ++row) {
    const int64_t start = row * width;
    const float* const normal = norm.normal + start;
    Floats means{}, alongs{};
    for_lanes(width, [&](int i, int count) {
      Floats gradient = load(d_out + start + i, count);
      if (!d_residual) gradient = keep(dropout, row, i, count, gradient) * dropout.keep_scale;
      const Floats value = load(normal + i, count);
      add_to(sums + width + i, gradient * value, count);
      add_to(sums + 2 * width + i, gradient, count);
      gradient *= load(norm.gain + i, count);
      store(d_x + start + i, gradient, count);
      means += gradient;
      alongs += gradient * value;
    });
    const float mean = sum_of(means) / width, along = sum_of(alongs) / width;
    const float factor = norm.factors[row];
    for_lanes(width, [&](int i, int count) {
      Floats gradient =
          (load(d_x + start + i, count) - mean - load(normal + i, count) * along) * factor;
      if (d_residual) {
        store(d_residual + start + i, gradient, count);
        gradient = keep(dropout, row, i, count, gradient) * dropout.keep_scale;
      }
      store(d_x + start + i, gradient, count);
      add_to(sums + i, gradient, count);
    });
  }
}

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
  return {select(x < 0.f, tail, 1.f - tail), density};
}

__attribute__((flatten)) void gelu_forward(int width, RowRange rows, const float* x,
                                           const float* bias, float* out) {
  for (int64_t start = rows.first * width; start < rows.end * width; start += width) {
    for_lanes(width, [&](int i, int count) {
      const Floats input = load(x + start + i, count) + load(bias + i, count);
      store(out + start + i, input * gaussian(input).below, count);
    });
  }
}

__attribute__((flatten)) void gelu_backward(int width, RowRange rows, const float* x,
                                            const float* bias, float* out, float* gradient,
                                            float* sums) {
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

__attribute__((flatten)) float cross_entropy(int columns, float* logits, const float* bias,
                                             int label, float factor) {
  if (label < 0) {
    std::fill_n(logits, columns, 0.f);
    return 0;
  }
  const float right_logit = logits[label] + bias[label];
  const auto biased = [&](int i, int count) {
    return load(logits + i, count, kMinusInfinity) + load(bias + i, count);
  };
  Floats highests = splat(kMinusInfinity);
  for_lanes(columns, [&](int i, int count) { highests = larger(highests, biased(i, count)); });
  const float highest = largest_of(highests);
  // Summing in stretches keeps the many small terms from vanishing beside one large term.
  constexpr int kStretch = 256;
  double total = 0;
  for (int first = 0; first < columns; first += kStretch) {
    Floats sums{};
    for_lanes(std::min(kStretch, columns - first), [&](int i, int count) {
      const Floats weight = exponential(biased(first + i, count) - highest);
      store(logits + first + i, weight, count);
      sums += weight;
    });
    total += sum_of(sums);
  }
  const auto share = static_cast<float>(factor / total);
  for (int i = 0; i < columns; ++i) logits[i] *= share;
  logits[label] -= factor;
  return highest - right_logit + static_cast<float>(std::log(total));
}
