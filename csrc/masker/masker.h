// SpanBERT's masking, one row at a time: choosing units, and corrupting them.
#pragma once

#include <cstdint>
#include <vector>

#include "alias_table.h"
#include "piece_table.h"
#include "row.h"
#include "schemes.h"

namespace spanbert {

class Masker {
 public:
  // `counts` has each piece's weight as a random replacement.
  Masker(const std::vector<uint8_t>& classes, std::vector<double> counts, int32_t mask_id,
         const Settings& settings, uint64_t seed, const VectorPath& path);

  // Corrupts a row that has been read. Its units are then the runs of masked pieces: SBO's spans.
  template <typename Id>
  void mask(uint64_t epoch, uint64_t sample, Row& row, Id* ids) const;

  const PieceTable& pieces() const { return pieces_; }
  const Scheme& scheme() const { return scheme_; }
  uint64_t seed() const { return seed_; }

 private:
  PieceTable pieces_;
  Scheme scheme_;
  AliasTable replacements_;
  uint64_t mask_below_, random_below_;
  int32_t mask_id_;
  uint64_t seed_;
  const VectorPath& path_;
};

}  // namespace spanbert
