#include "vector_path.h"

#if defined(__x86_64__)

#include <immintrin.h>

#include <array>
#include <cstring>
#include <utility>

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

AVX2 inline __m256i load_lanes(const uint16_t* ids) {
  return _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(ids)));
}

AVX2 inline __m256i load_lanes(const void* ids) { return load(ids); }

// Inserting bytes straight from the table takes fewer operations than a gather.
template <typename Id, int... kLanes>
AVX2 inline __m128i look_up(const uint8_t* classes, const Id* ids,
                            std::integer_sequence<int, kLanes...>) {
  __m128i lanes = _mm_setzero_si128();
  ((lanes = _mm_insert_epi8(lanes, classes[ids[kLanes]], kLanes)), ...);
  return lanes;
}

template <uint8_t kFlag>
AVX2 inline void store_flags(__m256i classes, uint64_t* bits, int position) {
  const int flags = _mm256_movemask_epi8(_mm256_slli_epi32(classes, 7 - __builtin_ctz(kFlag)));
  std::memcpy(reinterpret_cast<char*>(bits) + (position >> 3), &flags, 4);
}

template <typename In, typename Out>
AVX2 bool scan(const In* ids, int count, ClassTable table, Out* copy, ClassBits bits) {
  const int whole = count / 64 * 64;
  // Compared as 32-bit halves, whose upper one must be zero.
  const __m256i last_id =
      sizeof(Out) == 8 ? _mm256_set1_epi64x(table.size - 1) : broadcast(table.size - 1);
  __m256i highest = last_id;
  for (int base = 0; base < whole; base += 32) {
    for (int i = 0; i < 32; i += 32 / sizeof(Out)) {
      const __m256i lanes = load_lanes(ids + base + i);
      store(copy + base + i, lanes);
      highest = _mm256_max_epu32(highest, lanes);
    }
    if (_mm256_movemask_epi8(_mm256_cmpeq_epi32(highest, last_id)) != -1) return false;
    // From the copy, which is what was checked, even if another thread writes to the ids.
    constexpr auto kSixteen = std::make_integer_sequence<int, 16>();
    const __m256i classes = _mm256_set_m128i(look_up(table.classes, copy + base + 16, kSixteen),
                                             look_up(table.classes, copy + base, kSixteen));
    store_flags<kStartsWord>(classes, bits.starts, base);
    store_flags<kSpecial>(classes, bits.specials, base);
  }
  return scan_from(whole, ids, count, table, copy, bits);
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
  const int byte_count = (count + 7) / 8;
#pragma GCC unroll 8
  for (int i = 0; i < byte_count; ++i) {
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
  constexpr int kVectors = kDrawBlock / 8;
  const __m256i sign = broadcast(1u << 31);  // AVX2 compares signed numbers only.
  __m256i values[kVectors], reached[kVectors];
  for (int i = 0; i < kVectors; ++i) {
    values[i] = _mm256_xor_si256(load(draws + 8 * i), sign);
    reached[i] = broadcast(count);
  }
  for (int j = 0; j < count; ++j) {
    const __m256i threshold = _mm256_xor_si256(broadcast(thresholds[j]), sign);
    for (int i = 0; i < kVectors; ++i) {
      reached[i] = _mm256_add_epi32(reached[i], _mm256_cmpgt_epi32(threshold, values[i]));
    }
  }
  for (int i = 0; i < kVectors; ++i) store(draws + 8 * i, reached[i]);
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
