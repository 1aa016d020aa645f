// Which block is sample n: a pure function of the seed and n, with no stored order.
#pragma once

#include <cstdint>
#include <vector>

namespace spanbert {

// The blocks [first, end) of one store.
struct BlockRun {
  int64_t store, first, end;
};

// Blocks that are shuffled together. Its weight is its share of the samples, among all sources'.
struct Source {
  std::vector<BlockRun> runs;
  double weight;
};

struct Sample {
  int64_t store, block;
  uint64_t epoch;  // Each source has its own.
};

class SampleOrder {
 public:
  SampleOrder(std::vector<Source> sources, uint64_t seed);

  Sample locate(uint64_t sample) const;

 private:
  struct Shuffle {
    std::vector<BlockRun> runs;
    std::vector<uint64_t> run_ends;  // The blocks in each run and those before it.
    uint64_t share;  // Of the samples that earlier sources leave, in units of 2^-32.
  };

  std::vector<Shuffle> shuffles_;
  uint64_t seed_;
};

}  // namespace spanbert
