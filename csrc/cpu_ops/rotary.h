// Rotary positions.

template <typename T>
__attribute__((flatten)) void rotate(const Rotation& arguments, RowRange rows, Strided<T> x) {
  const Rotation rotation = arguments;
  const int half = rotation.half;
  for (int64_t row = rows.first; row < rows.end; ++row) {
    for_lanes(half, [&](int i, int count) {
      const Floats cosine = load(rotation.cosines + row * half + i, count);
      const Floats sine = load(rotation.sines + row * half + i, count) * rotation.direction;
      for (int head = 0; head < rotation.heads; ++head) {
        T* const at = x[row] + 2 * half * head + i;
        const Floats first = load(at, count), second = load(at + half, count);
        store(at, first * cosine - second * sine, count);
        store(at + half, second * cosine + first * sine, count);
      }
    });
  }
}
