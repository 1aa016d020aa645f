#include "questions.h"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>

#include "hash.h"

namespace spanbert {
namespace {

// If the same text comes to give other questions, raise `VERSION` in data/questions.py.
// The answer:
constexpr int kWordsInAChunk = 4;
constexpr int kPercentCut = 15;     // Only a part of a chunk is asked for.
constexpr int kPercentJoined = 25;  // It runs on into the next chunk, if that is near.
constexpr int kWidestGap = 2, kMostWordsJoined = 10;
// Another occurrence of it:
constexpr int kPercentRecurring = 50;
constexpr int kTokensAround = 2048;  // How far from its block one is looked for.
constexpr int kFewestAnswersTried = 2, kMostAnswersTried = 16, kMostOccurrences = 32;
// The question:
constexpr int kWordsAround = 12;                              // To either side of the span.
constexpr int kLeastPercentKept = 40, kMostPercentKept = 80;  // Another sentence keeps the most.
constexpr int kPercentTurned = 30;  // The words after the span come first.
constexpr int kFarthestMove = 3, kMostStrayWords = 2;
constexpr int kPercentBlankInPlace = 40, kPercentBlankInFront = 40;

class Draws {
 public:
  explicit Draws(uint64_t key) : key_(key) {}

  int below(int bound) {
    return spanbert::below(static_cast<uint32_t>(derive_key(key_, count_++)), bound);
  }
  bool chance(int percent) { return below(100) < percent; }

 private:
  uint64_t key_, count_ = 0;
};

struct Word {
  int first, end;  // Among a text's tokens.
  TokenKind kind;
  int rarity;
  uint64_t hash;

  bool is_content() const { return kind <= kNumber; }
};

// The words [first, end) of a text.
struct Words {
  int first, end;
};

// A stretch of a store, as words. A punctuation mark is a word of its own, unless it is in a
// number.
struct Text {
  Text(const StoreView& store, Stretch stretch, const QuestionSettings& settings) {
    if (store.narrow_tokens) {
      ids.assign(store.narrow_tokens + stretch.first, store.narrow_tokens + stretch.end);
    } else {
      ids.assign(store.wide_tokens + stretch.first, store.wide_tokens + stretch.end);
    }
    for (const uint32_t id : ids) {
      if (id >= settings.kinds.size())
        throw std::invalid_argument("an id is not in the vocabulary");
    }
    const int length = stretch.length();
    const auto kind_at = [&](int i) {
      return i >= 0 && i < length ? TokenKind{settings.kinds[ids[i]]} : kPunctuation;
    };
    const auto joins_numbers = [&](int i) {
      return kind_at(i) >= kPunctuation && kind_at(i - 1) == kNumber && kind_at(i + 1) == kNumber;
    };
    words.reserve(length);
    for (int i = 0; i < length; ++i) {
      const bool is_parted = kind_at(i) >= kPunctuation || kind_at(i - 1) >= kPunctuation ||
                             store.starts_word(stretch.first + i);
      if (is_parted && !joins_numbers(i) && !joins_numbers(i - 1)) {
        words.push_back({i, i, kind_at(i), 0, 0});
      } else if (words.back().kind == kCommon) {
        words.back().kind = kContent;
      }
      Word& word = words.back();
      word.end = i + 1;
      word.rarity = std::max<int>(word.rarity, settings.rarities[ids[i]]);
      word.hash = word.hash * 0x9e3779b97f4a7c15ull + ids[i] + 1;
    }
  }

  // The words that lie wholly in the tokens [first, end).
  Words words_in(int64_t first, int64_t end) const {
    const auto count = [this](auto is_before) {
      return static_cast<int>(std::partition_point(words.begin(), words.end(), is_before) -
                              words.begin());
    };
    return {count([first](const Word& word) { return word.first < first; }),
            count([end](const Word& word) { return word.end <= end; })};
  }

  // The span's sentence, as far as a question looks to either side.
  Words around(Words span, Words limits, int reach) const {
    Words found = span;
    const int first = std::max(limits.first, span.first - reach);
    const int end = std::min(limits.end, span.end + reach);
    while (found.first > first && words[found.first - 1].kind != kSentenceEnd) --found.first;
    while (found.end < end && words[found.end].kind != kSentenceEnd) ++found.end;
    return found;
  }

  int rarity(Words span) const {
    int highest = 0;
    for (int i = span.first; i < span.end; ++i) highest = std::max(highest, words[i].rarity);
    return highest + 2 * std::min(span.end - span.first, 3);
  }

  bool recurs_at(Words span, int first) const {
    for (int i = 0; i < span.end - span.first; ++i) {
      if (words[first + i].hash != words[span.first + i].hash) return false;
    }
    return true;
  }

  std::vector<int32_t> ids;
  std::vector<Word> words;
};

// A span with the words around it.
struct Mention {
  Words span, context;

  bool surrounds(int word) const { return word < span.first || word >= span.end; }
};

// The runs of content words. Between common words and punctuation, most are names, numbers and
// nouns.
std::vector<Words> chunks_in(const Text& text, Words limits) {
  std::vector<Words> chunks;
  for (int i = limits.first; i < limits.end; ++i) {
    if (!text.words[i].is_content()) continue;
    if (chunks.empty() || chunks.back().end < i) chunks.push_back({i, i});
    chunks.back().end = i + 1;
  }
  return chunks;
}

struct Asker {
  const Text& text;
  const QuestionSettings& settings;
  Words block;
  std::vector<Words> chunks;
  Draws draws;

  Mention mention(Words span, Words limits) const {
    return {span, text.around(span, limits, kWordsAround)};
  }

  // The rarer of two chunks, whole, cut or lengthened.
  Words draw_answer() {
    const int count = static_cast<int>(chunks.size());
    int number = draws.below(count);
    const int rival = draws.below(count);
    if (text.rarity(chunks[rival]) > text.rarity(chunks[number])) number = rival;
    Words answer = chunks[number];
    if (answer.end - answer.first > kWordsInAChunk || draws.chance(kPercentCut)) {
      const int length = 1 + draws.below(std::min(kWordsInAChunk, answer.end - answer.first));
      answer.first += draws.below(answer.end - answer.first - length + 1);
      return {answer.first, answer.first + length};
    }
    for (; number + 1 < count && draws.chance(kPercentJoined); ++number) {
      const Words next = chunks[number + 1];
      if (next.first - answer.end > kWidestGap || next.end - answer.first > kMostWordsJoined) break;
      if (text.around(answer, block, kWidestGap + 1).end <= next.first) break;
      answer.end = next.end;
    }
    return answer;
  }

  // The rarities of the content words that are around both.
  int overlap(const Mention& one, const Mention& other) const {
    int shared = 0;
    for (int i = one.context.first; i < one.context.end; ++i) {
      if (!one.surrounds(i) || !text.words[i].is_content()) continue;
      for (int j = other.context.first; j < other.context.end; ++j) {
        if (other.surrounds(j) && text.words[j].hash == text.words[i].hash) {
          shared += text.words[i].rarity;
          break;
        }
      }
    }
    return shared;
  }

  // An answer, and another occurrence of it in a sentence that has words in common with its own.
  std::optional<std::pair<Mention, Mention>> find_recurring() {
    const Words all{0, static_cast<int>(text.words.size())};
    std::optional<std::pair<Mention, Mention>> best;
    int most = 0;
    for (int attempt = 0; attempt < kMostAnswersTried && (attempt < kFewestAnswersTried || !best);
         ++attempt) {
      const Mention answer = mention(draw_answer(), block);
      const int length = answer.span.end - answer.span.first;
      for (int first = 0, seen = 0; first + length <= all.end && seen < kMostOccurrences; ++first) {
        if (!text.recurs_at(answer.span, first)) continue;
        ++seen;
        const Mention other = mention({first, first + length}, all);
        if (other.context.first < answer.context.end && answer.context.first < other.context.end) {
          continue;
        }
        if (const int shared = overlap(answer, other); shared > most) {
          most = shared;
          best = {answer, other};
        }
      }
    }
    return best;
  }

  // The words around a span: thinned, shuffled, and mixed with others, so that copying is not
  // enough.
  std::vector<int32_t> wording(const Mention& source, bool is_own) {
    struct Item {
      int place, word;
    };
    constexpr int kBlank = -1, kStep = 16;
    const auto [first, end] = source.context;
    const int kept = is_own
                         ? kLeastPercentKept + draws.below(kMostPercentKept - kLeastPercentKept + 1)
                         : kMostPercentKept;
    const int turn = draws.chance(kPercentTurned) ? end - first : 0;
    const auto place_of = [&](int word) {
      const int place = word - first + (word < source.span.first ? turn : 0);
      return kStep * place + draws.below(1 + kStep * kFarthestMove);
    };
    std::vector<Item> items;
    for (int attempt = 0, content = 0; attempt < 4 && content < 2; ++attempt) {
      items.clear();
      content = 0;
      for (int i = first; i < end; ++i) {
        if (!source.surrounds(i) || text.words[i].kind >= kPunctuation || !draws.chance(kept))
          continue;
        items.push_back({place_of(i), i});
        content += text.words[i].is_content();
      }
    }
    for (int left = draws.below(kMostStrayWords + 1); left > 0; --left) {
      const int word = block.first + draws.below(block.end - block.first);
      if (source.surrounds(word))
        items.push_back({place_of(first + draws.below(end - first)), word});
    }
    const int form = draws.below(100);
    if (form < kPercentBlankInPlace + kPercentBlankInFront) {
      items.push_back({form < kPercentBlankInPlace ? place_of(source.span.first) : -1, kBlank});
    }
    std::stable_sort(items.begin(), items.end(), [](Item a, Item b) { return a.place < b.place; });
    std::vector<int32_t> ids;
    for (const Item item : items) {
      const int32_t *from = &settings.mask_id, *to = from + 1;
      if (item.word != kBlank) {
        from = text.ids.data() + text.words[item.word].first;
        to = text.ids.data() + text.words[item.word].end;
      }
      if (static_cast<int>(ids.size() + (to - from)) <= settings.longest)
        ids.insert(ids.end(), from, to);
    }
    return ids;
  }
};

}  // namespace

QuestionMaker::QuestionMaker(QuestionSettings settings) : settings_(std::move(settings)) {
  const auto is_known = [](uint8_t kind) { return kind <= kSentenceEnd; };
  if (settings_.kinds.size() != settings_.rarities.size() || settings_.longest < 1 ||
      !std::all_of(settings_.kinds.begin(), settings_.kinds.end(), is_known)) {
    throw std::invalid_argument("the settings of the questions do not fit together");
  }
}

Question QuestionMaker::make(const StoreView& store, Stretch block, uint64_t key) const {
  Draws draws(key);
  const bool seeks_recurring = draws.chance(kPercentRecurring);
  Stretch read = block;
  if (seeks_recurring) {
    const Stretch document = store.document_around(block);
    read.first = std::max(document.first, block.first - kTokensAround);
    read.end = std::min(document.end, block.end + kTokensAround);
  }
  const Text text(store, read, settings_);
  const Words words = text.words_in(block.first - read.first, block.end - read.first);
  Asker asker{text, settings_, words, chunks_in(text, words), draws};
  if (asker.chunks.empty()) return {{}, block, {block.store, block.first, block.first}, read};

  const auto tokens_of = [&](Words span) -> Stretch {
    return {block.store, read.first + text.words[span.first].first,
            read.first + text.words[span.end - 1].end};
  };
  if (const auto found = seeks_recurring ? asker.find_recurring() : std::nullopt) {
    const Stretch answer = tokens_of(found->first.span), source = tokens_of(found->second.context);
    // The passage stops short of the question's own sentence.
    if (source.first < answer.first) {
      block.first = std::max(block.first, source.end);
    } else {
      block.end = std::min(block.end, source.first);
    }
    return {asker.wording(found->second, false), block, answer, read};
  }
  const Mention answer = asker.mention(asker.draw_answer(), words);
  return {asker.wording(answer, true), block, tokens_of(answer.span), read};
}

}  // namespace spanbert
