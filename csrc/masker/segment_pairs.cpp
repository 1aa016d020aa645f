#include "segment_pairs.h"

#include <algorithm>
#include <utility>

#include "hash.h"

namespace spanbert {
namespace {

// If one document is nearly all of the corpus, these may find no other.
constexpr uint64_t kTries = 64;
enum Label : uint64_t { kCut = kTries, kCoin };

int64_t document_of(const StoreView& store, int64_t token) {
  const int64_t* offsets = store.document_offsets;
  return std::upper_bound(offsets, offsets + store.documents, token) - offsets;
}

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
  const StoreView& own = stores[block.store];
  const int64_t cut = draw_cut(own, block, static_cast<uint32_t>(derive_key(key, kCut)));
  const Stretch first{block.store, block.first, cut}, rest{block.store, cut, block.end};
  if (rest.length() > 0 && derive_key(key, kCoin) % 2 == 0) return {first, rest, false};

  const int wanted = rest.length() > 0 ? rest.length() : std::min(8, capacity - first.length());
  const int64_t document = document_of(own, block.first);
  Stretch best{block.store, cut, cut};
  for (uint64_t attempt = 0; attempt < kTries; ++attempt) {
    // Through the order, so that it keeps to the weights, and out of the held-out documents.
    const Sample place = order.locate(derive_key(key, attempt) >> 16);
    const StoreView& store = stores[place.store];
    Stretch other = store.block(place.store, place.block, capacity);
    if (place.store == block.store && document_of(store, other.first) == document) continue;
    const bool is_long_enough = other.length() >= wanted;
    other.first = std::max(other.first, other.end - wanted);
    while (other.first < other.end && !store.starts_word(other.first)) ++other.first;
    if (other.length() > best.length()) best = other;
    if (is_long_enough && other.length() > 0) break;
  }
  if (best.length() == 0 && rest.length() > 0) return {first, rest, false};
  return {first, best, true};
}

}  // namespace spanbert
