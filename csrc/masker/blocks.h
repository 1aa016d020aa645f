// Cutting documents into blocks.
#pragma once

#include <cstdint>
#include <vector>

namespace spanbert {

// Returns the offsets of consecutive blocks of at most `capacity` tokens, with the end of the last.
// A block stays in its document and ends at a word's end, unless the word is longer than a block.
// `document_offsets` has `documents` + 1 entries; `word_starts` has a bit for each of `tokens`.
std::vector<int64_t> cut_blocks(const uint8_t* word_starts, int64_t tokens,
                                const int64_t* document_offsets, int64_t documents, int capacity);

}  // namespace spanbert
