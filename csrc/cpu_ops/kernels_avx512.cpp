// With SPANBERT_EMULATE_AVX512, the compiler builds these 16 lanes from whatever vectors it has, so
// that they can be tested on any x86-64 CPU.
#include "kernels.h"

#if defined(__x86_64__)

#include <immintrin.h>

// Older compilers do not know AVX-512 BF16. None uses it unless it is told to.
#if defined(SPANBERT_EMULATE_AVX512) || __GNUC__ >= 11 || __clang_major__ >= 14
#define BUILDS_BF16_PAIRS
#define FEATURES "avx512f,avx512bw,avx512dq,avx512vl,fma,avx512bf16"
#else
#define FEATURES "avx512f,avx512bw,avx512dq,avx512vl,fma"
#endif
#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#define EXPANDED_PRAGMA(...) PRAGMA(__VA_ARGS__)

// The standard library is included above, so only our own functions are compiled for AVX-512.
#if defined(SPANBERT_EMULATE_AVX512)
#define CPU_HAS(feature) true
#elif defined(__clang__)
#define CPU_HAS __builtin_cpu_supports
EXPANDED_PRAGMA(clang attribute push(__attribute__((target(FEATURES))), apply_to = function))
#else
#define CPU_HAS __builtin_cpu_supports
#pragma GCC push_options
EXPANDED_PRAGMA(GCC target(FEATURES))
#endif

namespace spanbert {
namespace {

constexpr int kLanes = 16;
#define INT8_SUMS "int8_vnni.h"
#include "kernel_table.h"
#if defined(BUILDS_BF16_PAIRS)
#include "bf16_pairs.h"
#endif

}  // namespace
}  // namespace spanbert

#if defined(SPANBERT_EMULATE_AVX512)
#elif defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

const spanbert::Kernels* spanbert::avx512_kernels() {
  static constexpr Kernels kernels{"avx512", kTable<float>, kTable<Bf16>, adamw};
  const bool runs = CPU_HAS("avx512f") && CPU_HAS("avx512bw") && CPU_HAS("avx512dq") &&
                    CPU_HAS("avx512vl") && CPU_HAS("fma");
  return runs ? &kernels : nullptr;
}

bool spanbert::has_avx512_vnni() { return CPU_HAS("avx512vnni"); }

#else

const spanbert::Kernels* spanbert::avx512_kernels() { return nullptr; }
bool spanbert::has_avx512_vnni() { return false; }

#endif

const spanbert::Kernels* spanbert::avx512_bf16_kernels() {
#if defined(BUILDS_BF16_PAIRS)
  static constexpr Kernels kernels{"avx512_bf16", kTable<float>, kTable<Bf16, Bf16Pairs>, adamw};
  // Only AMD's CPUs, which alone have SSE4a, are known to multiply a pair as fast as one float.
  if (avx512_kernels() && CPU_HAS("avx512bf16") && CPU_HAS("sse4a")) return &kernels;
#endif
  return nullptr;
}
