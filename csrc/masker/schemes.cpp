#include "schemes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "stream.h"

namespace spanbert {
namespace {

// At 15% about half of all starts are free even for the longest span. These limits are reached at
// high rates, and in a sequence where no word fits what is left of the budget.
constexpr int kStartAttempts = 64;
constexpr int kConsecutiveFailedSpans = 4;
constexpr uint32_t kPhraseBelow = 1u << 31;

// The distribution function of a geometric law that is truncated and renormalised, not clamped.
std::vector<uint32_t> length_thresholds(double p, int longest) {
  if (!(p >= 0 && p <= 1) || longest < 1 || longest > kLongestSpan) {
    throw std::invalid_argument("geometric_p or longest_span is out of range");
  }
  std::vector<double> cumulative{1};
  for (double weight = 1 - p; static_cast<int>(cumulative.size()) < longest; weight *= 1 - p) {
    cumulative.push_back(cumulative.back() + weight);
  }
  std::vector<uint32_t> thresholds;
  for (const double sum : cumulative) {
    const uint64_t threshold = threshold_of(sum / cumulative.back());
    if (threshold <= UINT32_MAX) thresholds.push_back(static_cast<uint32_t>(threshold));
  }
  return thresholds;
}

void sort_units(const VectorPath& path, Sequence& sequence) {
  const int count = sequence.unit_count;
  Span* const units = sequence.units.data();
  if (count <= kDrawBlock) {  // The usual case. Each unit's place is its rank among all.
    DrawBlock firsts = {}, ranks = {};
    Span unsorted[kDrawBlock];
    for (int i = 0; i < count; ++i) ranks[i] = firsts[i] = (unsorted[i] = units[i]).first;
    path.rank(firsts, count, ranks);
    for (int i = 0; i < count; ++i) units[ranks[i] - 1] = unsorted[i];
    return;
  }
  int32_t *const end_at = sequence.positions.data(), *const firsts = sequence.order.data();
  uint64_t* const bits = sequence.taken.data();
  std::fill_n(bits, words_for_bits(sequence.length), 0);
  for (int i = 0; i < count; ++i) {
    bits[units[i].first >> 6] |= 1ull << (units[i].first & 63);
    end_at[units[i].first] = units[i].end;
  }
  path.list_bits(bits, sequence.length, firsts);
  for (int i = 0; i < count; ++i) units[i] = {firsts[i], end_at[firsts[i]]};
}

// Draws without replacement from the first `count` items.
template <typename T>
T take(T* items, int& count, Stream& draws) {
  T& chosen = items[below(draws.next(), count)];
  const T item = chosen;
  chosen = items[--count];
  return item;
}

}  // namespace

Scheme::Scheme(const Settings& settings, const VectorPath& path)
    : kind_(kind_named(settings.masking)),
      millionths_masked_(std::llround(settings.mask_rate * 1e6)),
      length_thresholds_(length_thresholds(settings.geometric_p, settings.longest_span)),
      path_(path) {
  if (!(settings.mask_rate >= 0 && settings.mask_rate <= 1)) {
    throw std::invalid_argument("mask_rate is out of range");
  }
}

Scheme::Kind Scheme::kind_named(const std::string& name) {
  if (name == "spans") return Kind::kSpans;
  if (name == "subwords") return Kind::kSubwords;
  if (name == "words") return Kind::kWords;
  if (name == "phrases") return Kind::kPhrases;
  throw std::invalid_argument("there is no masking scheme named '" + name + "'");
}

// In integers, because 0.15 * 100 rounds up to 16 in floating point.
int Scheme::budget(int tokens) const {
  return static_cast<int>((tokens * millionths_masked_ + 999'999) / 1'000'000);
}

void Scheme::choose_units(uint64_t key, Sequence& sequence) const {
  const int length = sequence.length;
  int tokens = length;
  for (int word = 0; word < words_for_bits(length); ++word) {
    if (kind_ == Kind::kSubwords) sequence.starts[word] = bits_in_word(word, length);
    sequence.starts[word] &= ~sequence.specials[word];
    if (sequence.specials[word] != 0) tokens -= __builtin_popcountll(sequence.specials[word]);
  }
  std::fill_n(sequence.taken.data(), length / 64 + 1, 0);
  sequence.unit_count = 0;
  const int words = path_.list_bits(sequence.starts.data(), length, sequence.positions.data());
  // The sequence's end cuts a span short.
  std::fill_n(sequence.positions.data() + words, length_thresholds_.size() + 1, length);
  if (words > 0 && kind_ == Kind::kSpans) {
    place_spans(key, words, budget(tokens), sequence);
  } else if (words > 0) {
    place_words_and_phrases(key, words, budget(tokens), sequence);
  }
  sort_units(path_, sequence);
}

void Scheme::place_spans(uint64_t key, int words, int left, Sequence& sequence) const {
  DrawBlock length_block, start_block;
  Stream lengths(path_, key, kLengths, length_block, &length_thresholds_);
  Stream starts(path_, key, kStarts, start_block);
  const int32_t* const word_at = sequence.positions.data();
  const uint64_t* const specials = sequence.specials.data();
  uint64_t* const taken = sequence.taken.data();
  Span* const units = sequence.units.data();
  int count = 0;
  for (int misses = 0; left > 0;) {
    const int span_words = 1 + static_cast<int>(lengths.peek());
    const int32_t* const span_word_at = word_at + below(starts.next(), words);
    const int first = span_word_at[0];
    int end = span_word_at[span_words];
    // A span also takes the token after it. So no two touch, and none hides another's boundary.
    const uint64_t first_bit = 1ull << (first & 7);
    const uint64_t end_bit = first_bit << ((end - first) & 63);
    bool is_free;
    if (__builtin_expect(end - first <= std::min(left, kWindowBits) &&
                             !(load_window(specials, first) & (end_bit - first_bit)),
                         1)) {
      // The usual case has no branch, since a collision cannot be predicted.
      const uint64_t wanted = 2 * end_bit - first_bit, before = load_window(taken, first);
      is_free = !(before & wanted);
      store_window(taken, first, before | (wanted & -uint64_t{is_free}));
      units[count] = {first, end};
      left -= (end - first) & -int{is_free};
    } else {
      end = find_bit(specials, first, end);
      const bool is_last = end - first > left;
      for (int kept = span_words - 1; end - first > left; --kept) {
        end = std::min(end, span_word_at[kept]);
      }
      is_free = end > first && find_bit(taken, first, end + 1) > end;
      if (is_free) {
        set_bits(taken, first, end + 1);
        units[count] = {first, end};
        left = is_last ? 0 : left - (end - first);
      }
    }
    count += is_free;
    lengths.skip(is_free);
    misses = (misses + 1) & -int{!is_free};
    if (__builtin_expect(misses >= kStartAttempts, 0) && misses % kStartAttempts == 0) {
      if (misses == kStartAttempts * kConsecutiveFailedSpans) break;
      lengths.skip(true);
    }
  }
  sequence.unit_count = count;
}

void Scheme::place_words_and_phrases(uint64_t key, int words, int left, Sequence& sequence) const {
  DrawBlock block;
  Stream draws(path_, key, kStarts, block);
  std::iota(sequence.order.data(), sequence.order.data() + words, 0);
  int phrases = uses_phrases() ? static_cast<int>(sequence.phrases.size()) : 0;
  while (left > 0 && words > 0) {
    const bool is_phrase = phrases > 0 && draws.next() < kPhraseBelow;
    // A unit that is masked already or does not fit is drawn again, so the two kinds stay even.
    while (is_phrase ? phrases > 0 : words > 0) {
      Span unit;
      if (is_phrase) {
        unit = take(sequence.phrases.data(), phrases, draws);
      } else {
        const int32_t word = take(sequence.order.data(), words, draws);
        unit = {sequence.positions[word], sequence.positions[word + 1]};
      }
      const int end = find_bit(sequence.specials.data(), unit.first, unit.end);
      if (end == unit.first || end - unit.first > left) continue;
      if (find_bit(sequence.taken.data(), unit.first, end) < end) continue;
      set_bits(sequence.taken.data(), unit.first, end);
      sequence.units[sequence.unit_count++] = {unit.first, end};
      left -= end - unit.first;
      break;
    }
  }
}

}  // namespace spanbert
