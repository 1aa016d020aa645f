// Remembers the ids of the words that a tokenizer has seen, so that it need only see new ones.
// A word here is a run of white space with the other characters after it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace spanbert {

// Sequences end to end: where each one starts, and where the last one ends.
struct PackedIds {
  std::vector<uint32_t> ids;
  std::vector<int64_t> offsets{0};
};

class WordCache {
 public:
  // Splits UTF-8 texts into words. A full cache is emptied first.
  void split(const std::vector<std::string_view>& texts);
  // Those of the words whose ids are not known, each once.
  std::vector<std::string_view> new_words() const;
  // Takes the new words' ids, and returns those of the texts.
  PackedIds join(const PackedIds& learned);
  void clear();

 private:
  size_t size() const { return spelling_offsets_.size() - 1; }
  std::string_view spelling(size_t entry) const;
  uint32_t& slot_of(std::string_view word);
  uint32_t entry_of(std::string_view word);

  std::string spellings_;
  std::vector<size_t> spelling_offsets_{0};
  PackedIds known_;
  std::vector<uint32_t> slots_;    // Open addressing: an entry's number plus one, or zero.
  std::vector<uint32_t> words_;    // The entries of the last texts,
  std::vector<size_t> text_ends_;  // and where each text ends among them.
};

}  // namespace spanbert
