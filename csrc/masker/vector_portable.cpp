#include <stdexcept>

#include "bits.h"
#include "hash.h"
#include "vector_path.h"

namespace spanbert {
namespace {

template <typename In, typename Out>
bool scan(const In* ids, int count, ClassTable table, Out* copy, ClassBits bits) {
  return scan_from(0, ids, count, table, copy, bits);
}

int list_bits(const uint64_t* bits, int count, int32_t* positions) {
  int found = 0;
  for (int word = 0; word < words_for_bits(count); ++word) {
    for (uint64_t rest = bits[word]; rest != 0; rest &= rest - 1) {
      positions[found++] = 64 * word + __builtin_ctzll(rest);
    }
  }
  return found;
}

void draw(uint64_t key, uint32_t counter, uint32_t* draws) {
  const auto low = static_cast<uint32_t>(key), high = static_cast<uint32_t>(key >> 32);
  for (int i = 0; i < kDrawBlock; ++i) draws[i] = mix32(mix32(low + counter + i) ^ high);
}

void rank(const uint32_t* thresholds, int count, uint32_t* draws) {
  for (int i = 0; i < kDrawBlock; ++i) {
    uint32_t reached = 0;
    for (int j = 0; j < count; ++j) reached += draws[i] >= thresholds[j];
    draws[i] = reached;
  }
}

}  // namespace

const VectorPath& portable_path() {
  static const VectorPath path{"portable", scan, scan, scan, list_bits, draw, rank};
  return path;
}

const VectorPath& choose_path(const std::string& name) {
  if (name == "portable") return portable_path();
  if (name == "auto") return avx2_path() ? *avx2_path() : portable_path();
  if (name == "avx2" && avx2_path()) return *avx2_path();
  throw std::invalid_argument("this machine has no vector path named '" + name + "'");
}

}  // namespace spanbert
