// What the vocabulary says of a row: which tokens are special, and which start a word.
#pragma once

#include <cstdint>
#include <vector>

#include "row.h"
#include "vector_path.h"

namespace spanbert {

// Follows the pieces of a text, and says which start a word.
class WordFinder {
 public:
  bool starts_word(uint8_t piece_class) {
    const bool inside = piece_class & kInsideCharacter;
    const bool starts = ((piece_class & kStartsWord) | (ended_ & !inside)) & !after_space_;
    after_space_ = piece_class & kOnlySpace;
    ended_ = ((piece_class & kEndsWord) != 0) | (ended_ & inside);
    return starts;
  }

 private:
  bool ended_ = true, after_space_ = false;
};

class PieceTable {
 public:
  PieceTable(const std::vector<uint8_t>& classes, const VectorPath& path);

  // Copies a row's ids, refuses those outside the vocabulary, and marks the row's words.
  void read(const int64_t* ids, int length, int64_t* copy, Row& row) const;
  void read(const uint16_t* ids, int length, int32_t* copy, Row& row) const;
  void read(const uint32_t* ids, int length, int32_t* copy, Row& row) const;

 private:
  template <typename In, typename Out>
  void read_with(Scan<In, Out> scan, const In* ids, int length, Out* copy, Row& row) const;

  std::vector<uint8_t> classes_;
  bool marks_ends_;
  const VectorPath& path_;
};

}  // namespace spanbert
