// The masker's per-token and per-draw loops, once portable and once in AVX2, with equal results.
#pragma once

#include <cstdint>
#include <string>

namespace spanbert {

// `list_bits` may write this many entries past its result.
constexpr int kListSlack = 8;
// Random numbers are made this many at a time.
constexpr int kDrawBlock = 32;

// The ids first, ..., first + count - 1.
struct IdRange {
  uint32_t first, count;
};

// Copies `count` ids, and marks those that lie outside the range.
template <typename In, typename Out>
using Copy = void (*)(const In* ids, int count, IdRange range, Out* copy, uint64_t* outside);

struct VectorPath {
  const char* name;
  Copy<int64_t, int64_t> copy_padded;
  Copy<uint16_t, int32_t> copy_narrow;
  Copy<uint32_t, int32_t> copy_wide;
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
