// A product in int8, which leaves its tiles scaled and with their bias. int8_vnni.h or int8_avx2.h
// comes first, and adds up a tile.

template <typename T, int kRows>
__attribute__((noinline, flatten)) void int8_tile(const Int8Matmul<T>& product, const uint8_t* x,
                                                  int64_t row, int column, const int8_t* ahead) {
  Ints sums[kRows][kPanelVectors];
  int8_sums<kRows>(
      x, product.weights + column / kInt8Panel * int8_panel_bytes(kInt8Panel, product.depth),
      product.depth, ahead, sums);
  unrolled<kRows, kPanelVectors>([&](int i, int j) {
    const int first = column + j * kLanes;
    const Floats values = __builtin_convertvector(sums[i][j], Floats) *
                          (load(product.weight_steps + first) * product.steps[row + i]);
    store(product.out + (row + i) * product.columns + first,
          product.bias ? values + load(product.bias + first) : values);
  });
}

template <typename T, size_t... kFewer>
constexpr auto int8_tiles(std::index_sequence<kFewer...>) {
  return std::array{int8_tile<T, kFewer + 1>...};
}

template <typename T>
void int8_matmul(const Int8Matmul<T>& product, RowRange rows, RowRange columns, Scratch& scratch) {
  const uint8_t* const x = int8_rows(product.x + rows.first * product.depth, rows.end - rows.first,
                                     product.depth, scratch);
  constexpr auto tiles = int8_tiles<T>(std::make_index_sequence<kInt8Rows>());
  const int64_t panel_bytes = int8_panel_bytes(kInt8Panel, product.depth),
                fetched = kInt8Panel * product.depth / 4;
  for (auto column = static_cast<int>(columns.first); column < columns.end; column += kInt8Panel) {
    const int8_t* const next =
        product.weights + (column + kInt8Panel) % product.columns / kInt8Panel * panel_bytes;
    for (int64_t row = rows.first; row < rows.end; row += kInt8Rows) {
      const int64_t ahead =
          std::min((row - rows.first) / kInt8Rows * fetched, panel_bytes - fetched);
      tiles[std::min<int64_t>(kInt8Rows, rows.end - row) - 1](
          product, x + (row - rows.first) * product.depth, row, column, next + ahead);
    }
  }
}
