#include "padded_batch.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace spanbert {
namespace {

std::vector<std::vector<Span>> phrases_by_sequence(const PaddedBatch& batch) {
  std::vector<std::vector<Span>> phrases(batch.phrases.empty() ? 0 : batch.batch_size);
  for (size_t i = 0; i + 2 < batch.phrases.size(); i += 3) {
    const int64_t sequence = batch.phrases[i], first = batch.phrases[i + 1],
                  last = batch.phrases[i + 2];
    if (sequence < 0 || sequence >= batch.batch_size || first < 0 || last < first ||
        last >= batch.length) {
      throw std::invalid_argument("phrase " + std::to_string(i / 3) + " is not inside a sequence");
    }
    phrases[sequence].push_back({static_cast<int32_t>(first), static_cast<int32_t>(last + 1)});
  }
  return phrases;
}

void take_word_starts(const uint8_t* flags, Sequence& sequence) {
  std::fill(sequence.starts.begin(), sequence.starts.end(), 0);
  for (int i = 0; i < sequence.length; ++i)
    sequence.starts[i / 64] |= uint64_t{flags[i] != 0} << (i % 64);
}

}  // namespace

std::vector<SequenceSpan> mask_padded(const Masker& masker, const PaddedBatch& batch,
                                      uint64_t epoch, int64_t* corrupted) {
  const int length = batch.length;
  const auto phrases = phrases_by_sequence(batch);
  std::vector<SequenceSpan> spans;
  spans.reserve(batch.batch_size * (masker.scheme().budget(length) / 3 + 1));
  Sequence sequence(length);
  for (int64_t i = 0; i < batch.batch_size; ++i) {
    int64_t* const ids = corrupted + i * length;
    try {
      masker.token_table().read(batch.ids + i * length, length, ids, sequence);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument("sequence " + std::to_string(i) + ": " + error.what());
    }
    if (batch.word_starts) take_word_starts(batch.word_starts + i * length, sequence);
    if (!phrases.empty()) sequence.phrases = phrases[i];
    masker.mask(epoch, batch.samples[i], sequence, ids);

    for (int unit = 0, count = sequence.unit_count; unit < count; ++unit) {
      spans.push_back({i, sequence.units[unit].first, sequence.units[unit].end - 1});
    }
  }
  return spans;
}

}  // namespace spanbert
