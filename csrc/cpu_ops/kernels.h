// The CPU's fused fp32 kernels. Each call does one share of the work, so that the caller can
// spread shares over threads. Shares do not depend on the thread count, and neither do results.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

namespace spanbert {

// The mask that spanbert_fast/ops/dropout.py defines. With null salts nothing is dropped.
struct Dropout {
  const int32_t* row_salts;
  const int32_t* column_salts;
  int32_t threshold;
  float keep_scale;
};

// One head of one row: `length` vectors, `stride` floats apart.
struct Strided {
  float* data;
  int64_t stride;
  float* operator[](int64_t token) const { return data + token * stride; }
};

struct AttentionHead {
  int queries, keys, size;
  Strided q, k, v, out;
  float* lse;  // The log of each softmax's denominator.
  Dropout dropout;
  Strided d_out, d_q, d_k, d_v;  // For the backward pass only.
};

// out = LayerNorm(residual + dropout(x + bias)), or without a residual, dropout(LayerNorm(x)).
struct Norm {
  int width;
  const float *gain, *shift;
  float *normal, *factors;  // What the backward pass needs: normalised rows and their scales.
  Dropout dropout;
};

struct RowRange {
  int64_t first, end;
};

struct Kernels {
  const char* name;
  void (*attention_forward)(const AttentionHead&, std::vector<float>& scratch);
  void (*attention_backward)(const AttentionHead&, std::vector<float>& scratch);
  void (*norm_forward)(const Norm&, RowRange, const float* x, const float* bias,
                       const float* residual, float eps, float* out);
  // Adds the gradients of the bias, the gain and the shift to the three rows of `sums`.
  void (*norm_backward)(const Norm&, RowRange, const float* d_out, float* d_x, float* d_residual,
                        float* sums);
  void (*gelu_forward)(int width, RowRange, const float* x, const float* bias, float* out);
  // Recomputes `out`, turns `gradient` from out's into x's, and adds the bias's to `sums`.
  void (*gelu_backward)(int width, RowRange, const float* x, const float* bias, float* out,
                        float* gradient, float* sums);
  // Returns one row's loss, and overwrites its logits with (softmax - one-hot) * factor.
  float (*cross_entropy)(int columns, float* logits, const float* bias, int label, float factor);
};

const Kernels& portable_kernels();
// Null where the build or the CPU has no AVX2 and FMA.
const Kernels* avx2_kernels();

}  // namespace spanbert
