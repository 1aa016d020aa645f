// Masking rows that already have their special tokens and padding.
#pragma once

#include <cstdint>
#include <vector>

#include "masker.h"

namespace spanbert {

struct RowSpan {
  int64_t row, first, last;
};

struct PaddedBatch {
  const int64_t* ids;  // [rows, length]
  int64_t rows;
  int length;
  const uint64_t* samples;  // [rows]
  // [rows, length], or null to take word starts from the vocabulary.
  const uint8_t* word_starts;
  // Row, first position and last position of each phrase, in any order.
  std::vector<int64_t> phrases;
};

// Writes the corrupted ids, and returns the spans in reading order.
std::vector<RowSpan> mask_padded(const Masker& masker, const PaddedBatch& batch, uint64_t epoch,
                                 int64_t* corrupted);

}  // namespace spanbert
