#include "blocks.h"

#include <stdexcept>

namespace spanbert {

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
      int64_t cut = first + capacity;
      while (cut > first && !(word_starts[cut / 8] >> (cut % 8) & 1)) {
        cut -= word_starts[cut / 8] == 0 ? cut % 8 + 1 : 1;
      }
      offsets.push_back(cut > first ? cut : first + capacity);
    }
    if (end > offsets.back()) offsets.push_back(end);
  }
  return offsets;
}

}  // namespace spanbert
