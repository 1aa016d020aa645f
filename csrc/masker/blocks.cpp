#include "blocks.h"

#include <stdexcept>
#include <utility>

#include "hash.h"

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
      while (cut > first && !(word_starts[cut / 8] >> (cut % 8) & 1)) --cut;
      offsets.push_back(cut > first ? cut : first + capacity);
    }
    if (end > offsets.back()) offsets.push_back(end);
  }
  return offsets;
}

uint64_t permute(uint64_t key, uint64_t position, uint64_t size) {
  // A Feistel network permutes a power of four; repeating it until the value falls below `size`
  // (cycle walking) permutes [0, size). Narrow halves mix badly, so they have at least four bits.
  constexpr int kRounds = 8;
  int half_bits = 4;
  while (half_bits < 32 && size > 1ull << (2 * half_bits)) ++half_bits;
  const uint64_t half_mask = (1ull << half_bits) - 1;
  do {
    uint64_t left = position >> half_bits, right = position & half_mask;
    for (uint64_t round = 0; round < kRounds; ++round) {
      left ^= mix64(key ^ (round << 32 | right)) & half_mask;
      std::swap(left, right);
    }
    position = left << half_bits | right;
  } while (position >= size);
  return position;
}

}  // namespace spanbert
