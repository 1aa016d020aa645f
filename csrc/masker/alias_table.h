// Draws from a fixed discrete distribution in constant time (Walker's alias method).
#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "hash.h"

namespace spanbert {

class AliasTable {
 public:
  explicit AliasTable(const std::vector<double>& weights) {
    // Outcomes of weight zero get no bucket, so that rounding can never produce one.
    double total = 0;
    for (uint32_t id = 0; id < weights.size(); ++id) {
      if (weights[id] > 0) {
        buckets_.push_back({UINT32_MAX, {id, id}});
        total += weights[id];
      }
    }
    if (buckets_.empty()) throw std::invalid_argument("no ordinary token has a count above zero");

    std::vector<double> fill(buckets_.size());
    std::vector<uint32_t> under, over;
    for (uint32_t i = 0; i < buckets_.size(); ++i) {
      fill[i] = weights[buckets_[i].outcomes[0]] / total * static_cast<double>(buckets_.size());
      (fill[i] < 1 ? under : over).push_back(i);
    }
    while (!under.empty() && !over.empty()) {
      const uint32_t taker = under.back(), giver = over.back();
      under.pop_back();
      buckets_[taker].threshold = static_cast<uint32_t>(fill[taker] * 0x1p32);
      buckets_[taker].outcomes[1] = buckets_[giver].outcomes[0];
      fill[giver] -= 1 - fill[taker];
      if (fill[giver] < 1) {
        over.pop_back();
        under.push_back(giver);
      }
    }
  }

  uint32_t sample(uint64_t draw) const {
    const Bucket& bucket = buckets_[below(draw >> 32, static_cast<uint32_t>(buckets_.size()))];
    // No branch, so that the cache misses of successive draws overlap.
    return bucket.outcomes[static_cast<uint32_t>(draw) >= bucket.threshold];
  }

 private:
  struct Bucket {
    uint32_t threshold, outcomes[2];  // Its own outcome, and its alias.
  };
  std::vector<Bucket> buckets_;
};

}  // namespace spanbert
