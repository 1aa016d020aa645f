// BERT's two segments, for next-sentence prediction.
#pragma once

#include <cstdint>
#include <vector>

#include "sample_order.h"
#include "store_view.h"

namespace spanbert {

struct SegmentPair {
  Stretch first, second;
  bool is_random;
};

// Splits a block at a random word start. Half the time, the second part gives way to text of
// another document. That is as long, to within a word, and ends its document just when the block
// does, so that neither tells the label. A block of one word has no rest, and always gets a random
// one. All follows from `key`.
SegmentPair draw_pair(const std::vector<StoreView>& stores, const SampleOrder& order, Stretch block,
                      int capacity, uint64_t key);

}  // namespace spanbert
