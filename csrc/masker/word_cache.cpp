#include "word_cache.h"

#include <algorithm>
#include <functional>
#include <stdexcept>

namespace spanbert {
namespace {

// These keep the cache under about ten megabytes.
constexpr size_t kMostEntries = 200'000, kMostBytes = 1 << 21;

// Whether `text`, which is not empty, ends with white space or a control character.
bool ends_with_space(std::string_view text) {
  const auto back = [text](size_t i) -> uint32_t {
    return i < text.size() ? static_cast<uint8_t>(text[text.size() - 1 - i]) : 0;
  };
  if (back(0) < 0x80) return back(0) <= ' ';
  const uint32_t two = back(1) << 8 | back(0), three = back(2) << 16 | two;
  return two == 0xc285 || two == 0xc2a0 || three == 0xe19a80 ||
         (three >= 0xe28080 && three <= 0xe2808a) || three == 0xe280a8 || three == 0xe280a9 ||
         three == 0xe280af || three == 0xe2819f || three == 0xe38080;
}

}  // namespace

std::string_view WordCache::spelling(size_t entry) const {
  const size_t first = spelling_offsets_[entry];
  return {spellings_.data() + first, spelling_offsets_[entry + 1] - first};
}

uint32_t& WordCache::slot_of(std::string_view word) {
  for (size_t hash = std::hash<std::string_view>()(word);; ++hash) {
    uint32_t& slot = slots_[hash & (slots_.size() - 1)];
    if (slot == 0 || spelling(slot - 1) == word) return slot;
  }
}

uint32_t WordCache::entry_of(std::string_view word) {
  if (2 * size() >= slots_.size()) {
    slots_.assign(std::max<size_t>(1024, 2 * slots_.size()), 0);
    for (uint32_t entry = 0; entry < size(); ++entry) slot_of(spelling(entry)) = entry + 1;
  }
  uint32_t& slot = slot_of(word);
  if (slot == 0) {
    spellings_ += word;
    spelling_offsets_.push_back(spellings_.size());
    slot = static_cast<uint32_t>(size());
  }
  return slot - 1;
}

void WordCache::split(const std::vector<std::string_view>& texts) {
  if (size() > kMostEntries || spellings_.size() > kMostBytes) clear();
  words_.clear();
  text_ends_.clear();
  for (const std::string_view text : texts) {
    size_t first = 0;
    for (size_t i = 1; i <= text.size(); ++i) {
      if (i == text.size() ||
          ((text[i] == ' ' || text[i] == '\n') && !ends_with_space(text.substr(0, i)))) {
        words_.push_back(entry_of(text.substr(first, i - first)));
        first = i;
      }
    }
    text_ends_.push_back(words_.size());
  }
}

std::vector<std::string_view> WordCache::new_words() const {
  std::vector<std::string_view> words;
  for (size_t entry = known_.offsets.size() - 1; entry < size(); ++entry)
    words.push_back(spelling(entry));
  return words;
}

PackedIds WordCache::join(const PackedIds& learned) {
  const std::vector<int64_t>& offsets = learned.offsets;
  if (offsets.size() != size() + 2 - known_.offsets.size() || offsets.front() != 0 ||
      offsets.back() != static_cast<int64_t>(learned.ids.size()) ||
      !std::is_sorted(offsets.begin(), offsets.end())) {
    throw std::invalid_argument("the ids do not fit the new words");
  }
  for (size_t i = 1; i < offsets.size(); ++i)
    known_.offsets.push_back(static_cast<int64_t>(known_.ids.size()) + offsets[i]);
  known_.ids.insert(known_.ids.end(), learned.ids.begin(), learned.ids.end());

  PackedIds joined;
  size_t word = 0;
  for (const size_t end : text_ends_) {
    for (; word < end; ++word) {
      const int64_t* const range = &known_.offsets[words_[word]];
      for (int64_t i = range[0]; i < range[1]; ++i) joined.ids.push_back(known_.ids[i]);
    }
    joined.offsets.push_back(static_cast<int64_t>(joined.ids.size()));
  }
  return joined;
}

void WordCache::clear() { *this = WordCache(); }

}  // namespace spanbert
