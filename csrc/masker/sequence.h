// What is known about one sequence, in buffers that are reused for the next.
#pragma once

#include <cstdint>
#include <vector>

#include "bits.h"
#include "vector_path.h"

namespace spanbert {

constexpr int kLongestSequence = 1 << 24;
// The most words that a setting may allow in a span.
constexpr int kLongestSpan = 512;
// A list of positions may be written this far past its end.
constexpr int kPositionsAtOnce = 16;
static_assert(kListSlack <= kPositionsAtOnce && kPositionsAtOnce <= kLongestSpan);

struct Span {
  int32_t first, end;  // `end` is exclusive.
};

struct Sequence {
  explicit Sequence(int capacity)
      : starts(words_for_bits(capacity) + 2),
        specials(starts.size()),
        taken(starts.size()),
        positions(capacity + kLongestSpan),
        order(capacity + kPositionsAtOnce),
        units(capacity + 1) {}

  // The masker's input: the tokens that start a word, the special tokens, and phrases in any order.
  int length = 0;
  std::vector<uint64_t> starts, specials;
  std::vector<Span> phrases;

  // Working space.
  std::vector<uint64_t> taken;
  std::vector<int32_t> positions, order;

  // The first `unit_count` of these are the output: what is masked, in reading order.
  std::vector<Span> units;
  int unit_count = 0;
};

}  // namespace spanbert
