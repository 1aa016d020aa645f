// What the vocabulary says of a sequence: which tokens are special, and which start a word.
#pragma once

#include <cstdint>
#include <vector>

#include "sequence.h"
#include "vector_path.h"

namespace spanbert {

// Follows the tokens of a text, and says which start a word.
class WordFinder {
 public:
  bool starts_word(uint8_t token_class) {
    const bool inside = token_class & kInsideCharacter;
    const bool starts = ((token_class & kStartsWord) | (ended_ & !inside)) & !after_space_;
    after_space_ = token_class & kOnlySpace;
    ended_ = ((token_class & kEndsWord) != 0) | (ended_ & inside);
    return starts;
  }

 private:
  bool ended_ = true, after_space_ = false;
};

class TokenTable {
 public:
  TokenTable(const std::vector<uint8_t>& classes, const VectorPath& path);

  // Copies a sequence's ids, refuses those outside the vocabulary, and marks the sequence's words.
  void read(const int64_t* ids, int length, int64_t* copy, Sequence& sequence) const;
  void read(const uint16_t* ids, int length, int32_t* copy, Sequence& sequence) const;
  void read(const uint32_t* ids, int length, int32_t* copy, Sequence& sequence) const;

 private:
  template <typename In, typename Out>
  void read_with(Scan<In, Out> scan, const In* ids, int length, Out* copy,
                 Sequence& sequence) const;

  std::vector<uint8_t> classes_;
  bool marks_ends_;
  const VectorPath& path_;
};

}  // namespace spanbert
