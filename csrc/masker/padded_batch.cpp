#include "padded_batch.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace spanbert {
namespace {

std::vector<std::vector<Span>> phrases_by_row(const PaddedBatch& batch) {
  std::vector<std::vector<Span>> phrases(batch.phrases.empty() ? 0 : batch.rows);
  for (size_t i = 0; i + 2 < batch.phrases.size(); i += 3) {
    const int64_t row = batch.phrases[i], first = batch.phrases[i + 1], last = batch.phrases[i + 2];
    if (row < 0 || row >= batch.rows || first < 0 || last < first || last >= batch.length) {
      throw std::invalid_argument("phrase " + std::to_string(i / 3) + " is not inside a row");
    }
    phrases[row].push_back({static_cast<int32_t>(first), static_cast<int32_t>(last + 1)});
  }
  return phrases;
}

void take_word_starts(const uint8_t* flags, Row& row) {
  std::fill(row.starts.begin(), row.starts.end(), 0);
  for (int i = 0; i < row.length; ++i) row.starts[i / 64] |= uint64_t{flags[i] != 0} << (i % 64);
}

}  // namespace

std::vector<RowSpan> mask_padded(const Masker& masker, const PaddedBatch& batch, uint64_t epoch,
                                 int64_t* corrupted) {
  const int length = batch.length;
  const auto phrases = phrases_by_row(batch);
  std::vector<RowSpan> spans;
  spans.reserve(batch.rows * (masker.scheme().budget(length) / 3 + 1));
  Row row(length);
  for (int64_t i = 0; i < batch.rows; ++i) {
    int64_t* const ids = corrupted + i * length;
    try {
      masker.pieces().read(batch.ids + i * length, length, ids, row);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument("row " + std::to_string(i) + ": " + error.what());
    }
    if (batch.word_starts) take_word_starts(batch.word_starts + i * length, row);
    if (!phrases.empty()) row.phrases = phrases[i];
    masker.mask(epoch, batch.samples[i], row, ids);

    for (int unit = 0, count = row.unit_count; unit < count; ++unit) {
      spans.push_back({i, row.units[unit].first, row.units[unit].end - 1});
    }
  }
  return spans;
}

}  // namespace spanbert
