// A token store's arrays, as the batch builder reads them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>

namespace spanbert {

// The tokens [first, end) of one store.
struct Stretch {
  int64_t store, first, end;

  int length() const { return static_cast<int>(end - first); }
};

// With its block index. Exactly one of the two token pointers is set.
struct StoreView {
  const uint16_t* narrow_tokens;
  const uint32_t* wide_tokens;
  int64_t tokens;
  const uint8_t* word_starts;
  const int64_t* block_offsets;
  int64_t blocks;
  const int64_t* phrase_offsets;  // [phrases, 2]: first token and end, in order of the first.
  int64_t phrases;
  const int64_t* document_offsets;
  int64_t documents;

  bool starts_word(int64_t token) const { return word_starts[token / 8] >> (token % 8) & 1; }

  // `number` is this store's own.
  Stretch block(int64_t number, int64_t block, int capacity) const {
    const int64_t first = block_offsets[block], end = block_offsets[block + 1];
    if (first < 0 || end <= first || end > tokens || end - first > capacity) {
      throw std::invalid_argument("the block index does not fit the store");
    }
    return {number, first, end};
  }

  Stretch document_around(Stretch block) const {
    const int64_t* end =
        std::upper_bound(document_offsets + 1, document_offsets + documents, block.first);
    if (end == document_offsets + documents || end[-1] < 0 || end[-1] > block.first ||
        *end < block.end || *end > tokens) {
      throw std::invalid_argument("the document offsets do not fit the blocks");
    }
    return {block.store, end[-1], *end};
  }
};

}  // namespace spanbert
