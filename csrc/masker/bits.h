// One bit for each token of a sequence, lowest bit first.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace spanbert {

inline int words_for_bits(int bits) { return (bits + 63) / 64; }

// The bits of one word that lie among the first `count`.
inline uint64_t bits_in_word(int word, int count) {
  return ~0ull >> std::max(0, 64 * word + 64 - count);
}

// A window is the eight bytes from the one that holds bit `position`, so a bit array needs a spare
// word after its last. This many bits from any position on lie in its window.
constexpr int kWindowBits = 56;
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

inline uint64_t load_window(const uint64_t* bits, uint32_t position) {
  uint64_t window;
  std::memcpy(&window, reinterpret_cast<const char*>(bits) + position / 8, 8);
  return window;
}

inline void store_window(uint64_t* bits, uint32_t position, uint64_t window) {
  std::memcpy(reinterpret_cast<char*>(bits) + position / 8, &window, 8);
}

// The first set bit in [from, limit), or `limit`.
inline int find_bit(const uint64_t* bits, int from, int limit) {
  for (;; from += kWindowBits) {
    const int clear = __builtin_ctzll(load_window(bits, from) >> (from & 7) | 1ull << kWindowBits);
    if (limit - from <= kWindowBits || clear < kWindowBits) return std::min(from + clear, limit);
  }
}

inline void set_bits(uint64_t* bits, int first, int end) {
  for (; first < end; first += kWindowBits) {
    const uint64_t ones = (1ull << std::min(end - first, kWindowBits)) - 1;
    store_window(bits, first, load_window(bits, first) | ones << (first & 7));
  }
}

// Copies `count` bits, from bit `first` of a byte array on, and clears the rest of the last word.
inline void copy_bits(const uint8_t* bytes, int64_t first, int count, uint64_t* out) {
  for (int done = 0; done < count; done += 64) {
    const int wanted = std::min(64, count - done);
    const uint8_t* source = bytes + (first + done) / 8;
    const int skip = static_cast<int>((first + done) % 8);
    uint64_t word = *source >> skip;
    for (int have = 8 - skip; have < wanted; have += 8) word |= uint64_t{*++source} << have;
    out[done / 64] = word & (~0ull >> (64 - wanted));
  }
}

}  // namespace spanbert
