// The masker's per-token and per-draw loops, once portable and once in AVX2, with equal results.
#pragma once

#include <cstdint>
#include <string>

namespace spanbert {

// Bits of a piece's entry in the class table.
constexpr uint8_t kStartsWord = 1;
constexpr uint8_t kSpecial = 2;

// The table has this many spare bytes, because the AVX2 gather reads four bytes for each piece.
constexpr int kClassTableSlack = 3;
// `list_bits` may write this many entries past its result.
constexpr int kListSlack = 8;
// Random numbers are made this many at a time.
constexpr int kDrawBlock = 32;

struct ClassTable {
  const uint8_t* classes;
  uint32_t size;
};

// Copies `count` ids and marks the word starts and special tokens among them.
// Returns false if an id is outside the table.
template <typename In, typename Out>
using Scan = bool (*)(const In* ids, int count, ClassTable table, Out* copy, uint64_t* starts,
                      uint64_t* specials);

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

const VectorPath& portable_path();
// Null where the build or the CPU has no AVX2.
const VectorPath* avx2_path();
// `name` is "auto", "avx2" or "portable".
const VectorPath& choose_path(const std::string& name);

}  // namespace spanbert
