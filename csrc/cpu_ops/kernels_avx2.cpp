#include "kernels.h"

#if defined(__x86_64__)

#include <immintrin.h>

// The standard library is included above, so only our own functions are compiled for AVX2.
#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif

namespace spanbert {
namespace {

constexpr int kLanes = 8;
#define INT8_SUMS "int8_avx2.h"
#include "kernel_table.h"

}  // namespace
}  // namespace spanbert

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

const spanbert::Kernels* spanbert::avx2_kernels() {
  static constexpr Kernels kernels{"avx2", kTable<float>, kTable<Bf16>, adamw};
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &kernels : nullptr;
}

#else

const spanbert::Kernels* spanbert::avx2_kernels() { return nullptr; }

#endif
