// Products of the small matrices that attention keeps in the cache.

using Matrix = Strided<float>;

// A tile's sums fill twelve vector registers, of the sixteen that AVX2 has. AVX-512 has twice as
// many, and takes two tiles side by side where it can.
constexpr int kTileRows = 6, kTileColumns = 2 * kLanes;
constexpr bool kPairsTiles = kLanes == 16;
constexpr int kQueryBlock = 8 * kTileRows;
// So many rows of a product's right operand stay in the first-level cache while its tiles pass.
constexpr int kStepsAtOnce = 64;

template <int kRows, int kColumns, typename Body>
__attribute__((always_inline)) inline void unrolled(Body body) {
#pragma GCC unroll 24
  for (int cell = 0; cell < kRows * kColumns; ++cell) body(cell / kColumns, cell % kColumns);
}

inline int round_up(int value, int multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// A product's last tile may then read into the next row. Those columns of its result mean nothing.
inline Matrix from_column(Matrix matrix, int column) {
  return {matrix.data + column, matrix.stride};
}

inline Matrix from_row(Matrix matrix, int row) { return {matrix[row], matrix.stride}; }

// A head's rows lie too far apart for the CPU to fetch them ahead by itself. Call this at each.
template <typename T>
inline void fetch_ahead(Strided<T> source, int row, int rows, int columns) {
  const T* const later = source[std::min(row + 12, rows - 1)];
  for (int column = 0; column < columns; column += 64 / sizeof(T))
    __builtin_prefetch(later + column);
}

// Hands out zeroed, padded fp32 matrices from a thread's scratch memory.
class Workspace {
 public:
  Workspace(Scratch& scratch, int keys, int size) {
    // No matrix is larger than this, and a pass takes at most kMatrices of them.
    constexpr size_t kMatrices = 14;
    const size_t side = stride_for(std::max(size, kQueryBlock));
    next_ =
        reserve(scratch, kMatrices * side * std::max<size_t>(side, stride_for(keys + kTileRows)));
  }

  Matrix matrix(int rows, int columns) {
    const Matrix result{next_, stride_for(columns)};
    next_ = result[round_up(rows, kTileRows)];
    std::fill(result.data, next_, 0.f);
    return result;
  }

  template <typename T>
  Matrix copy(Strided<T> source, int rows, int columns) {
    const Matrix result = matrix(rows, columns);
    for (int row = 0; row < rows; ++row) {
      fetch_ahead(source, row, rows, columns);
      copy_scaled(source[row], 1, columns, result[row]);
    }
    return result;
  }

  template <typename T>
  Matrix transpose(Strided<T> source, int rows, int columns) {
    const Matrix result = matrix(columns, rows);
    for (int row = 0; row < rows; ++row) {
      fetch_ahead(source, row, rows, columns);
      for_lanes(columns, [&](int column, int count) {
        const Floats values = load(source[row] + column, count);
        for (int lane = 0; lane < count; ++lane) result[column + lane][row] = values[lane];
      });
    }
    return result;
  }

 private:
  // A row holds whole tiles, whether it is read along or, transposed, down. An odd number of cache
  // lines spreads a column over all of the cache's sets.
  static int stride_for(int columns) {
    constexpr int kLine = 16;
    const int padded = std::max(round_up(columns, kTileColumns), round_up(columns, kTileRows));
    return (round_up(padded, kLine) / kLine | 1) * kLine;
  }

  float* next_;
};

// How the terms of a product are held. Here a lane has one float, so a matrix is ready as it is.
// Another kind may pack kPerLane neighbouring rows, or columns, into one.
struct FloatTerms {
  static constexpr int kPerLane = 1;
  static Matrix pack_rows(Matrix source, int, int, Matrix) { return source; }
  static Matrix pack_columns(Matrix source, int, int, Matrix) { return source; }
  static Floats broadcast(const float* lane) { return splat(*lane); }
  static Floats add_product(Floats sum, Floats a, Floats b) { return sum + a * b; }
};

// Whole tiles are read and written, so every matrix must come from a Workspace.
template <typename Terms>
class Products {
 public:
  Products(Workspace& workspace, int keys, int size)
      : packed_a_(workspace.matrix(kPackedRows, std::max(keys, size))),
        packed_b_(workspace.matrix(kPackedRows, size)) {}

  // Turns a matrix, in place, into a `b` for `multiply`.
  static Matrix prepare(Matrix b, int rows, int columns) {
    return Terms::pack_rows(b, rows, columns, b);
  }

  // The rest of a prepared matrix, from an even row on.
  static Matrix from_row(Matrix b, int row) { return {b[row / Terms::kPerLane], b.stride}; }

  // c = a b, where a is one block of queries.
  void multiply(Matrix a, Matrix b, Matrix c, int rows, int depth, int columns) const {
    by_tiles<false>(Terms::pack_columns(a, rows, depth, packed_a_), b, c, rows, depth, columns,
                    false);
  }

  // c += a b, likewise.
  void add_product(Matrix a, Matrix b, Matrix c, int rows, int depth, int columns) const {
    by_tiles<false>(Terms::pack_columns(a, rows, depth, packed_a_), b, c, rows, depth, columns,
                    true);
  }

  // c += a' b, where both are one block of queries.
  void add_transposed(Matrix a, Matrix b, Matrix c, int rows, int depth, int columns) const {
    by_tiles<true>(Terms::pack_rows(a, depth, round_up(rows, kTileRows), packed_a_),
                   Terms::pack_rows(b, depth, columns, packed_b_), c, rows, depth, columns, true);
  }

 private:
  static constexpr int kPackedRows = Terms::kPerLane > 1 ? kQueryBlock : 0;

  template <bool kTransposed>
  static void by_tiles(Matrix a, Matrix b, Matrix c, int rows, int depth, int columns, bool adds) {
    const int steps = round_up(depth, Terms::kPerLane) / Terms::kPerLane;
    for (int step = 0; step == 0 || step < steps; step += kStepsAtOnce) {
      const Matrix a_part{kTransposed ? a[step] : a.data + step, a.stride},
          b_part{b[step], b.stride};
      const int count = std::min(kStepsAtOnce, steps - step);
      for (int column = 0; column < columns;) {
        const bool pairs = kPairsTiles && columns - column > kTileColumns;
        (pairs ? column_of_tiles<kTransposed, 4>
               : column_of_tiles<kTransposed, 2>)(a_part, from_column(b_part, column),
                                                  from_column(c, column), rows, count,
                                                  adds || step > 0);
        column += (1 + pairs) * kTileColumns;
      }
    }
  }

  // Inlined, its sums would have to share the registers with the caller's values.
  template <bool kTransposed, int kVectors>
  __attribute__((noinline)) static void column_of_tiles(Matrix a, Matrix b, Matrix c, int rows,
                                                        int steps, bool adds) {
    const int64_t a_down = kTransposed ? 1 : a.stride, a_along = kTransposed ? a.stride : 1;
    for (int row = 0; row < rows; row += kTileRows) {
      Floats sums[kTileRows][kVectors];
      unrolled<kTileRows, kVectors>(
          [&](int i, int j) { sums[i][j] = adds ? load(c[row + i] + j * kLanes) : Floats{}; });
      const float *a_now = a.data + row * a_down, *b_now = b.data;
      for (int step = 0; step < steps; ++step, a_now += a_along, b_now += b.stride) {
        unrolled<kTileRows, kVectors>([&](int i, int j) {
          sums[i][j] = Terms::add_product(sums[i][j], Terms::broadcast(a_now + i * a_down),
                                          load(b_now + j * kLanes));
        });
      }
      unrolled<kTileRows, kVectors>(
          [&](int i, int j) { store(c[row + i] + j * kLanes, sums[i][j]); });
    }
  }

  Matrix packed_a_, packed_b_;
};
