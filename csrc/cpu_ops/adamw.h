// AdamW, on a stretch of one weight.

inline Floats square_root(Floats values) {
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = __builtin_sqrtf(values[lane]);
  return values;
}

inline Floats zero_below(float limit, Floats values) {
  return (Floats)((Ints)values & INT32_MAX) < limit ? Floats{} : values;
}

// The moments of a weight with no gradient shrink for ever, and arithmetic on subnormal numbers is
// many times slower. So what comes near those becomes zero. Beside eps, it moved no weight.
__attribute__((flatten)) inline void adamw(const AdamStep& step_in_memory, AdamTensors tensors,
                                           int length) {
  constexpr float kLeastMoment = 1e-30f, kLeastSquared = 1e-15f;
  const AdamStep step = step_in_memory;  // The stores below could otherwise change it.
  for_lanes(length, [&](int i, int count) {
    Floats weight = load(tensors.weight + i, count) * step.decay_factor;
    if (tensors.mean) {
      const Floats gradient =
          tensors.gradient ? load(tensors.gradient + i, count) * step.gradient_factor : Floats{};
      const Floats squared = zero_below(kLeastSquared, gradient);
      Floats mean = load(tensors.mean + i, count), square = load(tensors.square + i, count);
      mean = zero_below(kLeastMoment, mean + step.mean_rate * (gradient - mean));
      square = zero_below(kLeastMoment, square + step.square_rate * (squared * squared - square));
      weight -= step.size * mean / (square_root(square) * step.spread_factor + step.eps);
      store(tensors.mean + i, mean, count);
      store(tensors.square + i, square, count);
    }
    store(tensors.weight + i, weight, count);
    if (tensors.copy) store(tensors.copy + i, weight, count);
  });
}
