// The Python module: checks shapes, then spreads the kernels over threads with the GIL released.
// The arguments are described in spanbert_fast/ops/cpu.py, its only caller.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>

#include "kernels.h"
#include "matmul.h"

#if defined(__GLIBC__)
#include <malloc.h>
#endif

namespace py = pybind11;

namespace spanbert {
namespace {

using Array = py::array;  // Never converted: a kernel must write to the caller's own memory.
using MaybeArray = std::optional<py::array>;
using DropoutArguments = std::tuple<MaybeArray, MaybeArray, int32_t, float>;

// Those that this CPU runs, the fastest first.
std::vector<const Kernels*> vector_paths() {
  std::vector<const Kernels*> paths{avx512_bf16_kernels(), avx512_kernels(), avx2_kernels(),
                                    portable_kernels()};
  paths.erase(std::remove(paths.begin(), paths.end(), nullptr), paths.end());
  return paths;
}

const Kernels* chosen_path = vector_paths().front();

void require(bool condition) {
  if (!condition) throw std::invalid_argument("an array has the wrong type, shape or layout");
}

// NumPy has no bf16, so its bits come as uint16.
template <typename T>
using InNumPy = std::conditional_t<std::is_same_v<T, Bf16>, uint16_t, T>;

// Calls body(kernels, T{}), where T is the type of `activations`.
template <typename Body>
void with_type_of(const Array& activations, Body body) {
  if (py::isinstance<py::array_t<uint16_t>>(activations)) {
    body(chosen_path->bf16, Bf16{});
  } else {
    body(chosen_path->fp32, float{});
  }
}

// The data of a contiguous array of `size` values, or null for None.
template <typename T = float>
T* data(const MaybeArray& array, int64_t size) {
  if (!array) return nullptr;
  require(py::isinstance<py::array_t<InNumPy<T>, py::array::c_style>>(*array) &&
          array->size() == size);
  return static_cast<T*>(const_cast<void*>(array->data()));
}

// The same for indices, each of which must be below `end`.
const int32_t* indices(const MaybeArray& array, int64_t size, int64_t end) {
  const int32_t* const values = data<int32_t>(array, size);
  require(!values ||
          std::all_of(values, values + size, [=](int32_t i) { return 0 <= i && i < end; }));
  return values;
}

Dropout dropout_of(const DropoutArguments& arguments, int64_t rows, int64_t columns) {
  const auto& [row_salts, column_salts, threshold, keep_scale] = arguments;
  require(row_salts.has_value() == column_salts.has_value());
  return {data<int32_t>(row_salts, rows), data<int32_t>(column_salts, columns), threshold,
          keep_scale};
}

// For use inside in_parallel. MinGW can free a thread's storage before its destructor runs, so
// there each call has its own.
#if defined(__MINGW32__)
thread_local Scratch* of_this_call;
Scratch& scratch() { return *of_this_call; }
#else
Scratch& scratch() {
  static thread_local Scratch of_this_thread;
  return of_this_thread;
}
#endif

template <typename Body>
void in_parallel(int64_t shares, [[maybe_unused]] int threads, Body body) {
  py::gil_scoped_release unlocked;
#if defined(__MINGW32__)
  Scratch own;
  of_this_call = &own;
#elif defined(_OPENMP)
#pragma omp parallel for schedule(dynamic) num_threads(std::max(1, threads)) if (shares > 1)
#endif
  for (int64_t share = 0; share < shares; ++share) body(share);
}

// Calls body(rows, sums) on stretches of rows, and fills `totals` with the total of their sums.
template <typename Body>
void over_rows(int64_t rows, const MaybeArray& totals, int64_t length, int threads, Body body) {
  const int64_t stretch = std::max<int64_t>(32, rows / 128);
  const int64_t shares = (rows + stretch - 1) / stretch;
  float* const total = data(totals, length);
  if (!total) length = 0;
  std::vector<float> sums(shares * length);
  in_parallel(shares, threads, [&](int64_t share) {
    body(RowRange{share * stretch, std::min(rows, (share + 1) * stretch)},
         sums.data() + share * length);
  });
  std::fill_n(total, length, 0.f);
  for (int64_t share = 0; share < shares; ++share) {
    for (int64_t i = 0; i < length; ++i) total[i] += sums[share * length + i];
  }
}

const int32_t* offsets_of(const Array& array, int64_t sequences, int64_t tokens) {
  const int32_t* offsets = data<int32_t>(array, sequences + 1);
  require(sequences >= 0 && offsets[0] == 0 && offsets[sequences] <= tokens &&
          std::is_sorted(offsets, offsets + sequences + 1));
  return offsets;
}

// Which of attention's arrays have a row for each key. The others have one for each query.
constexpr std::array<bool, 8> kOfKeys{false, true, true, false, false, false, true, true};

// `arrays` are q, k, v and out, and for the backward pass also d_out, d_q, d_k and d_v.
void attention(const std::vector<Array>& arrays, const Array& lse_array, const Array& query_offsets,
               const Array& key_offsets, std::optional<int> window,
               const MaybeArray& query_tokens_array, const DropoutArguments& dropout_arguments,
               int threads) {
  const size_t count = arrays.size();
  require(count == 4 || count == 8);
  const int64_t queries = arrays[0].shape(0), keys = arrays[1].shape(0);
  const int64_t heads = arrays[0].shape(1), size = arrays[0].shape(2);
  const int64_t sequences = key_offsets.size() - 1;
  const int32_t* const query_at = offsets_of(query_offsets, sequences, queries);
  const int32_t* const key_at = offsets_of(key_offsets, sequences, keys);
  float* const lse = data(lse_array, heads * queries);
  const Dropout all_dropout = dropout_of(dropout_arguments, heads * queries, heads * keys);
  const int32_t* const query_tokens = data<int32_t>(query_tokens_array, queries);
  if (window) {  // Each query must be one of its sequence's tokens.
    require(0 <= *window && *window < INT32_MAX);
    require(query_tokens || std::equal(query_at, query_at + sequences + 1, key_at));
    for (int64_t i = 0; query_tokens && i < sequences; ++i) {
      require(
          std::all_of(query_tokens + query_at[i], query_tokens + query_at[i + 1],
                      [&](int32_t token) { return key_at[i] <= token && token < key_at[i + 1]; }));
    }
  }

  with_type_of(arrays[0], [&](const auto& kernels, auto type) {
    using T = decltype(type);
    constexpr int64_t kBytes = sizeof(T);
    std::array<Strided<T>, 8> whole{};
    for (size_t i = 0; i < count; ++i) {
      const Array& array = arrays[i];
      require(py::isinstance<py::array_t<InNumPy<T>>>(array) && array.ndim() == 3 &&
              array.shape(0) == (kOfKeys[i] ? keys : queries) && array.shape(1) == heads &&
              array.shape(2) == size);
      require(array.size() == 0 || ((size == 1 || array.strides(2) == kBytes) &&
                                    (heads == 1 || array.strides(1) == kBytes * size)));
      whole[i] = {static_cast<T*>(const_cast<void*>(array.data())), array.strides(0) / kBytes};
    }
    in_parallel(sequences * heads, threads, [&](int64_t share) {
      const int64_t sequence = share / heads, head = share % heads;
      AttentionHead<T> task{};
      task.queries = query_at[sequence + 1] - query_at[sequence];
      task.keys = key_at[sequence + 1] - key_at[sequence];
      task.size = static_cast<int>(size);
      task.window = window.value_or(-1);
      task.query_tokens = query_tokens ? query_tokens + query_at[sequence] : nullptr;
      task.first_token = key_at[sequence];
      task.lse = lse + head * queries + query_at[sequence];
      task.dropout = all_dropout;
      if (task.dropout.row_salts) {
        task.dropout.row_salts += head * queries + query_at[sequence];
        task.dropout.column_salts += head * keys + key_at[sequence];
      }
      const std::array parts{&task.q,     &task.k,   &task.v,   &task.out,
                             &task.d_out, &task.d_q, &task.d_k, &task.d_v};
      for (size_t i = 0; i < count; ++i) {
        const int64_t first = kOfKeys[i] ? key_at[sequence] : query_at[sequence];
        *parts[i] = {whole[i][first] + head * size, whole[i].stride};
      }
      (count == 4 ? kernels.attention_forward : kernels.attention_backward)(task, scratch());
    });
  });
}

template <typename T>
Norm<T> norm_of(const Array& normal, const Array& factors, const Array& gain,
                const MaybeArray& shift, float eps, const DropoutArguments& dropout) {
  const int64_t rows = normal.shape(0), width = normal.shape(1);
  return {static_cast<int>(width),
          data(gain, width),
          data(shift, width),
          eps,
          data<T>(normal, rows * width),
          data(factors, rows),
          dropout_of(dropout, rows, width)};
}

void residual_norm_forward(const Array& x_array, const Array& bias_array,
                           const Array& residual_array, const Array& gain, const Array& shift,
                           const Array& out_array, const Array& normal, const Array& factors,
                           float eps, const DropoutArguments& dropout, int threads) {
  with_type_of(normal, [&](const auto& kernels, auto type) {
    using T = decltype(type);
    const Norm<T> norm = norm_of<T>(normal, factors, gain, shift, eps, dropout);
    const T *x = data<T>(x_array, normal.size()),
            *residual = data<T>(residual_array, normal.size());
    const float* bias = data(bias_array, norm.width);
    T* out = data<T>(out_array, normal.size());
    over_rows(normal.shape(0), {}, 0, threads, [&](RowRange rows, float*) {
      kernels.residual_norm_forward(norm, rows, x, bias, residual, out, scratch());
    });
  });
}

void embedding_norm_forward(const std::vector<Array>& tables, const std::vector<MaybeArray>& ids,
                            const Array& gain, const Array& shift, const Array& out_array,
                            const Array& normal, const Array& factors, float eps,
                            const DropoutArguments& dropout, int threads) {
  std::array<Embeddings, 3> embeddings;
  require(tables.size() == embeddings.size() && ids.size() == embeddings.size());
  for (size_t i = 0; i < embeddings.size(); ++i) {
    const int64_t table_rows = tables[i].shape(0);
    require(table_rows > 0);
    embeddings[i] = {data(tables[i], table_rows * normal.shape(1)),
                     indices(ids[i], normal.shape(0), table_rows)};
  }
  with_type_of(normal, [&](const auto& kernels, auto type) {
    using T = decltype(type);
    const Norm<T> norm = norm_of<T>(normal, factors, gain, shift, eps, dropout);
    T* out = data<T>(out_array, normal.size());
    over_rows(normal.shape(0), {}, 0, threads, [&](RowRange rows, float*) {
      kernels.embedding_norm_forward(norm, rows, embeddings, out, scratch());
    });
  });
}

// With no residual, the norm is the embeddings', and d_x is fp32.
void norm_backward(const Array& normal, const Array& factors, const Array& gain,
                   const Array& d_out_array, const Array& d_x_array,
                   const MaybeArray& d_residual_array, const Array& totals,
                   const DropoutArguments& dropout, int threads) {
  with_type_of(normal, [&](const auto& kernels, auto type) {
    using T = decltype(type);
    const Norm<T> norm = norm_of<T>(normal, factors, gain, {}, 0, dropout);
    const T* d_out = data<T>(d_out_array, normal.size());
    T* d_residual = data<T>(d_residual_array, normal.size());
    T* d_x = d_residual_array ? data<T>(d_x_array, normal.size()) : nullptr;
    float* d_sum = d_residual_array ? nullptr : data(d_x_array, normal.size());
    over_rows(normal.shape(0), totals, 3 * norm.width, threads, [&](RowRange rows, float* sums) {
      if (d_residual) {
        kernels.residual_norm_backward(norm, rows, d_out, d_x, d_residual, sums, scratch());
      } else {
        kernels.embedding_norm_backward(norm, rows, d_out, d_sum, sums, scratch());
      }
    });
  });
}

void pre_norm_forward(const Array& x_array, const Array& stream_array, const Array& gain,
                      const Array& new_stream_array, const Array& out_array, const Array& normal,
                      const Array& factors, float eps, const DropoutArguments& dropout,
                      int threads) {
  const float* stream = data(stream_array, normal.size());
  float* new_stream = data(new_stream_array, normal.size());
  with_type_of(normal, [&](const auto& kernels, auto type) {
    using T = decltype(type);
    const Norm<T> norm = norm_of<T>(normal, factors, gain, {}, eps, dropout);
    const T* x = data<T>(x_array, normal.size());
    T* out = data<T>(out_array, normal.size());
    over_rows(normal.shape(0), {}, 0, threads, [&](RowRange rows, float*) {
      kernels.pre_norm_forward(norm, rows, x, stream, new_stream, out, scratch());
    });
  });
}

void pre_norm_backward(const Array& normal, const Array& factors, const Array& gain,
                       const Array& d_out_array, const Array& d_new_stream_array,
                       const Array& d_x_array, const Array& d_stream_array, const Array& totals,
                       const DropoutArguments& dropout, int threads) {
  const float* d_new_stream = data(d_new_stream_array, normal.size());
  float* d_stream = data(d_stream_array, normal.size());
  with_type_of(normal, [&](const auto& kernels, auto type) {
    using T = decltype(type);
    const Norm<T> norm = norm_of<T>(normal, factors, gain, {}, 0, dropout);
    const T* d_out = data<T>(d_out_array, normal.size());
    T* d_x = data<T>(d_x_array, normal.size());
    over_rows(normal.shape(0), totals, norm.width, threads, [&](RowRange rows, float* sums) {
      kernels.pre_norm_backward(norm, rows, d_out, d_new_stream, d_x, d_stream, sums);
    });
  });
}

// With `d_out` and `totals` in place of `shift`, this is the backward pass, and `result` is the
// input's gradient.
void gelu_norm(const Array& x, const MaybeArray& table, const MaybeArray& sources,
               const MaybeArray& positions, const Array& bias, const Array& gain,
               const MaybeArray& shift, float eps, const Array& result_array,
               const MaybeArray& d_out_array, const MaybeArray& totals, int threads) {
  const int64_t rows = result_array.shape(0), x_rows = table ? x.shape(0) : rows;
  const auto width = static_cast<int>(result_array.shape(1));
  const auto table_rows = static_cast<int>(table ? table->shape(0) : 0);
  require(!table || (sources && positions && table_rows > 0));
  require(shift ? !d_out_array : d_out_array && totals);
  with_type_of(x, [&](const auto& kernels, auto type) {
    using T = decltype(type);
    const GeluNorm<T> norm{width,
                           data(bias, width),
                           data(gain, width),
                           data(shift, width),
                           eps,
                           data<T>(x, x_rows * width),
                           data<T>(table, table_rows * width),
                           table_rows,
                           indices(sources, rows, x_rows),
                           indices(positions, rows, INT32_MAX)};
    T *result = data<T>(result_array, rows * width), *d_out = data<T>(d_out_array, rows * width);
    over_rows(rows, totals, 3 * width, threads, [&](RowRange range, float* sums) {
      if (d_out) {
        kernels.gelu_norm_backward(norm, range, d_out, result, sums, scratch());
      } else {
        kernels.gelu_norm_forward(norm, range, result, scratch());
      }
    });
  });
}

// With a gradient, and `totals` for the bias's, this is the backward pass.
void gelu(const Array& x_array, const Array& bias_array, const Array& out_array,
          const MaybeArray& gradient_array, const MaybeArray& totals, int threads) {
  require(gradient_array.has_value() == totals.has_value());
  const int64_t rows = x_array.shape(0);
  const auto width = static_cast<int>(x_array.shape(1));
  const float* bias = data(bias_array, width);
  with_type_of(x_array, [&](const auto& kernels, auto type) {
    using T = decltype(type);
    const T* x = data<T>(x_array, rows * width);
    T *out = data<T>(out_array, rows * width), *gradient = data<T>(gradient_array, rows * width);
    over_rows(rows, totals, width, threads, [&](RowRange range, float* sums) {
      if (gradient) {
        kernels.gelu_backward(width, range, x, bias, out, gradient, sums);
      } else {
        kernels.gelu_forward(width, range, x, bias, out);
      }
    });
  });
}

// With `d_x`, this is the backward pass.
void gated_gelu(const Array& x_array, const Array& out_array, const MaybeArray& d_x_array,
                const DropoutArguments& dropout_arguments, int threads) {
  const int64_t rows = out_array.shape(0);
  const auto width = static_cast<int>(out_array.shape(1));
  const Dropout dropout = dropout_of(dropout_arguments, rows, width);
  with_type_of(x_array, [&](const auto& kernels, auto type) {
    using T = decltype(type);
    const T* x = data<T>(x_array, 2 * rows * width);
    T *out = data<T>(out_array, rows * width), *d_x = data<T>(d_x_array, 2 * rows * width);
    over_rows(rows, {}, 0, threads, [&](RowRange range, float*) {
      if (d_x) {
        kernels.gated_gelu_backward(width, range, dropout, x, out, d_x);
      } else {
        kernels.gated_gelu_forward(width, range, dropout, x, out);
      }
    });
  });
}

void rotate(const Array& x_array, const Array& cosines, const Array& sines, int heads,
            float direction, int threads) {
  const int64_t rows = x_array.shape(0), width = x_array.shape(1), half = cosines.shape(1);
  require(0 <= heads && 2 * half * heads <= width);
  const Rotation rotation{heads, static_cast<int>(half), data(cosines, rows * half),
                          data(sines, rows * half), direction};
  with_type_of(x_array, [&](const auto& kernels, auto type) {
    using T = decltype(type);
    const Strided<T> x{data<T>(x_array, rows * width), width};
    over_rows(rows, {}, 0, threads,
              [&](RowRange range, float*) { kernels.rotate(rotation, range, x); });
  });
}

void quantise(const Array& x_array, const MaybeArray& gelu_bias, bool is_gated, float levels,
              bool short_sums, const Array& out_array, const Array& steps_array, int threads) {
  const int64_t rows = x_array.shape(0);
  const auto width = static_cast<int>(out_array.shape(1));
  require(!short_sums || width % 16 == 0);
  const Activation activation{data(gelu_bias, width), is_gated};
  uint8_t* const out = data<uint8_t>(out_array, rows * width);
  float* const steps = data(steps_array, rows);
  with_type_of(x_array, [&](const auto& kernels, auto type) {
    const auto* x = data<decltype(type)>(x_array, rows * width * (1 + is_gated));
    over_rows(rows, {}, 0, threads, [&](RowRange range, float*) {
      kernels.quantise(width, range, x, activation, levels, short_sums, out, steps, scratch());
    });
  });
}

void rescale(const Array& x_array, const Array& steps_array, const MaybeArray& bias_array,
             int threads) {
  const int64_t rows = x_array.shape(0);
  const auto width = static_cast<int>(x_array.shape(1));
  const float *steps = data(steps_array, rows), *bias = data(bias_array, width);
  with_type_of(x_array, [&](const auto& kernels, auto type) {
    auto* x = data<decltype(type)>(x_array, rows * width);
    over_rows(rows, {}, 0, threads,
              [&](RowRange range, float*) { kernels.rescale(width, range, x, steps, bias); });
  });
}

// 0 if there is no `int8_matmul`.
int int8_panel() {
  if (chosen_path == avx2_kernels()) return kAvx2Panel;
  return chosen_path->fp32.int8_matmul && has_avx512_vnni() ? kVnniPanel : 0;
}

void int8_matmul(const Array& x_array, const Array& steps, const Array& weights,
                 const Array& weight_steps, const MaybeArray& bias, const Array& out, int threads) {
  const int64_t rows = x_array.shape(0), depth = x_array.shape(1), columns = out.shape(1);
  const int panel = int8_panel();
  require(panel && depth > 0 && depth % 16 == 0 && columns % panel == 0);
  // A share's rows stay in the second-level cache, beside two panels. Few rows are shared out by
  // columns.
  const int64_t down = std::max<int64_t>(1, (1 << 18) / depth / 12) * 12;
  const int64_t across = 64 * std::clamp<int64_t>(columns / 64 / std::max(1, 2 * threads), 1, 6);
  const int64_t blocks = (rows + down - 1) / down, in_a_block = (columns + across - 1) / across;
  with_type_of(out, [&](const auto& kernels, auto type) {
    using T = decltype(type);
    const Int8Matmul<T> product{
        static_cast<int>(depth),
        static_cast<int>(columns),
        data<uint8_t>(x_array, rows * depth),
        data<int8_t>(weights, columns / panel * int8_panel_bytes(panel, depth)),
        data(steps, rows),
        data(weight_steps, columns),
        data(bias, columns),
        data<T>(out, rows * columns)};
    in_parallel(blocks * in_a_block, threads, [&](int64_t share) {
      const int64_t row = share / in_a_block * down, column = share % in_a_block * across;
      kernels.int8_matmul(product, {row, std::min(rows, row + down)},
                          {column, std::min(columns, column + across)}, scratch());
    });
  });
}

void cross_entropy(const Array& logits_array, const Array& bias_array, const Array& labels_array,
                   const Array& losses_array, float factor, int threads) {
  const int64_t heads = logits_array.shape(0), targets = logits_array.shape(1);
  const auto columns = static_cast<int>(logits_array.shape(2));
  float* losses = data(losses_array, heads * targets);
  const float* bias = data(bias_array, heads * columns);
  const int32_t* labels = data<int32_t>(labels_array, targets);
  require(std::all_of(labels, labels + targets, [=](int32_t label) { return label < columns; }));
  with_type_of(logits_array, [&](const auto& kernels, auto type) {
    auto* logits = data<decltype(type)>(logits_array, heads * targets * columns);
    in_parallel(heads * targets, threads, [&](int64_t row) {
      losses[row] =
          kernels.cross_entropy(columns, logits + row * columns, bias + row / targets * columns,
                                labels[row % targets], factor, scratch());
    });
  });
}

Operand operand_of(const Array& array) {
  require(py::isinstance<py::array_t<float>>(array) && array.ndim() == 2);
  const bool is_transposed = array.strides(1) != sizeof(float);
  require(!is_transposed || array.strides(0) == sizeof(float));
  return {{static_cast<const float*>(array.data()), array.strides(is_transposed) / 4},
          is_transposed};
}

void matmul(const Array& a, const Array& b, const Array& c, const MaybeArray& bias, bool adds,
            int threads) {
  const Operand left = operand_of(a), right = operand_of(b);
  const int64_t rows = a.shape(0), depth = a.shape(1), columns = b.shape(1);
  require(avx2_kernels() && depth > 0 && b.shape(0) == depth && threads > 0);
  const Matmul product{left,  right, {data(c, rows * columns), columns}, data(bias, columns),
                       depth, adds};
  // Each thread reads its own rows of a and columns of b, so its rectangle should be near a square.
  int across = 1;
  const auto sides = [&](int parts) { return rows * parts / threads + columns / parts; };
  for (int parts = 2; parts <= threads; ++parts) {
    if (threads % parts == 0 && sides(parts) < sides(across)) across = parts;
  }
  const auto range = [](int64_t length, int64_t part, int parts, int64_t tile) {
    const int64_t each = ((length + tile - 1) / tile + parts - 1) / parts * tile;
    return RowRange{std::min(length, part * each), std::min(length, (part + 1) * each)};
  };
  in_parallel(threads, threads, [&](int64_t share) {
    matmul_avx2(product, range(rows, share / across, threads / across, kMatmulTileRows),
                range(columns, share % across, across, kMatmulTileColumns), scratch());
  });
}

// With `rows`, the weight is a table and the gradient has only those rows of it, in rising order.
// `live` then says which rows have ever had a gradient. The others have no moments to update.
void adamw(const Array& weight_array, const Array& gradient_array, const Array& mean_array,
           const Array& square_array, const MaybeArray& copy_array, const MaybeArray& rows_array,
           const MaybeArray& live_array, const std::array<float, 7>& scalars, int threads) {
  const auto [gradient_factor, mean_rate, square_rate, decay_factor, step_size, spread_factor,
              eps] = scalars;
  const AdamStep step{gradient_factor, mean_rate,     square_rate, decay_factor,
                      step_size,       spread_factor, eps};
  const int64_t size = weight_array.size();
  float *weight = data(weight_array, size), *mean = data(mean_array, size),
        *square = data(square_array, size);
  Bf16* copy = data<Bf16>(copy_array, size);
  const auto update = [&](int64_t first, int64_t length, const float* gradient, bool has_moments) {
    chosen_path->adamw(step,
                       {weight + first, gradient, has_moments ? mean + first : nullptr,
                        square + first, copy ? copy + first : nullptr},
                       static_cast<int>(length));
  };
  if (!rows_array) {
    constexpr int64_t kStretch = 1 << 15;
    const float* gradient = data(gradient_array, size);
    in_parallel((size + kStretch - 1) / kStretch, threads, [&](int64_t share) {
      const int64_t first = share * kStretch;
      update(first, std::min(kStretch, size - first), gradient + first, true);
    });
    return;
  }
  require(weight_array.ndim() == 2 && live_array);
  const int64_t table_rows = weight_array.shape(0), width = weight_array.shape(1);
  const int64_t count = rows_array->size();
  const int32_t* const rows = indices(rows_array, count, table_rows);
  const float* const gradient = data(gradient_array, count * width);
  bool* const live = data<bool>(live_array, table_rows);
  over_rows(table_rows, {}, 0, threads, [&](RowRange range, float*) {
    int64_t next = std::lower_bound(rows, rows + count, range.first) - rows;
    for (int64_t row = range.first; row < range.end; ++row) {
      const bool has_gradient = next < count && rows[next] == row;
      live[row] |= has_gradient;
      update(row * width, width, has_gradient ? gradient + width * next++ : nullptr, live[row]);
    }
  });
}

// By default glibc maps every large tensor afresh, and the page faults cost a third of a step.
void keep_freed_memory() {
#if defined(__GLIBC__)
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
#endif
}

}  // namespace

PYBIND11_MODULE(_cpu_ops, module) {
  module.def("attention", &attention);
  module.def("residual_norm_forward", &residual_norm_forward);
  module.def("embedding_norm_forward", &embedding_norm_forward);
  module.def("norm_backward", &norm_backward);
  module.def("pre_norm_forward", &pre_norm_forward);
  module.def("pre_norm_backward", &pre_norm_backward);
  module.def("gelu_norm", &gelu_norm);
  module.def("gelu", &gelu);
  module.def("gated_gelu", &gated_gelu);
  module.def("rotate", &rotate);
  module.def("quantise", &quantise);
  module.def("rescale", &rescale);
  module.def("int8_matmul", &int8_matmul);
  module.def("int8_panel", &int8_panel);
  module.def("cross_entropy", &cross_entropy);
  module.def("matmul", &matmul);
  module.def("adamw", &adamw);
  module.def("keep_freed_memory", &keep_freed_memory);
  module.def("vector_path", [] { return chosen_path->name; });
  module.def("vector_paths", [] {
    std::vector<std::string> names;
    for (const Kernels* path : vector_paths()) names.emplace_back(path->name);
    return names;
  });
  module.def("use_vector_path", [](const std::string& name) {
    for (const Kernels* path : vector_paths()) {
      if (name == path->name) return void(chosen_path = path);
    }
    throw std::invalid_argument("this CPU has no " + name);
  });
#if defined(_OPENMP)
  module.attr("THREADED") = true;
#else
  module.attr("THREADED") = false;
#endif
}

}  // namespace spanbert
