// One bit for each token of a row, lowest bit first.
#pragma once

#include <algorithm>
#include <cstdint>

namespace spanbert {

inline int words_for_bits(int bits) { return (bits + 63) / 64; }

// The first position in [from, limit) whose bit equals kValue, or `limit`.
template <bool kValue>
int find_bit(const uint64_t* bits, int from, int limit) {
  while (from < limit) {
    const uint64_t rest = (kValue ? bits[from / 64] : ~bits[from / 64]) >> (from % 64);
    if (rest != 0) return std::min(from + __builtin_ctzll(rest), limit);
    from = (from / 64 + 1) * 64;
  }
  return limit;
}

inline void set_bits(uint64_t* bits, int first, int end) {
  while (first < end) {
    const int count = std::min(end - first, 64 - first % 64);
    bits[first / 64] |= (~0ull >> (64 - count)) << (first % 64);
    first += count;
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
