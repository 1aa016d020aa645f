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

#include "kernels.h"

#if defined(__GLIBC__)
#include <malloc.h>
#endif

namespace py = pybind11;

namespace spanbert {
namespace {

using Array = py::array;  // Never converted: a kernel must write to the caller's own memory.
using MaybeArray = std::optional<py::array>;
using DropoutArguments = std::tuple<MaybeArray, MaybeArray, int32_t, float>;

const Kernels* kernels = avx2_kernels() ? avx2_kernels() : &portable_kernels();

void require(bool condition) {
  if (!condition) throw std::invalid_argument("an array has the wrong type, shape or layout");
}

// The data of a contiguous array of `size` values, or null for None.
template <typename T = float>
T* data(const MaybeArray& array, int64_t size) {
  if (!array) return nullptr;
  require(py::isinstance<py::array_t<T, py::array::c_style>>(*array) && array->size() == size);
  return static_cast<T*>(const_cast<void*>(array->data()));
}

Dropout dropout_of(const DropoutArguments& arguments, int64_t rows, int64_t columns) {
  const auto& [row_salts, column_salts, threshold, keep_scale] = arguments;
  require(row_salts.has_value() == column_salts.has_value());
  return {data<int32_t>(row_salts, rows), data<int32_t>(column_salts, columns), threshold,
          keep_scale};
}

template <typename Body>
void in_parallel(int64_t shares, [[maybe_unused]] int threads, Body body) {
  py::gil_scoped_release unlocked;
#if defined(_OPENMP)
#pragma omp parallel for schedule(dynamic) num_threads(std::max(1, threads)) if (shares > 1)
#endif
  for (int64_t share = 0; share < shares; ++share) body(share);
}

// Calls body(rows, sums) on stretches of rows, and returns the total of their `length` sums.
template <typename Body>
py::array_t<float> over_rows(int64_t rows, int length, int threads, Body body) {
  const int64_t stretch = std::max<int64_t>(32, rows / 128),
                shares = (rows + stretch - 1) / stretch;
  std::vector<float> sums(shares * length);
  in_parallel(shares, threads, [&](int64_t share) {
    body(RowRange{share * stretch, std::min(rows, (share + 1) * stretch)},
         sums.data() + share * length);
  });
  py::array_t<float> result(length);
  float* const total = result.mutable_data();
  std::fill_n(total, length, 0.f);
  for (int64_t share = 0; share < shares; ++share) {
    for (int i = 0; i < length; ++i) total[i] += sums[share * length + i];
  }
  return result;
}

const int32_t* offsets_of(const Array& array, int64_t rows, int64_t tokens) {
  const int32_t* offsets = data<int32_t>(array, rows + 1);
  require(rows >= 0 && offsets[0] == 0 && offsets[rows] <= tokens &&
          std::is_sorted(offsets, offsets + rows + 1));
  return offsets;
}

// `arrays` are q, k, v and out, and for the backward pass also d_out, d_q, d_k and d_v.
void attention(const std::vector<Array>& arrays, const Array& lse_array, const Array& query_offsets,
               const Array& key_offsets, const DropoutArguments& dropout_arguments, int threads) {
  require(arrays.size() == 4 || arrays.size() == 8);
  const int64_t queries = arrays[0].shape(0), keys = arrays[1].shape(0);
  const int64_t heads = arrays[0].shape(1), size = arrays[0].shape(2);
  constexpr std::array<bool, 8> kOfKeys{false, true, true, false, false, false, true, true};
  std::array<Strided, 8> whole{};
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Array& array = arrays[i];
    require(py::isinstance<py::array_t<float>>(array) && array.ndim() == 3 &&
            array.shape(0) == (kOfKeys[i] ? keys : queries) && array.shape(1) == heads &&
            array.shape(2) == size);
    require(array.size() == 0 ||
            ((size == 1 || array.strides(2) == 4) && (heads == 1 || array.strides(1) == 4 * size)));
    whole[i] = {static_cast<float*>(const_cast<void*>(array.data())), array.strides(0) / 4};
  }
  const int64_t rows = key_offsets.size() - 1;
  const int32_t* const query_at = offsets_of(query_offsets, rows, queries);
  const int32_t* const key_at = offsets_of(key_offsets, rows, keys);
  float* const lse = data(lse_array, heads * queries);
  const Dropout all_dropout = dropout_of(dropout_arguments, heads * queries, heads * keys);
  const size_t count = arrays.size();

  in_parallel(rows * heads, threads, [&](int64_t share) {
    const int64_t row = share / heads, head = share % heads;
    std::array<Strided, 8> own{};
    for (size_t i = 0; i < count; ++i) {
      own[i] = {whole[i][kOfKeys[i] ? key_at[row] : query_at[row]] + head * size, whole[i].stride};
    }
    Dropout dropout = all_dropout;
    if (dropout.row_salts) {
      dropout.row_salts += head * queries + query_at[row];
      dropout.column_salts += head * keys + key_at[row];
    }
    const AttentionHead task{query_at[row + 1] - query_at[row],
                             key_at[row + 1] - key_at[row],
                             static_cast<int>(size),
                             own[0],
                             own[1],
                             own[2],
                             own[3],
                             lse + head * queries + query_at[row],
                             dropout,
                             own[4],
                             own[5],
                             own[6],
                             own[7]};
    static thread_local std::vector<float> scratch;
    (count == 4 ? kernels->attention_forward : kernels->attention_backward)(task, scratch);
  });
}

Norm norm_of(const Array& normal, const Array& factors, const Array& gain, const MaybeArray& shift,
             const DropoutArguments& dropout) {
  const int64_t rows = normal.shape(0), width = normal.shape(1);
  return {static_cast<int>(width),    data(gain, width),   data(shift, width),
          data(normal, rows * width), data(factors, rows), dropout_of(dropout, rows, width)};
}

void norm_forward(const Array& x_array, const MaybeArray& bias_array,
                  const MaybeArray& residual_array, const Array& gain, const Array& shift,
                  const Array& out_array, const Array& normal, const Array& factors, float eps,
                  const DropoutArguments& dropout, int threads) {
  require(bias_array.has_value() == residual_array.has_value());
  const Norm norm = norm_of(normal, factors, gain, shift, dropout);
  const float *x = data(x_array, normal.size()), *residual = data(residual_array, normal.size());
  const float* bias = data(bias_array, norm.width);
  float* out = data(out_array, normal.size());
  over_rows(normal.shape(0), 0, threads, [&](RowRange rows, float*) {
    kernels->norm_forward(norm, rows, x, bias, residual, eps, out);
  });
}

py::array_t<float> norm_backward(const Array& normal, const Array& factors, const Array& gain,
                                 const Array& d_out_array, const Array& d_x_array,
                                 const MaybeArray& d_residual_array,
                                 const DropoutArguments& dropout, int threads) {
  const Norm norm = norm_of(normal, factors, gain, std::nullopt, dropout);
  const float* d_out = data(d_out_array, normal.size());
  float *d_x = data(d_x_array, normal.size()), *d_residual = data(d_residual_array, normal.size());
  return over_rows(normal.shape(0), 3 * norm.width, threads, [&](RowRange rows, float* sums) {
    kernels->norm_backward(norm, rows, d_out, d_x, d_residual, sums);
  });
}

// With a gradient, this is the backward pass, and it returns the bias's gradient.
py::array_t<float> gelu(const Array& x_array, const Array& bias_array, const Array& out_array,
                        const MaybeArray& gradient_array, int threads) {
  const int64_t rows = x_array.shape(0);
  const auto width = static_cast<int>(x_array.shape(1));
  const float *x = data(x_array, rows * width), *bias = data(bias_array, width);
  float *out = data(out_array, rows * width), *gradient = data(gradient_array, rows * width);
  return over_rows(rows, gradient_array ? width : 0, threads, [&](RowRange range, float* sums) {
    if (gradient) {
      kernels->gelu_backward(width, range, x, bias, out, gradient, sums);
    } else {
      kernels->gelu_forward(width, range, x, bias, out);
    }
  });
}

void cross_entropy(const Array& logits_array, const Array& bias_array, const Array& labels_array,
                   const Array& losses_array, float factor, int threads) {
  const int64_t heads = logits_array.shape(0), targets = logits_array.shape(1);
  const auto columns = static_cast<int>(logits_array.shape(2));
  float* logits = data(logits_array, heads * targets * columns);
  float* losses = data(losses_array, heads * targets);
  const float* bias = data(bias_array, heads * columns);
  const int32_t* labels = data<int32_t>(labels_array, targets);
  require(std::all_of(labels, labels + targets, [=](int32_t label) { return label < columns; }));
  in_parallel(heads * targets, threads, [&](int64_t row) {
    losses[row] =
        kernels->cross_entropy(columns, logits + row * columns, bias + row / targets * columns,
                               labels[row % targets], factor);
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
  module.def("norm_forward", &norm_forward);
  module.def("norm_backward", &norm_backward);
  module.def("gelu", &gelu);
  module.def("cross_entropy", &cross_entropy);
  module.def("keep_freed_memory", &keep_freed_memory);
  module.def("vector_path", [] { return kernels->name; });
  module.def("use_portable_path", [](bool portable) {
    kernels = portable || !avx2_kernels() ? &portable_kernels() : avx2_kernels();
  });
#if defined(_OPENMP)
  module.attr("THREADED") = true;
#else
  module.attr("THREADED") = false;
#endif
}

}  // namespace spanbert
