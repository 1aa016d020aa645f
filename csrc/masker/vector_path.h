// The masker's per-token and per-draw loops, once portable and once in AVX2, with equal results.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

namespace spanbert {

// `list_bits` may write this many entries past its result.
constexpr int kListSlack = 8;
// Random numbers are made this many at a time.
constexpr int kDrawBlock = 32;

// Bits of a token's class.
constexpr uint8_t kStartsWord = 1;
constexpr uint8_t kSpecial = 2;
constexpr uint8_t kEndsWord = 4;
constexpr uint8_t kInsideCharacter = 8;  // Its first byte is not a character's first.
constexpr uint8_t kOnlySpace = 16;       // The token after it goes on with its word.

// The class of each id.
struct ClassTable {
  const uint8_t* classes;
  uint32_t size;
};

// One bit for each token.
struct ClassBits {
  uint64_t *starts, *specials;
};

// Copies `count` ids and looks up their classes. Returns false if an id is outside the table.
template <typename In, typename Out>
using Scan = bool (*)(const In* ids, int count, ClassTable table, Out* copy, ClassBits bits);

struct VectorPath {
  const char* name;
  Scan<int64_t, int64_t> scan_padded;
  Scan<uint16_t, int32_t> scan_narrow;
  Scan<uint32_t, int32_t> scan_wide;
  // Writes the positions of the set bits among the first `count`, and returns how many there are.
  int (*list_bits)(const uint64_t* bits, int count, int32_t* positions);
  // Writes the numbers at positions [counter, counter + kDrawBlock) of the stream `key`.
  void (*draw)(uint64_t key, uint32_t counter, uint32_t* draws);
  // Replaces each of kDrawBlock draws by the number of thresholds that it reaches.
  void (*rank)(const uint32_t* thresholds, int count, uint32_t* draws);
};

// Scans the ids from position `first`, a multiple of 64, one at a time.
template <typename In, typename Out>
bool scan_from(int first, const In* ids, int count, ClassTable table, Out* copy, ClassBits bits) {
  for (int base = first; base < count; base += 64) {
    uint64_t starts = 0, specials = 0;
    for (int i = std::min(base + 64, count) - 1; i >= base; --i) {
      const In id = ids[i];
      if (static_cast<uint64_t>(id) >= table.size) return false;
      const uint8_t token_class = table.classes[id];
      copy[i] = static_cast<Out>(id);
      starts = 2 * starts + ((token_class & kStartsWord) != 0);
      specials = 2 * specials + ((token_class & kSpecial) != 0);
    }
    bits.starts[base / 64] = starts;
    bits.specials[base / 64] = specials;
  }
  return true;
}

const VectorPath& portable_path();
// Null where the build or the CPU has no AVX2.
const VectorPath* avx2_path();
// `name` is "auto", "avx2" or "portable".
const VectorPath& choose_path(const std::string& name);

}  // namespace spanbert
