#include "segment_pairs.h"

#include <algorithm>

#include "hash.h"

namespace spanbert {
namespace {

// If one document is nearly all of the corpus, these may find no other.
constexpr uint64_t kTries = 64;
enum Label : uint64_t { kCut = kTries, kCoin };

// A word start inside the block, or its end if there is none.
int64_t draw_cut(const StoreView& store, Stretch block, uint32_t draw) {
  uint32_t starts = 0;
  for (int64_t i = block.first + 1; i < block.end; ++i) starts += store.starts_word(i);
  int64_t cut = block.first + 1;
  for (uint32_t left = below(draw, starts); cut < block.end; ++cut) {
    if (store.starts_word(cut) && left-- == 0) break;
  }
  return cut;
}

}  // namespace

SegmentPair draw_pair(const std::vector<StoreView>& stores, const SampleOrder& order, Stretch block,
                      int capacity, uint64_t key) {
  const StoreView& block_store = stores[block.store];
  const int64_t cut = draw_cut(block_store, block, static_cast<uint32_t>(derive_key(key, kCut)));
  const Stretch first{block.store, block.first, cut}, rest{block.store, cut, block.end};
  if (rest.length() > 0 && derive_key(key, kCoin) % 2 == 0) return {first, rest, false};

  const int wanted = rest.length() > 0 ? rest.length() : std::min(8, capacity - first.length());
  const Stretch home = block_store.document_around(block);
  Stretch best{block.store, cut, cut};
  for (uint64_t attempt = 0; attempt < kTries; ++attempt) {
    // Through the order, so that it keeps to the weights, and out of the held-out documents.
    const uint64_t draw = derive_key(key, attempt);
    const Sample place = order.locate(draw >> 16);
    const StoreView& store = stores[place.store];
    Stretch other = store.document_around(store.block(place.store, place.block, capacity));
    if (other.store == home.store && other.first == home.first) continue;
    const int64_t spare = other.end - other.first - wanted;
    const bool stops_short = block.end < home.end, is_long_enough = spare >= stops_short;
    if (stops_short && is_long_enough) {
      other.end -= 1 + static_cast<int64_t>(derive_key(draw, kCut) % static_cast<uint64_t>(spare));
      const int64_t earliest = other.end - wanted;
      while (other.end > earliest && !store.starts_word(other.end)) --other.end;
    }
    other.first = std::max(other.first, other.end - wanted);
    while (other.first < other.end && !store.starts_word(other.first)) ++other.first;
    if (other.length() > best.length()) best = other;
    if (is_long_enough && other.length() > 0) break;
  }
  if (best.length() == 0 && rest.length() > 0) return {first, rest, false};
  return {first, best, true};
}

}  // namespace spanbert
