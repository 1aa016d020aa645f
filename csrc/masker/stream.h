// A sequence's random numbers for one purpose.
#pragma once

#include <cstdint>
#include <vector>

#include "hash.h"
#include "vector_path.h"

namespace spanbert {

enum StreamLabel : uint64_t { kLengths = 1, kStarts, kCorruption };

// Apart from its stream, so that the stream's counters can stay in registers.
using DrawBlock = uint32_t[kDrawBlock];

class Stream {
 public:
  // With thresholds, the stream yields its numbers' ranks among them instead.
  Stream(const VectorPath& path, uint64_t sequence_key, StreamLabel label, DrawBlock& block,
         const std::vector<uint32_t>* thresholds = nullptr)
      : path_(path), key_(mix64(sequence_key + label)), thresholds_(thresholds), block_(block) {
    refill();
  }

  uint32_t peek() const { return block_[used_]; }

  void skip(bool skips) {
    used_ += skips;
    if (used_ == kDrawBlock) refill();
  }

  uint32_t next() {
    const uint32_t draw = peek();
    skip(true);
    return draw;
  }

 private:
  __attribute__((always_inline)) void refill() {
    path_.draw(key_, counter_, block_);
    if (thresholds_) path_.rank(thresholds_->data(), static_cast<int>(thresholds_->size()), block_);
    counter_ += kDrawBlock;
    used_ = 0;
  }

  const VectorPath& path_;
  const uint64_t key_;
  const std::vector<uint32_t>* thresholds_;
  uint32_t counter_ = 0;
  int used_ = 0;
  uint32_t* const block_;
};

// A draw is below this with the given probability.
inline uint64_t threshold_of(double probability) {
  return static_cast<uint64_t>(probability * 0x1p32);
}

}  // namespace spanbert
