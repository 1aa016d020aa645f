// The LayerNorms, fused with what is around them. A row stays in fp32, in scratch memory, from its
// first pass to its last.

// Fills `values` with input(i, count) at mean 0 and variance 1, and returns the scale factor.
template <typename Input>
inline float normalise(int width, float eps, float* values, Input input) {
  Floats sums{}, squares{};
  for_lanes(width, [&](int i, int count) {
    store(values + i, input(i, count), count);
    sums += load(values + i, count);
  });
  const float mean = sum_of(sums) / width;
  for_lanes(width, [&](int i, int count) {
    const Floats centred = load(values + i, count, mean) - mean;
    squares += centred * centred;
    store(values + i, centred, count);
  });
  const float factor = 1 / std::sqrt(sum_of(squares) / width + eps);
  copy_scaled(values, factor, width, values);
  return factor;
}

// Hands output(i, count, gradient) the gradient of one row's input, which it returns as the bias's.
template <typename T, typename Gradient, typename Output>
inline void normalise_backward(int width, const float* gain, const T* normal, float factor,
                               float* sums, float* values, Gradient d_out, Output output) {
  Floats means{}, alongs{};
  for_lanes(width, [&](int i, int count) {
    const Floats value = load(normal + i, count);
    Floats gradient = d_out(i, count);
    add_to(sums + width + i, gradient * value, count);
    add_to(sums + 2 * width + i, gradient, count);
    gradient *= load(gain + i, count);
    store(values + i, gradient, count);
    means += gradient;
    alongs += gradient * value;
  });
  const float mean = sum_of(means) / width, along = sum_of(alongs) / width;
  for_lanes(width, [&](int i, int count) {
    const Floats gradient = load(values + i, count) - mean - load(normal + i, count) * along;
    add_to(sums + i, output(i, count, gradient * factor), count);
  });
}

// Keeps a normalised row for the backward pass, and returns it with its gain and shift.
template <typename T>
inline Floats save_and_scale(const Norm<T>& norm, int64_t row, const float* values, int i,
                             int count) {
  const Floats value = load(values + i, count);
  store(norm.normal + row * norm.width + i, value, count);
  return value * load(norm.gain + i, count) + load(norm.shift + i, count);
}

template <typename T>
__attribute__((flatten)) void residual_norm_forward(const Norm<T>& arguments, RowRange rows,
                                                    const T* x, const float* bias,
                                                    const T* residual, T* out, Scratch& scratch) {
  const Norm<T> norm = arguments;  // A copy stays in registers while the loops store.
  float* const values = reserve(scratch, norm.width);
  for (int64_t row = rows.first; row < rows.end; ++row) {
    const int64_t start = row * norm.width;
    norm.factors[row] = normalise(norm.width, norm.eps, values, [&](int i, int count) {
      const Floats update = load(x + start + i, count) + load(bias + i, count);
      return drop(norm.dropout, row, i, count, update) + load(residual + start + i, count);
    });
    for_lanes(norm.width, [&](int i, int count) {
      store(out + start + i, save_and_scale(norm, row, values, i, count), count);
    });
  }
}

template <typename T>
__attribute__((flatten)) void residual_norm_backward(const Norm<T>& arguments, RowRange rows,
                                                     const T* d_out, T* d_x, T* d_residual,
                                                     float* sums, Scratch& scratch) {
  const Norm<T> norm = arguments;
  float* const values = reserve(scratch, norm.width);
  for (int64_t row = rows.first; row < rows.end; ++row) {
    const int64_t start = row * norm.width;
    normalise_backward(
        norm.width, norm.gain, norm.normal + start, norm.factors[row], sums, values,
        [&](int i, int count) { return load(d_out + start + i, count); },
        [&](int i, int count, Floats gradient) {
          store(d_residual + start + i, gradient, count);
          gradient = drop(norm.dropout, row, i, count, gradient);
          store(d_x + start + i, gradient, count);
          return gradient;
        });
  }
}

template <typename T>
__attribute__((flatten)) void pre_norm_forward(const Norm<T>& arguments, RowRange rows, const T* x,
                                               const float* stream, float* new_stream, T* out,
                                               Scratch& scratch) {
  const Norm<T> norm = arguments;
  float* const values = reserve(scratch, norm.width);
  for (int64_t row = rows.first; row < rows.end; ++row) {
    const int64_t start = row * norm.width;
    norm.factors[row] = normalise(norm.width, norm.eps, values, [&](int i, int count) {
      const Floats update = drop(norm.dropout, row, i, count, load(x + start + i, count));
      const Floats sum = load(stream + start + i, count) + update;
      store(new_stream + start + i, sum, count);
      return sum;
    });
    for_lanes(norm.width, [&](int i, int count) {
      const Floats value = load(values + i, count);
      store(norm.normal + start + i, value, count);
      store(out + start + i, value * load(norm.gain + i, count), count);
    });
  }
}

template <typename T>
__attribute__((flatten)) void pre_norm_backward(const Norm<T>& arguments, RowRange rows,
                                                const T* d_out, const float* d_new_stream, T* d_x,
                                                float* d_stream, float* sums) {
  const Norm<T> norm = arguments;
  for (int64_t row = rows.first; row < rows.end; ++row) {
    const int64_t start = row * norm.width;
    Floats means{}, alongs{};
    for_lanes(norm.width, [&](int i, int count) {
      const Floats value = load(norm.normal + start + i, count), gain = load(norm.gain + i, count);
      const Floats gradient = load(d_out + start + i, count);
      add_to(sums + i, gradient * value, count);
      means += gradient * gain;
      alongs += gradient * gain * value;
    });
    const float mean = sum_of(means) / norm.width, along = sum_of(alongs) / norm.width;
    const float factor = norm.factors[row];
    for_lanes(norm.width, [&](int i, int count) {
      const Floats scaled = load(d_out + start + i, count) * load(norm.gain + i, count);
      const Floats d_sum = (scaled - mean - load(norm.normal + start + i, count) * along) * factor;
      const Floats gradient = d_sum + load(d_new_stream + start + i, count);
      store(d_stream + start + i, gradient, count);
      store(d_x + start + i, drop(norm.dropout, row, i, count, gradient), count);
    });
  }
}

template <typename T>
__attribute__((flatten)) void embedding_norm_forward(const Norm<T>& arguments, RowRange rows,
                                                     const std::array<Embeddings, 3>& embeddings,
                                                     T* out, Scratch& scratch) {
  const Norm<T> norm = arguments;
  float* const values = reserve(scratch, norm.width);
  for (int64_t row = rows.first; row < rows.end; ++row) {
    const float* terms[3];
    for (int term = 0; term < 3; ++term) {
      const int64_t id = embeddings[term].ids ? embeddings[term].ids[row] : 0;
      terms[term] = embeddings[term].table + id * norm.width;
    }
    norm.factors[row] = normalise(norm.width, norm.eps, values, [&](int i, int count) {
      return load(terms[0] + i, count) + load(terms[1] + i, count) + load(terms[2] + i, count);
    });
    for_lanes(norm.width, [&](int i, int count) {
      const Floats result = save_and_scale(norm, row, values, i, count);
      store(out + row * norm.width + i, drop(norm.dropout, row, i, count, result), count);
    });
  }
}

template <typename T>
__attribute__((flatten)) void embedding_norm_backward(const Norm<T>& arguments, RowRange rows,
                                                      const T* d_out, float* d_sum, float* sums,
                                                      Scratch& scratch) {
  const Norm<T> norm = arguments;
  float* const values = reserve(scratch, norm.width);
  for (int64_t row = rows.first; row < rows.end; ++row) {
    const int64_t start = row * norm.width;
    normalise_backward(
        norm.width, norm.gain, norm.normal + start, norm.factors[row], sums, values,
        [&](int i, int count) {
          return drop(norm.dropout, row, i, count, load(d_out + start + i, count));
        },
        [&](int i, int count, Floats gradient) {
          store(d_sum + start + i, gradient, count);
          return gradient;
        });
  }
}

// Fills `values` with one normalised row, and `slopes` with GeLU's. Returns the scale factor.
template <typename T>
inline float normalise_gelu(const GeluNorm<T>& norm, int64_t row, float* values, float* slopes) {
  const T* const source = norm.x + (norm.table ? norm.sources[row] : row) * norm.width;
  const int64_t position = norm.table ? std::min(norm.positions[row], norm.table_rows - 1) : 0;
  return normalise(norm.width, norm.eps, values, [&](int i, int count) {
    Floats input = load(source + i, count) + load(norm.bias + i, count);
    if (norm.table) input += load(norm.table + position * norm.width + i, count);
    const Gaussian at = gaussian(input);
    if (slopes) store(slopes + i, at.below + input * at.density, count);
    return input * at.below;
  });
}

template <typename T>
__attribute__((flatten)) void gelu_norm_forward(const GeluNorm<T>& arguments, RowRange rows, T* out,
                                                Scratch& scratch) {
  const GeluNorm<T> norm = arguments;
  float* const values = reserve(scratch, norm.width);
  for (int64_t row = rows.first; row < rows.end; ++row) {
    normalise_gelu(norm, row, values, nullptr);
    for_lanes(norm.width, [&](int i, int count) {
      const Floats scaled = load(values + i, count) * load(norm.gain + i, count);
      store(out + row * norm.width + i, scaled + load(norm.shift + i, count), count);
    });
  }
}

template <typename T>
__attribute__((flatten)) void gelu_norm_backward(const GeluNorm<T>& arguments, RowRange rows,
                                                 const T* d_out, T* d_input, float* sums,
                                                 Scratch& scratch) {
  const GeluNorm<T> norm = arguments;
  float* const values = reserve(scratch, 3 * norm.width);
  float *const normal = values + norm.width, *const slopes = normal + norm.width;
  for (int64_t row = rows.first; row < rows.end; ++row) {
    const int64_t start = row * norm.width;
    const float factor = normalise_gelu(norm, row, normal, slopes);
    normalise_backward(
        norm.width, norm.gain, normal, factor, sums, values,
        [&](int i, int count) { return load(d_out + start + i, count); },
        [&](int i, int count, Floats gradient) {
          gradient *= load(slopes + i, count);
          store(d_input + start + i, gradient, count);
          return gradient;
        });
  }
}
