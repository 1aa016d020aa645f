// Counter-based randomness: every draw is a hash of a key and a position, so there is no state.
#pragma once

#include <cstdint>

namespace spanbert {

constexpr uint32_t kMixFirst = 0x21f0aaadu;
constexpr uint32_t kMixSecond = 0x735a2d97u;

inline uint32_t mix32(uint32_t x) {
  x = (x ^ (x >> 16)) * kMixFirst;
  x = (x ^ (x >> 15)) * kMixSecond;
  return x ^ (x >> 15);
}

// The output function of SplitMix64.
inline uint64_t mix64(uint64_t x) {
  x += 0x9e3779b97f4a7c15ull;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
  return x ^ (x >> 31);
}

// A new key, unrelated to `key` and to the keys derived with any other label.
inline uint64_t derive_key(uint64_t key, uint64_t label) { return mix64(mix64(key) ^ label); }

// Maps a uniform 32-bit draw to [0, bound).
inline uint32_t below(uint32_t draw, uint32_t bound) {
  return static_cast<uint32_t>((static_cast<uint64_t>(draw) * bound) >> 32);
}

}  // namespace spanbert
