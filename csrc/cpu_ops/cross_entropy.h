// From one row of logits to its loss and its gradient.

template <typename T>
__attribute__((flatten)) float cross_entropy(int columns, T* logits, const float* bias, int label,
                                             float factor, Scratch& scratch) {
  if (label < 0) {
    std::fill_n(logits, columns, T{});
    return 0;
  }
  const auto biased = [&](int i, int count) {
    return load(logits + i, count, kMinusInfinity) + load(bias + i, count);
  };
  const float right_logit = biased(label, 1)[0];
  Floats highests = splat(kMinusInfinity);
  for_lanes(columns, [&](int i, int count) { highests = larger(highests, biased(i, count)); });
  const float highest = largest_of(highests);
  // Summing in stretches keeps the many small terms from vanishing beside one large term.
  constexpr int kStretch = 32 * kLanes;
  float* const weights = reserve(scratch, columns);
  double total = 0;
  for (int first = 0; first < columns; first += kStretch) {
    Floats sums{};
    for_lanes(std::min(kStretch, columns - first), [&](int i, int count) {
      const Floats weight = exponential(biased(first + i, count) - highest);
      store(weights + first + i, weight, count);
      sums += weight;
    });
    total += sum_of(sums);
  }
  weights[label] = static_cast<float>(weights[label] - total);
  copy_scaled(weights, static_cast<float>(factor / total), columns, logits);
  return highest - right_logit + static_cast<float>(std::log(total));
}
