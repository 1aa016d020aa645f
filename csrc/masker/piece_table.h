// What the vocabulary says of a row: which tokens are special, and which start a word.
#pragma once

#include <cstdint>
#include <vector>

#include "row.h"
#include "vector_path.h"

namespace spanbert {

// Bits of a piece's class. A token starts a word if its piece does, or the one before it ends one.
constexpr uint8_t kStartsWord = 1;
constexpr uint8_t kSpecial = 2;
constexpr uint8_t kEndsWord = 4;

class PieceTable {
 public:
  PieceTable(const std::vector<uint8_t>& classes, const VectorPath& path);

  // Copies a row's ids, refuses those outside the vocabulary, and finds the special tokens.
  void read(const int64_t* ids, int length, int64_t* copy, Row& row) const;
  void read(const uint16_t* ids, int length, int32_t* copy, Row& row) const;
  void read(const uint32_t* ids, int length, int32_t* copy, Row& row) const;

  // `copy` is what `read` wrote.
  void find_word_starts(const int64_t* copy, Row& row) const;

 private:
  template <typename In, typename Out>
  void read_with(Copy<In, Out> copy_ids, const In* ids, int length, Out* copy, Row& row) const;

  // One byte for each piece, 0 or 1. `ends_` is empty if no piece ends a word.
  std::vector<uint8_t> special_, starts_, ends_;
  // The longest run of ids with no special token. Nearly all text lies in it, and needs no look-up.
  IdRange ordinary_{0, 0};
  const VectorPath& path_;
};

}  // namespace spanbert
