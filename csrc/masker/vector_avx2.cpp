#include "vector_path.h"

#if defined(__x86_64__)

#include <immintrin.h>

#include <array>

#include "bits.h"
#include "hash.h"

// Only these functions are compiled for AVX2, so the module still loads on a CPU without it.
#define AVX2 __attribute__((target("avx2,popcnt")))

namespace spanbert {
namespace {

AVX2 inline __m256i load(const void* source) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(source));
}

AVX2 inline void store(void* target, __m256i values) {
  _mm256_storeu_si256(static_cast<__m256i*>(target), values);
}

AVX2 inline __m256i broadcast(uint32_t value) { return _mm256_set1_epi32(static_cast<int>(value)); }

// Each overload copies eight ids, and returns them as 32-bit lanes less the range's first id.
AVX2 inline __m256i copy_eight(const uint16_t* ids, int32_t* copy, __m256i first) {
  const __m256i lanes =
      _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(ids)));
  store(copy, lanes);
  return _mm256_sub_epi32(lanes, first);
}

AVX2 inline __m256i copy_eight(const uint32_t* ids, int32_t* copy, __m256i first) {
  const __m256i lanes = load(ids);
  store(copy, lanes);
  return _mm256_sub_epi32(lanes, first);
}

// An id that does not fit 32 bits gets a lane of all ones, which is outside every range.
AVX2 inline __m256i copy_eight(const int64_t* ids, int64_t* copy, __m256i first) {
  const __m256i front = load(ids), back = load(ids + 4);
  store(copy, front);
  store(copy + 4, back);
  const __m256 a = _mm256_castsi256_ps(front), b = _mm256_castsi256_ps(back);
  const __m256i low = _mm256_castps_si256(_mm256_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0)));
  const __m256i high = _mm256_castps_si256(_mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1)));
  const __m256i fits = _mm256_cmpeq_epi32(high, _mm256_setzero_si256());
  const __m256i lanes =
      _mm256_or_si256(_mm256_sub_epi32(low, first), _mm256_xor_si256(fits, broadcast(~0u)));
  return _mm256_permute4x64_epi64(lanes, _MM_SHUFFLE(3, 1, 2, 0));
}

template <typename In, typename Out>
AVX2 void copy(const In* ids, int count, IdRange range, Out* copy, uint64_t* outside) {
  const __m256i first = broadcast(range.first), size = broadcast(range.count);
  auto* const bytes = reinterpret_cast<uint8_t*>(outside);
  if (count % 64 != 0) outside[count / 64] = 0;
  int done = 0;
#pragma GCC unroll 4
  for (; done + 8 <= count; done += 8) {
    const __m256i lanes = copy_eight(ids + done, copy + done, first);
    const __m256i past = _mm256_cmpeq_epi32(_mm256_max_epu32(lanes, size), lanes);
    bytes[done >> 3] = static_cast<uint8_t>(_mm256_movemask_ps(_mm256_castsi256_ps(past)));
  }
  for (; done < count; ++done) {
    const In id = ids[done];
    copy[done] = static_cast<Out>(id);
    bytes[done / 8] |= (static_cast<uint64_t>(id) - range.first >= range.count) << (done % 8);
  }
}

// For each byte value, the positions of its set bits, one to a byte.
constexpr std::array<uint64_t, 256> kSetBitsOfByte = [] {
  std::array<uint64_t, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 7; bit >= 0; --bit) {
      if (byte >> bit & 1) table[byte] = table[byte] << 8 | bit;
    }
  }
  return table;
}();

AVX2 int list_bits(const uint64_t* bits, int count, int32_t* positions) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(bits);
  __m256i base = _mm256_setzero_si256();
  int found = 0;
#pragma GCC unroll 8
  for (int i = 0; i < (count + 7) / 8; ++i) {
    const uint8_t byte = bytes[i];
    const __m128i offsets = _mm_cvtsi64_si128(static_cast<int64_t>(kSetBitsOfByte[byte]));
    store(positions + found, _mm256_add_epi32(base, _mm256_cvtepu8_epi32(offsets)));
    found += __builtin_popcount(byte);
    base = _mm256_add_epi32(base, _mm256_set1_epi32(8));
  }
  return found;
}

AVX2 inline __m256i mix_lanes(__m256i x) {
  x = _mm256_mullo_epi32(_mm256_xor_si256(x, _mm256_srli_epi32(x, 16)), broadcast(kMixFirst));
  x = _mm256_mullo_epi32(_mm256_xor_si256(x, _mm256_srli_epi32(x, 15)), broadcast(kMixSecond));
  return _mm256_xor_si256(x, _mm256_srli_epi32(x, 15));
}

AVX2 void draw(uint64_t key, uint32_t counter, uint32_t* draws) {
  const auto low = static_cast<uint32_t>(key), high = static_cast<uint32_t>(key >> 32);
  const __m256i lane = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  for (int i = 0; i < kDrawBlock; i += 8) {
    const __m256i position = _mm256_add_epi32(broadcast(low + counter + i), lane);
    store(draws + i, mix_lanes(_mm256_xor_si256(mix_lanes(position), broadcast(high))));
  }
}

AVX2 void rank(const uint32_t* thresholds, int count, uint32_t* draws) {
  for (int i = 0; i < kDrawBlock; i += 8) {
    const __m256i values = load(draws + i);
    __m256i reached = _mm256_setzero_si256();
    for (int j = 0; j < count; ++j) {
      const __m256i larger = _mm256_max_epu32(values, broadcast(thresholds[j]));
      reached = _mm256_sub_epi32(reached, _mm256_cmpeq_epi32(larger, values));
    }
    store(draws + i, reached);
  }
}

}  // namespace

const VectorPath* avx2_path() {
  static const VectorPath path{"avx2", copy, copy, copy, list_bits, draw, rank};
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("popcnt") ? &path : nullptr;
}

}  // namespace spanbert

#else

const spanbert::VectorPath* spanbert::avx2_path() { return nullptr; }

#endif
