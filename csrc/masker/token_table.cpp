#include "token_table.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace spanbert {

TokenTable::TokenTable(const std::vector<uint8_t>& classes, const VectorPath& path)
    : classes_(classes),
      marks_ends_(std::any_of(classes.begin(), classes.end(),
                              [](uint8_t bits) { return bits & kEndsWord; })),
      path_(path) {
  if (classes.size() > INT32_MAX) throw std::invalid_argument("the vocabulary is too large");
}

template <typename In, typename Out>
void TokenTable::read_with(Scan<In, Out> scan, const In* ids, int length, Out* copy,
                           Sequence& sequence) const {
  sequence.length = length;
  const auto size = static_cast<uint32_t>(classes_.size());
  if (!scan(ids, length, {classes_.data(), size}, copy,
            {sequence.starts.data(), sequence.specials.data()})) {
    const In* bad = std::find_if(ids, ids + length - 1,
                                 [size](In id) { return static_cast<uint64_t>(id) >= size; });
    throw std::invalid_argument("the id " + std::to_string(*bad) + " at position " +
                                std::to_string(bad - ids) + " is outside the vocabulary of " +
                                std::to_string(size) + " tokens");
  }
  if (!marks_ends_) return;  // Each token says by itself whether it starts a word.
  WordFinder finder;
  for (int base = 0; base < length; base += 64) {
    uint64_t starts = 0;
    for (int i = base; i < std::min(base + 64, length); ++i) {
      starts |= uint64_t{finder.starts_word(classes_[copy[i]])} << (i - base);
    }
    sequence.starts[base / 64] = starts;
  }
}

void TokenTable::read(const int64_t* ids, int length, int64_t* copy, Sequence& sequence) const {
  read_with(path_.scan_padded, ids, length, copy, sequence);
}

void TokenTable::read(const uint16_t* ids, int length, int32_t* copy, Sequence& sequence) const {
  read_with(path_.scan_narrow, ids, length, copy, sequence);
}

void TokenTable::read(const uint32_t* ids, int length, int32_t* copy, Sequence& sequence) const {
  read_with(path_.scan_wide, ids, length, copy, sequence);
}

}  // namespace spanbert
