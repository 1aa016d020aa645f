// Masking sequences that already have their special tokens and padding.
#pragma once

#include <cstdint>
#include <vector>

#include "masker.h"

namespace spanbert {

struct SequenceSpan {
  int64_t sequence, first, last;
};

struct PaddedBatch {
  const int64_t* ids;  // [batch_size, length]
  int64_t batch_size;
  int length;
  const uint64_t* samples;  // [batch_size]
  // [batch_size, length], or null to take word starts from the vocabulary.
  const uint8_t* word_starts;
  // Sequence, first position and last position of each phrase, in any order.
  std::vector<int64_t> phrases;
};

// Writes the corrupted ids, and returns the spans in reading order.
std::vector<SequenceSpan> mask_padded(const Masker& masker, const PaddedBatch& batch,
                                      uint64_t epoch, int64_t* corrupted);

}  // namespace spanbert
