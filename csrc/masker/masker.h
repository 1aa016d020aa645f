// SpanBERT's masking, one sequence at a time: choosing units, and corrupting them.
#pragma once

#include <cstdint>
#include <vector>

#include "alias_table.h"
#include "schemes.h"
#include "sequence.h"
#include "token_table.h"

namespace spanbert {

class Masker {
 public:
  // `counts` has each token's weight as a random replacement.
  Masker(const std::vector<uint8_t>& classes, std::vector<double> counts, int32_t mask_id,
         const Settings& settings, uint64_t seed, const VectorPath& path);

  // Corrupts a sequence that has been read.
  // Its units are then the runs of masked tokens: SBO's spans.
  template <typename Id>
  void mask(uint64_t epoch, uint64_t sample, Sequence& sequence, Id* ids) const;

  const TokenTable& token_table() const { return token_table_; }
  const Scheme& scheme() const { return scheme_; }
  uint64_t seed() const { return seed_; }

 private:
  TokenTable token_table_;
  Scheme scheme_;
  AliasTable replacements_;
  uint64_t mask_below_, random_below_;
  int32_t mask_id_;
  uint64_t seed_;
  const VectorPath& path_;
};

}  // namespace spanbert
