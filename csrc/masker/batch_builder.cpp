#include "batch_builder.h"

#include <initializer_list>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "bits.h"
#include "blocks.h"
#include "hash.h"

namespace spanbert {
namespace {

// No sample has this number, so an epoch's order is unrelated to any of its masks.
constexpr uint64_t kOrderLabel = UINT64_MAX;

int32_t size_of(const std::vector<int32_t>& values) { return static_cast<int32_t>(values.size()); }

void pad(std::vector<int32_t>& values, int multiple, int32_t filler = 0) {
  values.resize((values.size() + multiple - 1) / multiple * multiple, filler);
}

// `source` is the row's text before masking, and `base` the packed position of its first piece.
template <typename Id>
void append_targets(const std::vector<Span>& spans, const Id* source, int32_t base,
                    PackedBatch& batch) {
  for (const Span span : spans) {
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

}  // namespace

BatchBuilder::BatchBuilder(Masker masker, std::vector<StoreView> stores, int32_t cls_id,
                           int32_t sep_id, int row_length)
    : masker_(std::move(masker)),
      stores_(std::move(stores)),
      cls_id_(cls_id),
      sep_id_(sep_id),
      capacity_(row_length - 2) {
  if (row_length < 3 || row_length > kLongestRow) {
    throw std::invalid_argument("the row length is out of range");
  }
  for (const StoreView& store : stores_) blocks_ += store.blocks;
  if (blocks_ == 0) throw std::invalid_argument("the stores hold no block");
}

void BatchBuilder::append_row(uint64_t sample, Row& row, PackedBatch& batch) const {
  const uint64_t epoch = sample / blocks_;
  const uint64_t order_key = derive_key(derive_key(masker_.seed(), epoch), kOrderLabel);
  auto block = static_cast<int64_t>(permute(order_key, sample % blocks_, blocks_));
  const StoreView* store = stores_.data();
  for (; block >= store->blocks; ++store) block -= store->blocks;

  const int64_t first = store->block_offsets[block], end = store->block_offsets[block + 1];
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
    masker_.scan(source, length, ids, row);
    // The store, not the vocabulary, says where words start: its bits may come from a segmenter.
    copy_bits(store->word_starts, first, length, row.starts.data());
    masker_.mask(epoch, sample, row, ids);
    append_targets(row.spans, source, row_start + 1, batch);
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
    values->reserve(static_cast<size_t>(rows) * Masker::budget(capacity_));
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
