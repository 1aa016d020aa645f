#include "sample_order.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "hash.h"

namespace spanbert {
namespace {

// No sample has a number near this, so an epoch's order is unrelated to any of its masks.
constexpr uint64_t kOrderLabel = UINT64_MAX;

// The value at `position` of the permutation of [0, size) that `key` selects.
uint64_t permute(uint64_t key, uint64_t position, uint64_t size) {
  // A Feistel network permutes a power of four; repeating it until the value falls below `size`
  // (cycle walking) permutes [0, size). Narrow halves mix badly, so they have at least four bits.
  constexpr int kRounds = 8;
  int half_bits = 4;
  while (half_bits < 32 && size > 1ull << (2 * half_bits)) ++half_bits;
  const uint64_t half_mask = (1ull << half_bits) - 1;
  do {
    uint64_t left = position >> half_bits, right = position & half_mask;
    for (uint64_t round = 0; round < kRounds; ++round) {
      left ^= mix64(key ^ (round << 32 | right)) & half_mask;
      std::swap(left, right);
    }
    position = left << half_bits | right;
  } while (position >= size);
  return position;
}

// How many of the first `samples` go to a source with this share.
uint64_t portion(uint64_t samples, uint64_t share) {
  return (samples >> 32) * share + ((samples & UINT32_MAX) * share >> 32);
}

}  // namespace

SampleOrder::SampleOrder(std::vector<Source> sources, uint64_t seed)
    : shuffles_(sources.size()), seed_(seed) {
  if (sources.empty()) throw std::invalid_argument("there is no source");
  double weight_from_here = 0;
  for (size_t i = sources.size(); i-- > 0;) {
    const double weight = sources[i].weight;
    if (!(weight > 0 && weight < 1e300)) throw std::invalid_argument("a weight is out of range");
    Shuffle& shuffle = shuffles_[i];
    weight_from_here += weight;
    shuffle.share = static_cast<uint64_t>(weight / weight_from_here * 0x1p32);
    shuffle.runs = std::move(sources[i].runs);
    uint64_t blocks = 0;
    for (const BlockRun& run : shuffle.runs)
      shuffle.run_ends.push_back(blocks += run.end - run.first);
    if (blocks == 0) throw std::invalid_argument("a source holds no block");
  }
}

Sample SampleOrder::locate(uint64_t sample) const {
  // Each source takes evenly spaced samples from those left, so every batch is near the weights.
  size_t source = 0;
  for (;; ++source) {
    const uint64_t share = shuffles_[source].share, earlier = portion(sample, share);
    if (portion(sample + 1, share) != earlier) {  // Always so for the last, whose share is whole.
      sample = earlier;
      break;
    }
    sample -= earlier;
  }
  const auto& [runs, ends, share] = shuffles_[source];
  const uint64_t epoch = sample / ends.back();
  const uint64_t key = derive_key(derive_key(seed_, epoch), kOrderLabel - source);
  const uint64_t position = permute(key, sample % ends.back(), ends.back());
  const size_t run = std::upper_bound(ends.begin(), ends.end(), position) - ends.begin();
  return {runs[run].store, runs[run].end - static_cast<int64_t>(ends[run] - position), epoch};
}

}  // namespace spanbert
