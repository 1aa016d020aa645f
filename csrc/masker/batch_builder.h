// From token stores to a masked, packed batch: all that a training step needs.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "masker.h"
#include "questions.h"
#include "sample_order.h"
#include "store_view.h"

namespace spanbert {

// The label of a padding target.
constexpr int32_t kNoLabel = -1;

// For span selection. A sequence is `before`, a question, `between`, its passage and `after`.
struct QuestionLayout {
  QuestionMaker maker;
  std::vector<int32_t> before, between, after;
  // Where the tokens of type 1 begin, counted from the question's end, if there are any.
  std::optional<int> second_type_from;
  double share;  // Of the sequences. Any others are a masked block alone, with no answer.

  // Multiples of the golden ratio fall evenly, so that every batch is near its share. They have no
  // period, which could lock with the turns that weighted stores take.
  bool is_asked(uint64_t sample) const {
    return std::ldexp((sample * 0x9e3779b97f4a7c15ull) >> 11, -53) < share;
  }
};

struct SequenceLayout {
  int32_t cls_id, sep_id;
  int length;
  bool has_pair;            // Two segments; [CLS] is then each sequence's first query.
  bool selects_boundaries;  // Without SBO, nothing needs their states.
  bool is_masked;
  std::optional<QuestionLayout> questions;  // With these, every token is a query.
};

// Padding brings each count up to a multiple of these. It is in no sequence and has no label.
struct Multiples {
  int tokens, queries, targets, spans;
};

// "Queries" are the tokens whose last-layer state the heads need: targets and span boundaries.
// The fields are described in spanbert_fast/model/batch.py.
struct PackedBatch {
  std::vector<int32_t> token_ids, positions, sequence_offsets;
  std::vector<int32_t> queries, query_offsets;
  std::vector<int32_t> labels, target_queries, target_spans, target_positions;
  std::vector<int32_t> left_queries, right_queries, span_offsets;
  std::vector<int32_t> token_types;  // Of pairs and questions only.
  std::vector<int32_t> next_labels;  // Of pairs only.
  std::vector<int32_t> answers;      // [sequences, 2], of questions only: first and last position.
  std::vector<int64_t> stretches;    // [segments, 3]: the store, first token and end of each.
};

class BatchBuilder {
 public:
  BatchBuilder(Masker masker, std::vector<StoreView> stores, std::vector<Source> sources,
               SequenceLayout layout);

  // Builds samples [first_sample, first_sample + batch_size) of the endless run of epochs.
  PackedBatch build(uint64_t first_sample, int batch_size, Multiples multiples) const;

 private:
  void append_sequence(uint64_t sample, Sequence& sequence, PackedBatch& batch) const;
  void append_question(Stretch block, uint64_t epoch, uint64_t sample, Sequence& sequence,
                       PackedBatch& batch) const;
  void append_text(Stretch text, Span spared, uint64_t epoch, uint64_t sample, Sequence& sequence,
                   PackedBatch& batch) const;

  Masker masker_;
  std::vector<StoreView> stores_;
  SampleOrder order_;
  SequenceLayout layout_;
  int capacity_;
};

}  // namespace spanbert
