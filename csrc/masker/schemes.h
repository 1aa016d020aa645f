// Choosing what to mask in a sequence: the schemes of Joshi et al. 2020, sections 3.1 and 6.1.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sequence.h"
#include "vector_path.h"

namespace spanbert {

// The fields are described in spanbert_fast/data/config.py.
struct Settings {
  std::string masking;
  double mask_rate, geometric_p;
  int longest_span;
  double mask_share, random_share;
};

class Scheme {
 public:
  Scheme(const Settings& settings, const VectorPath& path);

  // Fills `sequence.units`: spans, phrases, words or tokens. None holds a special token.
  void choose_units(uint64_t key, Sequence& sequence) const;

  // The most tokens that are masked among `tokens`.
  int budget(int tokens) const;

  bool units_may_touch() const { return kind_ != Kind::kSpans; }
  bool uses_phrases() const { return kind_ == Kind::kPhrases; }

 private:
  enum class Kind { kSpans, kSubwords, kWords, kPhrases };

  static Kind kind_named(const std::string& name);
  void place_spans(uint64_t key, int words, int budget, Sequence& sequence) const;
  void place_words_and_phrases(uint64_t key, int words, int budget, Sequence& sequence) const;

  Kind kind_;
  int64_t millionths_masked_;
  std::vector<uint32_t> length_thresholds_;
  const VectorPath& path_;
};

}  // namespace spanbert
