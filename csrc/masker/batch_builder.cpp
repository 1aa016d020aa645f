#include "batch_builder.h"

#include <algorithm>
#include <initializer_list>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "bits.h"

namespace spanbert {
namespace {

int32_t size_of(const std::vector<int32_t>& values) { return static_cast<int32_t>(values.size()); }

void pad(std::vector<int32_t>& values, int multiple, int32_t filler = 0) {
  values.resize((values.size() + multiple - 1) / multiple * multiple, filler);
}

// `source` is the row's text before masking, and `base` the packed position of its first piece.
template <typename Id>
void append_targets(const Row& row, const Id* source, int32_t base, PackedBatch& batch) {
  for (int unit = 0; unit < row.unit_count; ++unit) {
    const Span span = row.units[unit];
    const int32_t left = base + span.first - 1;
    // One token can be the right boundary of a span and the left boundary of the next.
    if (batch.reads.empty() || batch.reads.back() != left) batch.reads.push_back(left);
    batch.left_reads.push_back(size_of(batch.reads) - 1);
    for (int32_t i = span.first; i < span.end; ++i) {
      batch.labels.push_back(static_cast<int32_t>(source[i]));
      batch.target_reads.push_back(size_of(batch.reads));
      batch.target_spans.push_back(size_of(batch.right_reads));
      batch.target_positions.push_back(i - span.first);
      batch.reads.push_back(base + i);
    }
    batch.right_reads.push_back(size_of(batch.reads));
    batch.reads.push_back(base + span.end);
    batch.span_offsets.push_back(size_of(batch.labels));
  }
}

// The phrases that lie wholly in the tokens [first, end), with positions from `first`.
void take_phrases(const StoreView& store, int64_t first, int64_t end, Row& row) {
  using Phrase = int64_t[2];
  const auto* const all = reinterpret_cast<const Phrase*>(store.phrase_offsets);
  const auto* phrase = std::partition_point(all, all + store.phrases,
                                            [first](const Phrase& p) { return p[0] < first; });
  row.phrases.clear();
  for (; phrase != all + store.phrases && (*phrase)[0] < end; ++phrase) {
    const auto [from, to] = *phrase;
    if (from < first || to <= from) throw std::invalid_argument("the phrases are out of order");
    if (to <= end)
      row.phrases.push_back({static_cast<int32_t>(from - first), static_cast<int32_t>(to - first)});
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

}  // namespace

BatchBuilder::BatchBuilder(Masker masker, std::vector<StoreView> stores,
                           std::vector<Source> sources, int32_t cls_id, int32_t sep_id,
                           int row_length)
    : masker_(std::move(masker)),
      stores_(std::move(stores)),
      order_(checked(std::move(sources), stores_), masker_.seed()),
      cls_id_(cls_id),
      sep_id_(sep_id),
      capacity_(std::max(row_length, 0) - 2) {
  if (row_length < 3 || row_length > kLongestRow) {
    throw std::invalid_argument("the row length is out of range");
  }
}

void BatchBuilder::append_row(uint64_t sample, Row& row, PackedBatch& batch) const {
  const Sample place = order_.locate(sample);
  const StoreView* store = &stores_[place.store];
  const int64_t first = store->block_offsets[place.block],
                end = store->block_offsets[place.block + 1];
  if (first < 0 || end <= first || end > store->tokens || end - first > capacity_) {
    throw std::invalid_argument("the block index does not fit the store");
  }
  const auto length = static_cast<int>(end - first);
  const int32_t row_start = size_of(batch.token_ids);
  batch.token_ids.resize(row_start + length + 2);
  batch.positions.resize(batch.token_ids.size());
  std::iota(batch.positions.begin() + row_start, batch.positions.end(), 0);
  batch.token_ids[row_start] = cls_id_;
  batch.token_ids.back() = sep_id_;

  const auto mask_block = [&](const auto* source) {
    int32_t* ids = batch.token_ids.data() + row_start + 1;
    masker_.pieces().read(source, length, ids, row);
    // The store, not the vocabulary, says where words start: its bits may come from a segmenter.
    copy_bits(store->word_starts, first, length, row.starts.data());
    if (masker_.scheme().uses_phrases()) take_phrases(*store, first, end, row);
    masker_.mask(place.epoch, sample, row, ids);
    append_targets(row, source, row_start + 1, batch);
  };
  if (store->narrow_tokens) {
    mask_block(store->narrow_tokens + first);
  } else {
    mask_block(store->wide_tokens + first);
  }
  batch.row_offsets.push_back(size_of(batch.token_ids));
  batch.read_offsets.push_back(size_of(batch.reads));
}

PackedBatch BatchBuilder::build(uint64_t first_sample, int rows, Multiples multiples) const {
  const int64_t most_tokens = int64_t{rows} * (capacity_ + 2);
  if (rows < 0 || most_tokens > INT32_MAX / 2) {
    throw std::invalid_argument("the number of rows is out of range");
  }
  for (const int multiple :
       {multiples.tokens, multiples.reads, multiples.targets, multiples.spans}) {
    if (multiple < 1 || multiple > INT32_MAX / 2) {
      throw std::invalid_argument("a multiple is out of range");
    }
  }
  PackedBatch batch;
  batch.row_offsets = batch.read_offsets = batch.span_offsets = {0};
  for (auto* values : {&batch.token_ids, &batch.positions}) values->reserve(most_tokens);
  for (auto* values :
       {&batch.labels, &batch.target_reads, &batch.target_spans, &batch.target_positions}) {
    values->reserve(static_cast<size_t>(rows) * masker_.scheme().budget(capacity_));
  }
  Row row(capacity_);
  for (int i = 0; i < rows; ++i) append_row(first_sample + i, row, batch);

  pad(batch.token_ids, multiples.tokens, sep_id_);
  pad(batch.positions, multiples.tokens);
  pad(batch.reads, multiples.reads);
  pad(batch.labels, multiples.targets, kNoLabel);
  for (auto* values : {&batch.target_reads, &batch.target_spans, &batch.target_positions}) {
    pad(*values, multiples.targets);
  }
  for (auto* values : {&batch.left_reads, &batch.right_reads}) pad(*values, multiples.spans);
  batch.span_offsets.resize(batch.left_reads.size() + 1, int32_t{batch.span_offsets.back()});
  return batch;
}

}  // namespace spanbert
