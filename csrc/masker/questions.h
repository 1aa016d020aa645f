// Span selection: a question about a block, made from the unlabelled text of its document.
#pragma once

#include <cstdint>
#include <vector>

#include "store_view.h"

namespace spanbert {

// What a token is to a question. They come from Unicode and from the corpus's counts, and so from
// no list of a language's words.
enum TokenKind : uint8_t { kContent, kNumber, kCommon, kPunctuation, kSentenceEnd };

struct QuestionSettings {
  std::vector<uint8_t> kinds;
  std::vector<uint8_t> rarities;  // For each token, its information in whole bits.
  int32_t mask_id;
  int longest;  // The most tokens in a question.
};

struct Question {
  std::vector<int32_t> ids;
  Stretch passage;  // The block, or a part of it.
  Stretch answer;   // In the passage. It is empty if the block has no word to ask for.
  Stretch read;     // All the text that was looked at.
};

class QuestionMaker {
 public:
  explicit QuestionMaker(QuestionSettings settings);

  // All follows from `key`.
  Question make(const StoreView& store, Stretch block, uint64_t key) const;

  int longest() const { return settings_.longest; }

 private:
  QuestionSettings settings_;
};

}  // namespace spanbert
