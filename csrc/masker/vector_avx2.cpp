#include "vector_path.h"

#if defined(__x86_64__)

#include <immintrin.h>

#include <algorithm>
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

// Each overload copies eight ids and returns them as 32-bit lanes. Any bits of an id that do not
// fit its lane are gathered in `excess`.
AVX2 inline __m256i copy_eight(const uint16_t* ids, int32_t* copy, __m256i&) {
  const __m256i lanes =
      _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(ids)));
  store(copy, lanes);
  return lanes;
}

AVX2 inline __m256i copy_eight(const uint32_t* ids, int32_t* copy, __m256i&) {
  const __m256i lanes = load(ids);
  store(copy, lanes);
  return lanes;
}

AVX2 inline __m256i copy_eight(const int64_t* ids, int64_t* copy, __m256i& excess) {
  const __m256i first = load(ids), second = load(ids + 4);
  store(copy, first);
  store(copy + 4, second);
  excess = _mm256_or_si256(excess, _mm256_srli_epi64(_mm256_or_si256(first, second), 32));
  const __m256 low_halves = _mm256_shuffle_ps(_mm256_castsi256_ps(first),
                                              _mm256_castsi256_ps(second), _MM_SHUFFLE(2, 0, 2, 0));
  return _mm256_permute4x64_epi64(_mm256_castps_si256(low_halves), _MM_SHUFFLE(3, 1, 2, 0));
}

// One bit for each lane: whether the lane has the one-bit flag kFlag.
template <uint8_t kFlag>
AVX2 inline uint64_t lanes_with(__m256i classes) {
  const __m256i in_sign = _mm256_slli_epi32(classes, 31 - __builtin_ctz(kFlag));
  return static_cast<uint64_t>(_mm256_movemask_ps(_mm256_castsi256_ps(in_sign)));
}

template <typename In, typename Out>
AVX2 bool scan(const In* ids, int count, ClassTable table, Out* copy, uint64_t* starts,
               uint64_t* specials) {
  const __m256i last_id = _mm256_set1_epi32(static_cast<int>(table.size - 1));
  __m256i excess = _mm256_setzero_si256();
  for (int base = 0; base < count; base += 64) {
    const int filled = std::min(64, count - base);
    uint64_t start_bits = 0, special_bits = 0;
    for (int bit = 0; bit < filled; bit += 8) {
      __m256i lanes;
      if (bit + 8 <= filled) {
        lanes = copy_eight(ids + base + bit, copy + base + bit, excess);
      } else {
        In tail[8] = {};
        Out tail_copy[8];
        std::copy_n(ids + base + bit, filled - bit, tail);
        lanes = copy_eight(tail, tail_copy, excess);
        std::copy_n(tail_copy, filled - bit, copy + base + bit);
      }
      // Clamping keeps the gather inside the table whatever the ids are.
      const __m256i clamped = _mm256_min_epu32(lanes, last_id);
      excess = _mm256_or_si256(excess, _mm256_xor_si256(lanes, clamped));
      const __m256i classes =
          _mm256_i32gather_epi32(reinterpret_cast<const int*>(table.classes), clamped, 1);
      start_bits |= lanes_with<kStartsWord>(classes) << bit;
      special_bits |= lanes_with<kSpecial>(classes) << bit;
    }
    starts[base / 64] = start_bits & (~0ull >> (64 - filled));
    specials[base / 64] = special_bits & (~0ull >> (64 - filled));
  }
  return _mm256_testz_si256(excess, excess);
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
  for (int i = 0; i < (count + 7) / 8; ++i) {
    const uint8_t byte = bytes[i];
    const __m128i offsets = _mm_cvtsi64_si128(static_cast<int64_t>(kSetBitsOfByte[byte]));
    store(positions + found, _mm256_add_epi32(base, _mm256_cvtepu8_epi32(offsets)));
    found += __builtin_popcount(byte);
    base = _mm256_add_epi32(base, _mm256_set1_epi32(8));
  }
  return found;
}

AVX2 inline __m256i broadcast(uint32_t value) { return _mm256_set1_epi32(static_cast<int>(value)); }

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
  static const VectorPath path{"avx2", scan, scan, scan, list_bits, draw, rank};
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("popcnt") ? &path : nullptr;
}

}  // namespace spanbert

#else

const spanbert::VectorPath* spanbert::avx2_path() { return nullptr; }

#endif
