#include "piece_table.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace spanbert {
namespace {

std::vector<uint8_t> flags_of(const std::vector<uint8_t>& classes, uint8_t flag) {
  std::vector<uint8_t> flags(classes.size());
  for (size_t id = 0; id < classes.size(); ++id) flags[id] = (classes[id] & flag) != 0;
  return flags;
}

// The flags of up to 64 ids, as bits. Plain loads in short chains beat a vector gather here.
uint64_t look_up(const uint8_t* flags, const int64_t* ids, int count) {
  uint64_t bits = 0;
  for (; count % 8 != 0; --count) bits = 2 * bits + flags[ids[count - 1]];
  for (const int64_t* eight = ids + count; eight != ids;) {
    eight -= 8;
    const auto pair = [&](int i) { return flags[eight[i]] + 2u * flags[eight[i + 1]]; };
    bits = bits << 8 | ((pair(0) + 4 * pair(2)) + 16 * (pair(4) + 4 * pair(6)));
  }
  return bits;
}

}  // namespace

PieceTable::PieceTable(const std::vector<uint8_t>& classes, const VectorPath& path)
    : special_(flags_of(classes, kSpecial)),
      starts_(flags_of(classes, kStartsWord)),
      ends_(flags_of(classes, kEndsWord)),
      path_(path) {
  if (classes.size() > INT32_MAX) throw std::invalid_argument("the vocabulary is too large");
  if (std::count(ends_.begin(), ends_.end(), 1) == 0) ends_.clear();
  for (uint32_t id = 0, run = 0; id < special_.size(); ++id) {
    run = special_[id] ? 0 : run + 1;
    if (run > ordinary_.count) ordinary_ = {id + 1 - run, run};
  }
}

template <typename In, typename Out>
void PieceTable::read_with(Copy<In, Out> copy_ids, const In* ids, int length, Out* copy,
                           Row& row) const {
  row.length = length;
  copy_ids(ids, length, ordinary_, copy, row.specials.data());
  for (int word = 0; word < words_for_bits(length); ++word) {
    uint64_t specials = 0;
    for (uint64_t rest = row.specials[word]; rest != 0; rest &= rest - 1) {
      const int bit = __builtin_ctzll(rest);
      const auto id = static_cast<In>(copy[64 * word + bit]);
      if (static_cast<uint64_t>(id) >= special_.size()) {
        throw std::invalid_argument(
            "the id " + std::to_string(id) + " at position " + std::to_string(64 * word + bit) +
            " is outside the vocabulary of " + std::to_string(special_.size()) + " pieces");
      }
      specials |= uint64_t{special_[id]} << bit;
    }
    row.specials[word] = specials;
  }
}

void PieceTable::read(const int64_t* ids, int length, int64_t* copy, Row& row) const {
  read_with(path_.copy_padded, ids, length, copy, row);
}

void PieceTable::read(const uint16_t* ids, int length, int32_t* copy, Row& row) const {
  read_with(path_.copy_narrow, ids, length, copy, row);
}

void PieceTable::read(const uint32_t* ids, int length, int32_t* copy, Row& row) const {
  read_with(path_.copy_wide, ids, length, copy, row);
}

void PieceTable::find_word_starts(const int64_t* copy, Row& row) const {
  uint64_t ended = 1;
  for (int base = 0; base < row.length; base += 64) {
    const int count = std::min(64, row.length - base);
    uint64_t starts = look_up(starts_.data(), copy + base, count);
    if (!ends_.empty()) {
      const uint64_t ends = look_up(ends_.data(), copy + base, count);
      starts |= (ends << 1 | ended) & (~0ull >> (64 - count));
      ended = ends >> 63;
    }
    row.starts[base / 64] = starts;
  }
}

}  // namespace spanbert
