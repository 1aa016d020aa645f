// The CPU's fused kernels. They compute in fp32, on activations of a type T that is float or Bf16.
// Each call does one share of the work, so that the caller can spread shares over threads. Shares
// do not depend on the thread count, and neither do results.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

namespace spanbert {

// The upper half of a float.
enum class Bf16 : uint16_t {};

// A thread's own memory, which a kernel grows as it needs.
using Scratch = std::vector<float>;

// The mask that spanbert_fast/ops/dropout.py defines. With null salts nothing is dropped.
struct Dropout {
  const int32_t* row_salts;
  const int32_t* column_salts;
  int32_t threshold;
  float keep_scale;
};

// A matrix whose rows are `stride` values apart.
template <typename T>
struct Strided {
  T* data;
  int64_t stride;
  T* operator[](int64_t row) const { return data + row * stride; }
};

// One head of one sequence.
template <typename T>
struct AttentionHead {
  int queries, keys, size;
  int window;  // How far to either side a query attends. If negative, to every key.
  const int32_t* query_tokens;  // Which packed token each query is. If null, they are the keys.
  int first_token;
  float* lse;  // The log of each softmax's denominator.
  Dropout dropout;
  Strided<T> q, k, v, out;
  Strided<T> d_out, d_q, d_k, d_v;  // For the backward pass only.
};

template <typename T>
struct Norm {
  int width;
  const float *gain, *shift;
  float eps;
  T* normal;  // What the backward pass needs: the normalised rows and their scale factors.
  float* factors;
  Dropout dropout;
};

// With null ids, every token takes the first embedding.
struct Embeddings {
  const float* table;
  const int32_t* ids;
};

// LayerNorm(GeLU(input + bias)). The input is a row of x. With a table, it is the row of x that
// `sources` names plus the table's row at `positions`, and late positions share the last.
template <typename T>
struct GeluNorm {
  int width;
  const float *bias, *gain, *shift;
  float eps;
  const T *x, *table;
  int table_rows;
  const int32_t *sources, *positions;
};

// Turns features i and i + half of a row's first heads by the row's angle i, or back if `direction`
// is -1.
struct Rotation {
  int heads, half;
  const float *cosines, *sines;
  float direction;
};

// weight = weight * decay_factor - size * mean / (sqrt(square) * spread_factor + eps), after each
// moment has moved towards the gradient, or its square, by its rate.
struct AdamStep {
  float gradient_factor, mean_rate, square_rate, decay_factor, size, spread_factor, eps;
};

// A null gradient is zero. With null moments, which are then zero too, the weight only decays.
struct AdamTensors {
  float* weight;
  const float* gradient;
  float *mean, *square;
  Bf16* copy;  // It may be null.
};

// What a row goes through before it is rounded: nothing, GeLU(x + bias), or GeLU(input) * gate,
// where a row of x is the inputs and then their gates.
struct Activation {
  const float* gelu_bias;
  bool is_gated;
};

// The columns that lie together in packed weights. int8_vnni.h and int8_avx2.h give the layouts.
constexpr int kVnniPanel = 64, kAvx2Panel = 16;

constexpr int64_t int8_panel_bytes(int panel, int64_t depth) {
  return panel * (depth + (panel == kVnniPanel ? 4 : depth / 4));
}

// out = (x - 128) weights * the row's step * the column's step + bias. The bias may be null.
template <typename T>
struct Int8Matmul {
  int depth, columns;
  const uint8_t* x;
  const int8_t* weights;
  const float *steps, *weight_steps, *bias;
  T* out;
};

struct RowRange {
  int64_t first, end;
};

// The norms' backward passes add the gradients of the bias, the gain and the shift to the three
// rows of `sums`.
template <typename T>
struct KernelsOf {
  void (*attention_forward)(const AttentionHead<T>&, Scratch&);
  void (*attention_backward)(const AttentionHead<T>&, Scratch&);
  // out = LayerNorm(residual + dropout(x + bias)).
  void (*residual_norm_forward)(const Norm<T>&, RowRange, const T* x, const float* bias,
                                const T* residual, T* out, Scratch&);
  void (*residual_norm_backward)(const Norm<T>&, RowRange, const T* d_out, T* d_x, T* d_residual,
                                 float* sums, Scratch&);
  // out = dropout(LayerNorm(the sum of three embeddings)).
  void (*embedding_norm_forward)(const Norm<T>&, RowRange, const std::array<Embeddings, 3>&, T* out,
                                 Scratch&);
  void (*embedding_norm_backward)(const Norm<T>&, RowRange, const T* d_out, float* d_sum,
                                  float* sums, Scratch&);
  void (*gelu_norm_forward)(const GeluNorm<T>&, RowRange, T* out, Scratch&);
  void (*gelu_norm_backward)(const GeluNorm<T>&, RowRange, const T* d_out, T* d_input, float* sums,
                             Scratch&);
  void (*gelu_forward)(int width, RowRange, const T* x, const float* bias, T* out);
  // Recomputes `out`, turns `gradient` from out's into x's, and adds the bias's to `sums`.
  void (*gelu_backward)(int width, RowRange, const T* x, const float* bias, T* out, T* gradient,
                        float* sums);
  // new_stream = stream + dropout(x), and out = LayerNorm(new_stream), with no shift.
  void (*pre_norm_forward)(const Norm<T>&, RowRange, const T* x, const float* stream,
                           float* new_stream, T* out, Scratch&);
  // `sums` has one row, the gain's.
  void (*pre_norm_backward)(const Norm<T>&, RowRange, const T* d_out, const float* d_new_stream,
                            T* d_x, float* d_stream, float* sums);
  // out = dropout(GeLU(input) * gate), where a row of x is `width` inputs and then their gates.
  void (*gated_gelu_forward)(int width, RowRange, Dropout, const T* x, T* out);
  // Fills d_x from out's gradient in `out`, and recomputes `out` in its place.
  void (*gated_gelu_backward)(int width, RowRange, Dropout, const T* x, T* out, T* d_x);
  void (*rotate)(const Rotation&, RowRange, Strided<T> x);
  // Returns one row's loss, and overwrites its logits with (softmax - one-hot) * factor.
  float (*cross_entropy)(int columns, T* logits, const float* bias, int label, float factor,
                         Scratch&);
  // Mixes each row, and rounds it to at most `levels` of its own step either side of 128.
  // With `short_sums`, the steps are large enough for weights that int8_avx2.h takes.
  void (*quantise)(int width, RowRange, const T* x, Activation, float levels, bool short_sums,
                   uint8_t* out, float* steps, Scratch&);
  // x = x * the row's step + bias. The bias may be null.
  void (*rescale)(int width, RowRange, T* x, const float* steps, const float* bias);
  // The portable path lacks this, and that of AVX-512 needs VNNI too.
  void (*int8_matmul)(const Int8Matmul<T>&, RowRange rows, RowRange columns, Scratch&);
};

struct Kernels {
  const char* name;
  KernelsOf<float> fp32;
  KernelsOf<Bf16> bf16;
  void (*adamw)(const AdamStep&, AdamTensors, int length);
};

// Each is null where the build or the CPU lacks its instructions.
const Kernels* avx512_bf16_kernels();
const Kernels* avx512_kernels();
const Kernels* avx2_kernels();
const Kernels* portable_kernels();
bool has_avx512_vnni();

}  // namespace spanbert
