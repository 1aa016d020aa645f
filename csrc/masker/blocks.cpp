#include "blocks.h"

#include <cstring>
#include <stdexcept>

namespace spanbert {
namespace {

// The last set bit in (first, last], or else a position that is not after `first`.
int64_t last_start(const uint8_t* bits, int64_t first, int64_t last) {
  while (last > first && !(bits[last >> 3] >> (last & 7) & 1)) {
    --last;
    for (uint64_t word; (last & 63) == 63 && last > first; last -= 64) {
      std::memcpy(&word, bits + (last >> 3) - 7, sizeof word);
      if (word != 0) break;
    }
    if (last > first && bits[last >> 3] == 0) last &= ~int64_t{7};
  }
  return last;
}

}  // namespace

std::vector<int64_t> cut_blocks(const uint8_t* word_starts, int64_t tokens,
                                const int64_t* document_offsets, int64_t documents, int capacity) {
  if (capacity < 1) throw std::invalid_argument("a block must hold at least one token");
  std::vector<int64_t> offsets{0};
  for (int64_t document = 0; document < documents; ++document) {
    const int64_t end = document_offsets[document + 1];
    if (end < offsets.back() || end > tokens) {
      throw std::invalid_argument("the document offsets do not fit the tokens");
    }
    while (end - offsets.back() > capacity) {
      const int64_t first = offsets.back();
      const int64_t cut = last_start(word_starts, first, first + capacity);
      offsets.push_back(cut > first ? cut : first + capacity);
    }
    if (end > offsets.back()) offsets.push_back(end);
  }
  return offsets;
}

}  // namespace spanbert
