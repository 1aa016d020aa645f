// SpanBERT's masking (Joshi et al. 2020, section 3.1), one row at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "alias_table.h"
#include "vector_path.h"

namespace spanbert {

constexpr int kLongestRow = 1 << 24;

struct Span {
  int32_t first, end;  // `end` is exclusive.
};

// What is known about one row, in buffers that are reused from row to row.
struct Row {
  explicit Row(int capacity);

  int length = 0;
  std::vector<uint64_t> starts, specials, masked;
  std::vector<int32_t> word_positions;
  std::vector<Span> spans;
};

class Masker {
 public:
  // `classes` has the kStartsWord and kSpecial bits of each piece, and `counts` its weight as a
  // random replacement.
  Masker(std::vector<uint8_t> classes, std::vector<double> counts, int32_t mask_id, uint64_t seed,
         const VectorPath& path);

  // Copies a row's ids and finds its word starts and special tokens.
  void scan(const int64_t* ids, int length, int64_t* copy, Row& row) const;
  void scan(const uint16_t* ids, int length, int32_t* copy, Row& row) const;
  void scan(const uint32_t* ids, int length, int32_t* copy, Row& row) const;

  // Draws the spans of a scanned row into `row.spans`, in order, and corrupts them in `ids`.
  template <typename Id>
  void mask(uint64_t epoch, uint64_t sample, Row& row, Id* ids) const;

  // The most pieces that are masked among `pieces`.
  static int budget(int pieces);

  uint64_t seed() const { return seed_; }

 private:
  template <typename In, typename Out>
  void scan_with(Scan<In, Out> scan, const In* ids, int length, Out* copy, Row& row) const;
  void place_spans(uint64_t key, Row& row) const;

  std::vector<uint8_t> classes_;
  uint32_t vocabulary_size_;
  AliasTable replacements_;
  std::vector<uint32_t> length_thresholds_;
  int32_t mask_id_;
  uint64_t seed_;
  const VectorPath& path_;
};

}  // namespace spanbert
