#include "batch_builder.h"

#include <algorithm>
#include <initializer_list>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "bits.h"
#include "hash.h"
#include "segment_pairs.h"

namespace spanbert {
namespace {

// No epoch has a number near these.
constexpr uint64_t kPairLabel = UINT64_MAX, kQuestionLabel = UINT64_MAX - 1,
                   kSecondSegment = 1ull << 62;

int32_t size_of(const std::vector<int32_t>& values) { return static_cast<int32_t>(values.size()); }

void pad(std::vector<int32_t>& values, int multiple, int32_t padding = 0) {
  values.resize((values.size() + multiple - 1) / multiple * multiple, padding);
}

// `source` is the text before masking, and `base` the packed position of its first token.
template <typename Id>
void append_targets(const Sequence& sequence, const Id* source, int32_t base,
                    bool selects_boundaries, PackedBatch& batch) {
  for (int unit = 0; unit < sequence.unit_count; ++unit) {
    const Span span = sequence.units[unit];
    const int32_t left = base + span.first - 1;
    // One token can be the right boundary of a span and the left boundary of the next.
    if (selects_boundaries && (batch.queries.empty() || batch.queries.back() != left)) {
      batch.queries.push_back(left);
    }
    batch.left_queries.push_back(selects_boundaries ? size_of(batch.queries) - 1 : 0);
    for (int32_t i = span.first; i < span.end; ++i) {
      batch.labels.push_back(static_cast<int32_t>(source[i]));
      batch.target_queries.push_back(size_of(batch.queries));
      batch.target_spans.push_back(size_of(batch.right_queries));
      batch.target_positions.push_back(i - span.first);
      batch.queries.push_back(base + i);
    }
    batch.right_queries.push_back(selects_boundaries ? size_of(batch.queries) : 0);
    if (selects_boundaries) batch.queries.push_back(base + span.end);
    batch.span_offsets.push_back(size_of(batch.labels));
  }
}

// The phrases that lie wholly in the tokens [first, end), with positions from `first`.
void take_phrases(const StoreView& store, int64_t first, int64_t end, Sequence& sequence) {
  using Phrase = int64_t[2];
  const auto* const all = reinterpret_cast<const Phrase*>(store.phrase_offsets);
  const auto* phrase = std::partition_point(all, all + store.phrases,
                                            [first](const Phrase& p) { return p[0] < first; });
  sequence.phrases.clear();
  for (; phrase != all + store.phrases && (*phrase)[0] < end; ++phrase) {
    const auto [from, to] = *phrase;
    if (from < first || to <= from) throw std::invalid_argument("the phrases are out of order");
    if (to <= end)
      sequence.phrases.push_back(
          {static_cast<int32_t>(from - first), static_cast<int32_t>(to - first)});
  }
}

std::vector<Source> checked(std::vector<Source> sources, const std::vector<StoreView>& stores) {
  for (const Source& source : sources) {
    for (const auto [store, first, end] : source.runs) {
      if (static_cast<uint64_t>(store) >= stores.size() || first < 0 || end < first ||
          end > stores[store].blocks) {
        throw std::invalid_argument("a run of blocks does not fit its store");
      }
    }
  }
  return sources;
}

// The most tokens in a block.
int capacity_of(const SequenceLayout& layout) {
  const int length = std::max(layout.length, 0);
  if (!layout.questions) return length - 2 - layout.has_pair;
  if (layout.has_pair) throw std::invalid_argument("a pair of segments cannot have a question");
  const QuestionLayout& questions = *layout.questions;
  if (!(questions.share > 0 && questions.share <= 1)) {
    throw std::invalid_argument("the share of questions is out of range");
  }
  return length - questions.maker.longest() - size_of(questions.before) -
         size_of(questions.between) - size_of(questions.after);
}

void select_every_token(PackedBatch& batch, bool has_boundaries) {
  const auto renumber = [&batch](std::vector<int32_t>& numbers) {
    for (int32_t& number : numbers) number = batch.queries[number];
  };
  renumber(batch.target_queries);
  if (has_boundaries) {
    renumber(batch.left_queries);
    renumber(batch.right_queries);
  }
  batch.queries.resize(batch.token_ids.size());
  std::iota(batch.queries.begin(), batch.queries.end(), 0);
  batch.query_offsets = batch.sequence_offsets;
}

}  // namespace

BatchBuilder::BatchBuilder(Masker masker, std::vector<StoreView> stores,
                           std::vector<Source> sources, SequenceLayout layout)
    : masker_(std::move(masker)),
      stores_(std::move(stores)),
      order_(checked(std::move(sources), stores_), masker_.seed()),
      layout_(layout),
      capacity_(capacity_of(layout)) {
  if (capacity_ < 1 || layout.length > kLongestSequence) {
    throw std::invalid_argument("the sequence length is out of range");
  }
}

// Appends the text, and masks it outside the `spared` positions.
void BatchBuilder::append_text(Stretch text, Span spared, uint64_t epoch, uint64_t sample,
                               Sequence& sequence, PackedBatch& batch) const {
  const StoreView& store = stores_[text.store];
  const int32_t base = size_of(batch.token_ids);
  batch.token_ids.resize(base + text.length());
  if (text.length() == 0) return;
  batch.stretches.insert(batch.stretches.end(), {text.store, text.first, text.end});

  const auto mask = [&](const auto* source) {
    int32_t* ids = batch.token_ids.data() + base;
    masker_.token_table().read(source, text.length(), ids, sequence);
    if (!layout_.is_masked) return;
    set_bits(sequence.specials.data(), spared.first, spared.end);
    // The store, not the vocabulary, says where words start: its bits may come from a segmenter.
    copy_bits(store.word_starts, text.first, text.length(), sequence.starts.data());
    if (masker_.scheme().uses_phrases()) take_phrases(store, text.first, text.end, sequence);
    masker_.mask(epoch, sample, sequence, ids);
    append_targets(sequence, source, base, layout_.selects_boundaries, batch);
  };
  if (store.narrow_tokens) {
    mask(store.narrow_tokens + text.first);
  } else {
    mask(store.wide_tokens + text.first);
  }
}

void BatchBuilder::append_question(Stretch block, uint64_t epoch, uint64_t sample,
                                   Sequence& sequence, PackedBatch& batch) const {
  const QuestionLayout& layout = *layout_.questions;
  const uint64_t key = derive_key(derive_key(masker_.seed(), kQuestionLabel), sample);
  const auto [ids, passage, answer, read] = layout.maker.make(stores_[block.store], block, key);
  batch.stretches.insert(batch.stretches.end(), {read.store, read.first, read.end});
  const auto append = [&batch](const std::vector<int32_t>& tokens) {
    batch.token_ids.insert(batch.token_ids.end(), tokens.begin(), tokens.end());
  };
  const int32_t start = size_of(batch.token_ids);
  append(layout.before);
  append(ids);
  const int32_t question_end = size_of(batch.token_ids);
  append(layout.between);
  const int32_t passage_start = size_of(batch.token_ids) - start;
  const Span span{static_cast<int32_t>(answer.first - passage.first),
                  static_cast<int32_t>(answer.end - passage.first)};
  for (const int32_t position : {span.first, span.end - 1}) {
    batch.answers.push_back(answer.length() > 0 ? passage_start + position : kNoLabel);
  }
  // Masks hide the words that a question is matched by, so they are left to the other sequences.
  const Span spared = layout.share < 1 ? Span{0, static_cast<int32_t>(passage.length())} : span;
  append_text(passage, spared, epoch, sample, sequence, batch);
  append(layout.after);
  if (layout.second_type_from) {
    batch.token_types.resize(question_end + *layout.second_type_from, 0);
    batch.token_types.resize(batch.token_ids.size(), 1);
  }
}

void BatchBuilder::append_sequence(uint64_t sample, Sequence& sequence, PackedBatch& batch) const {
  const Sample place = order_.locate(sample);
  const Stretch block = stores_[place.store].block(place.store, place.block, capacity_);
  const int32_t sequence_start = size_of(batch.token_ids);
  const auto append_segment = [&](Stretch text, uint64_t epoch) {
    append_text(text, {0, 0}, epoch, sample, sequence, batch);
    batch.token_ids.push_back(layout_.sep_id);
  };
  if (layout_.questions && layout_.questions->is_asked(sample)) {
    append_question(block, place.epoch, sample, sequence, batch);
  } else if (layout_.has_pair) {
    batch.token_ids.push_back(layout_.cls_id);
    const uint64_t key = derive_key(derive_key(masker_.seed(), kPairLabel), sample);
    const SegmentPair pair = draw_pair(stores_, order_, block, capacity_, key);
    batch.next_labels.push_back(pair.is_random);
    batch.queries.push_back(sequence_start);
    append_segment(pair.first, place.epoch);
    batch.token_types.resize(batch.token_ids.size(), 0);
    append_segment(pair.second, place.epoch + kSecondSegment);
    batch.token_types.resize(batch.token_ids.size(), 1);
  } else {
    batch.token_ids.push_back(layout_.cls_id);
    append_segment(block, place.epoch);
    if (layout_.questions) {
      batch.answers.insert(batch.answers.end(), 2, kNoLabel);
      if (layout_.questions->second_type_from) batch.token_types.resize(batch.token_ids.size(), 0);
    }
  }
  batch.positions.resize(batch.token_ids.size());
  std::iota(batch.positions.begin() + sequence_start, batch.positions.end(), 0);
  batch.sequence_offsets.push_back(size_of(batch.token_ids));
  batch.query_offsets.push_back(size_of(batch.queries));
}

PackedBatch BatchBuilder::build(uint64_t first_sample, int batch_size, Multiples multiples) const {
  const int64_t most_tokens = int64_t{batch_size} * layout_.length;
  if (batch_size < 0 || most_tokens > INT32_MAX / 2) {
    throw std::invalid_argument("the number of sequences is out of range");
  }
  for (const int multiple :
       {multiples.tokens, multiples.queries, multiples.targets, multiples.spans}) {
    if (multiple < 1 || multiple > INT32_MAX / 2) {
      throw std::invalid_argument("a multiple is out of range");
    }
  }
  PackedBatch batch;
  batch.sequence_offsets = batch.query_offsets = batch.span_offsets = {0};
  for (auto* values : {&batch.token_ids, &batch.positions}) values->reserve(most_tokens);
  for (auto* values :
       {&batch.labels, &batch.target_queries, &batch.target_spans, &batch.target_positions}) {
    values->reserve(static_cast<size_t>(batch_size) * masker_.scheme().budget(capacity_));
  }
  Sequence sequence(capacity_);
  for (int i = 0; i < batch_size; ++i) append_sequence(first_sample + i, sequence, batch);
  if (layout_.questions) select_every_token(batch, layout_.selects_boundaries);

  pad(batch.token_ids, multiples.tokens, layout_.sep_id);
  pad(batch.token_types, multiples.tokens);
  pad(batch.positions, multiples.tokens);
  pad(batch.queries, layout_.questions ? multiples.tokens : multiples.queries);
  pad(batch.labels, multiples.targets, kNoLabel);
  for (auto* values : {&batch.target_queries, &batch.target_spans, &batch.target_positions}) {
    pad(*values, multiples.targets);
  }
  for (auto* values : {&batch.left_queries, &batch.right_queries}) pad(*values, multiples.spans);
  batch.span_offsets.resize(batch.left_queries.size() + 1, int32_t{batch.span_offsets.back()});
  return batch;
}

}  // namespace spanbert
