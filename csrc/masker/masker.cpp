#include "masker.h"

#include <cstring>
#include <stdexcept>
#include <string>
#include <utility>

#include "hash.h"
#include "stream.h"

namespace spanbert {
namespace {

std::vector<double> without_specials(std::vector<double> counts,
                                     const std::vector<uint8_t>& classes) {
  if (counts.size() != classes.size()) {
    throw std::invalid_argument("there are " + std::to_string(counts.size()) +
                                " token counts for a vocabulary of " +
                                std::to_string(classes.size()));
  }
  for (size_t id = 0; id < counts.size(); ++id) {
    if (!(counts[id] >= 0 && counts[id] < 0x1p64)) {
      throw std::invalid_argument("the count of token " + std::to_string(id) +
                                  " is negative or not finite");
    }
    if (classes[id] & kSpecial) counts[id] = 0;
  }
  return counts;
}

// Writes a unit's positions, and some more: a loop of the unit's own length would mispredict.
void write_positions(Span unit, int32_t* list) {
  using Four = int32_t __attribute__((vector_size(16)));
  Four positions = Four{0, 1, 2, 3} + unit.first;
  for (int left = unit.end - unit.first; left > 0; left -= kPositionsAtOnce) {
    for (int i = 0; i < kPositionsAtOnce; i += 4, list += 4, positions += 4) {
      std::memcpy(list, &positions, sizeof positions);
    }
  }
}

void merge_touching_units(Sequence& sequence) {
  int runs = 0;
  for (int i = 0; i < sequence.unit_count; ++i) {
    if (runs > 0 && sequence.units[runs - 1].end == sequence.units[i].first) {
      sequence.units[runs - 1].end = sequence.units[i].end;
    } else {
      sequence.units[runs++] = sequence.units[i];
    }
  }
  sequence.unit_count = runs;
}

}  // namespace

Masker::Masker(const std::vector<uint8_t>& classes, std::vector<double> counts, int32_t mask_id,
               const Settings& settings, uint64_t seed, const VectorPath& path)
    : token_table_(classes, path),
      scheme_(settings, path),
      replacements_(without_specials(std::move(counts), classes)),
      mask_id_(mask_id),
      seed_(seed),
      path_(path) {
  if (static_cast<uint32_t>(mask_id) >= classes.size()) {
    throw std::invalid_argument("the mask id is outside the vocabulary");
  }
  for (const double share : {settings.mask_share, settings.random_share}) {
    if (!(share >= 0 && share <= 1)) throw std::invalid_argument("a share is out of range");
  }
  mask_below_ = threshold_of(settings.mask_share);
  random_below_ = threshold_of(settings.mask_share + settings.random_share);
}

template <typename Id>
void Masker::mask(uint64_t epoch, uint64_t sample, Sequence& sequence, Id* ids) const {
  const uint64_t key = derive_key(derive_key(seed_, epoch), sample);
  DrawBlock block;
  Stream draws(path_, key, kCorruption, block);
  scheme_.choose_units(key, sequence);

  int32_t *const to_mask = sequence.positions.data(), *const to_replace = sequence.order.data();
  int masked = 0, replaced = 0;
  for (int i = 0, count = sequence.unit_count; i < count; ++i) {
    const Span unit = sequence.units[i];
    const uint32_t kind = draws.next();
    const int is_masked = kind < mask_below_, is_replaced = (kind < random_below_) - is_masked;
    int32_t* const lists[] = {to_replace + replaced, to_mask + masked};
    write_positions(unit, lists[is_masked]);
    masked += is_masked * (unit.end - unit.first);
    replaced += is_replaced * (unit.end - unit.first);
  }
  for (int i = 0; i < replaced; ++i) {
    ids[to_replace[i]] = static_cast<Id>(replacements_.sample(mix64(key - i)));
  }
  const Id mask_id = mask_id_;
#pragma GCC unroll 4
  for (int i = 0; i < masked; ++i) ids[to_mask[i]] = mask_id;
  if (scheme_.units_may_touch()) merge_touching_units(sequence);
}

template void Masker::mask(uint64_t, uint64_t, Sequence&, int32_t*) const;
template void Masker::mask(uint64_t, uint64_t, Sequence&, int64_t*) const;

}  // namespace spanbert
