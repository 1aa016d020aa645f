// From token stores to a masked, packed batch: all that a training step needs.
#pragma once

#include <cstdint>
#include <vector>

#include "masker.h"
#include "sample_order.h"

namespace spanbert {

// The label of a filler target.
constexpr int32_t kNoLabel = -1;

// A view of one token store and its block index. Exactly one of the two token pointers is set.
struct StoreView {
  const uint16_t* narrow_tokens;
  const uint32_t* wide_tokens;
  int64_t tokens;
  const uint8_t* word_starts;
  const int64_t* block_offsets;
  int64_t blocks;
  const int64_t* phrase_offsets;  // [phrases, 2]: first token and end, in order of the first.
  int64_t phrases;
};

// Filler brings each count up to a multiple of these. Filler belongs to no row and has no label.
struct Multiples {
  int tokens, reads, targets, spans;
};

// "Reads" are the tokens whose last-layer state the heads need: targets and span boundaries.
// The fields are described in spanbert_fast/model/batch.py.
struct PackedBatch {
  std::vector<int32_t> token_ids, positions, row_offsets;
  std::vector<int32_t> reads, read_offsets;
  std::vector<int32_t> labels, target_reads, target_spans, target_positions;
  std::vector<int32_t> left_reads, right_reads, span_offsets;
};

class BatchBuilder {
 public:
  BatchBuilder(Masker masker, std::vector<StoreView> stores, std::vector<Source> sources,
               int32_t cls_id, int32_t sep_id, int row_length);

  // Builds samples [first_sample, first_sample + rows) of the endless sequence of epochs.
  PackedBatch build(uint64_t first_sample, int rows, Multiples multiples) const;

 private:
  void append_row(uint64_t sample, Row& row, PackedBatch& batch) const;

  Masker masker_;
  std::vector<StoreView> stores_;
  SampleOrder order_;
  int32_t cls_id_, sep_id_;
  int capacity_;
};

}  // namespace spanbert
