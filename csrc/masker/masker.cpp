#include "masker.h"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>

#include "bits.h"
#include "hash.h"

namespace spanbert {
namespace {

constexpr int kMaskedPercent = 15;
constexpr double kGeometricP = 0.2;
constexpr int kLongestSpan = 10;  // In words.
constexpr auto kMaskBelow = static_cast<uint32_t>(0.8 * 0x1p32);
constexpr auto kRandomBelow = static_cast<uint32_t>(0.9 * 0x1p32);
// At 15% about half of all starts are free even for the longest span, so the limit is only reached
// in a row where no word fits what is left of the budget.
constexpr int kStartAttempts = 64;

enum StreamLabel : uint64_t { kLengths, kStarts, kCorruption };

// A row's random numbers for one purpose. With thresholds, it yields their ranks instead.
class Stream {
 public:
  Stream(const VectorPath& path, uint64_t key, const std::vector<uint32_t>* thresholds = nullptr)
      : path_(path), key_(key), thresholds_(thresholds) {}

  uint32_t next() {
    if (counter_ % kDrawBlock == 0) {
      path_.draw(key_, counter_, block_);
      if (thresholds_)
        path_.rank(thresholds_->data(), static_cast<int>(thresholds_->size()), block_);
    }
    return block_[counter_++ % kDrawBlock];
  }

 private:
  const VectorPath& path_;
  const uint64_t key_;
  const std::vector<uint32_t>* thresholds_;
  uint32_t counter_ = 0;
  uint32_t block_[kDrawBlock];
};

// The distribution function of a geometric law that is truncated and renormalised, not clamped.
std::vector<uint32_t> length_thresholds() {
  std::vector<double> cumulative;
  double longer = 1;
  for (int words = 1; words <= kLongestSpan; ++words) {
    longer *= 1 - kGeometricP;
    cumulative.push_back(1 - longer);
  }
  std::vector<uint32_t> thresholds;
  for (int i = 0; i + 1 < kLongestSpan; ++i) {
    thresholds.push_back(static_cast<uint32_t>(cumulative[i] / cumulative.back() * 0x1p32));
  }
  return thresholds;
}

std::vector<double> without_specials(std::vector<double> counts,
                                     const std::vector<uint8_t>& classes) {
  if (counts.size() != classes.size()) {
    throw std::invalid_argument("there are " + std::to_string(counts.size()) +
                                " piece counts for a vocabulary of " +
                                std::to_string(classes.size()));
  }
  for (size_t id = 0; id < counts.size(); ++id) {
    if (!(counts[id] >= 0 && counts[id] < 0x1p64)) {
      throw std::invalid_argument("the count of piece " + std::to_string(id) +
                                  " is negative or not finite");
    }
    if (classes[id] & kSpecial) counts[id] = 0;
  }
  return counts;
}

}  // namespace

Row::Row(int capacity)
    : starts(words_for_bits(capacity)),
      specials(starts.size()),
      masked(starts.size()),
      word_positions(capacity + std::max(kListSlack, kLongestSpan)) {}

Masker::Masker(std::vector<uint8_t> classes, std::vector<double> counts, int32_t mask_id,
               uint64_t seed, const VectorPath& path)
    : classes_(std::move(classes)),
      vocabulary_size_(static_cast<uint32_t>(classes_.size())),
      replacements_(without_specials(std::move(counts), classes_)),
      length_thresholds_(length_thresholds()),
      mask_id_(mask_id),
      seed_(seed),
      path_(path) {
  if (static_cast<uint32_t>(mask_id) >= vocabulary_size_) {
    throw std::invalid_argument("the mask id is outside the vocabulary");
  }
  classes_.resize(classes_.size() + kClassTableSlack);
}

int Masker::budget(int pieces) { return (pieces * kMaskedPercent + 99) / 100; }

template <typename In, typename Out>
void Masker::scan_with(Scan<In, Out> scan, const In* ids, int length, Out* copy, Row& row) const {
  row.length = length;
  if (scan(ids, length, {classes_.data(), vocabulary_size_}, copy, row.starts.data(),
           row.specials.data())) {
    return;
  }
  const In* bad = std::find_if(ids, ids + length - 1, [this](In id) {
    return static_cast<uint64_t>(id) >= vocabulary_size_;
  });
  throw std::invalid_argument("the id " + std::to_string(*bad) + " at position " +
                              std::to_string(bad - ids) + " is outside the vocabulary of " +
                              std::to_string(vocabulary_size_) + " pieces");
}

void Masker::scan(const int64_t* ids, int length, int64_t* copy, Row& row) const {
  scan_with(path_.scan_padded, ids, length, copy, row);
}

void Masker::scan(const uint16_t* ids, int length, int32_t* copy, Row& row) const {
  scan_with(path_.scan_narrow, ids, length, copy, row);
}

void Masker::scan(const uint32_t* ids, int length, int32_t* copy, Row& row) const {
  scan_with(path_.scan_wide, ids, length, copy, row);
}

void Masker::place_spans(uint64_t key, Row& row) const {
  const int length = row.length;
  int pieces = length;
  for (int word = 0; word < words_for_bits(length); ++word) {
    row.starts[word] &= ~row.specials[word];
    row.masked[word] = 0;
    if (row.specials[word] != 0) pieces -= __builtin_popcountll(row.specials[word]);
  }
  int32_t* const word_at = row.word_positions.data();
  const int words = path_.list_bits(row.starts.data(), length, word_at);
  if (words == 0) return;
  // The row's end cuts a span short.
  std::fill_n(word_at + words, kLongestSpan, length);

  Stream lengths(path_, derive_key(key, kLengths), &length_thresholds_);
  Stream starts(path_, derive_key(key, kStarts));
  for (int left = budget(pieces); left > 0;) {
    const int span_words = 1 + static_cast<int>(lengths.next());
    for (int attempt = 0;; ++attempt) {
      if (attempt == kStartAttempts) return;
      const int32_t* const span_word_at = word_at + below(starts.next(), words);
      const int first = span_word_at[0];
      int end = find_bit<true>(row.specials.data(), first, span_word_at[span_words]);
      const bool is_last = end - first > left;
      for (int kept = span_words - 1; end - first > left; --kept) {
        end = std::min(end, span_word_at[kept]);
      }
      // Spans must not touch, or one would hide the other's boundary.
      const int guard_end = std::min(end + 1, length);
      if (end == first ||
          find_bit<true>(row.masked.data(), std::max(first - 1, 0), guard_end) != guard_end) {
        continue;
      }
      set_bits(row.masked.data(), first, end);
      left = is_last ? 0 : left - (end - first);
      break;
    }
  }
}

template <typename Id>
void Masker::mask(uint64_t epoch, uint64_t sample, Row& row, Id* ids) const {
  const uint64_t key = derive_key(derive_key(seed_, epoch), sample);
  place_spans(key, row);

  row.spans.clear();
  Stream draws(path_, derive_key(key, kCorruption));
  const uint64_t* masked = row.masked.data();
  for (int first = find_bit<true>(masked, 0, row.length); first < row.length;) {
    const int end = find_bit<false>(masked, first, row.length);
    row.spans.push_back({first, end});
    const uint32_t kind = draws.next();
    if (kind < kMaskBelow) {
      std::fill(ids + first, ids + end, mask_id_);
    } else if (kind < kRandomBelow) {
      for (int i = first; i < end; ++i) {
        const uint32_t bucket_draw = draws.next();
        ids[i] = static_cast<Id>(replacements_.sample(bucket_draw, draws.next()));
      }
    }
    first = find_bit<true>(masked, end, row.length);
  }
}

template void Masker::mask(uint64_t, uint64_t, Row&, int32_t*) const;
template void Masker::mask(uint64_t, uint64_t, Row&, int64_t*) const;

}  // namespace spanbert
