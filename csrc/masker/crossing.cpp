#include "crossing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <tuple>
#include <utility>

namespace spanbert {

std::vector<int64_t> keep_uncrossed(const int64_t* starts, const int64_t* ends, const float* scores,
                                    int64_t spans, int64_t most) {
  // A heap, since only the first few of the order are ever needed.
  std::vector<std::pair<float, int64_t>> heap(spans);
  int64_t length = 0;
  for (int64_t i = 0; i < spans; ++i) {
    if (starts[i] < 0 || ends[i] < starts[i] || ends[i] >= std::numeric_limits<int32_t>::max()) {
      throw std::invalid_argument("a span must start at 0 or later, and end no earlier");
    }
    length = std::max(length, ends[i] + 1);
    heap[i] = {std::isnan(scores[i]) ? -std::numeric_limits<float>::infinity() : scores[i], -i};
  }
  std::make_heap(heap.begin(), heap.end());

  // Of the spans taken: the latest end of those that start at a place, and the reverse.
  std::vector<int64_t> latest_end(length, -1), earliest_start(length, length), kept;
  for (; !heap.empty() && static_cast<int64_t>(kept.size()) < most; heap.pop_back()) {
    std::pop_heap(heap.begin(), heap.end());
    const int64_t span = -heap.back().second, start = starts[span], end = ends[span];
    bool crosses = false;
    for (int64_t place = start; place < end && !crosses; ++place) {
      crosses = earliest_start[place] < start || latest_end[place + 1] > end;
    }
    if (crosses) continue;
    kept.push_back(span);
    latest_end[start] = std::max(latest_end[start], end);
    earliest_start[end] = std::min(earliest_start[end], start);
  }
  std::sort(kept.begin(), kept.end(), [&](int64_t a, int64_t b) {
    return std::tie(starts[a], ends[a], a) < std::tie(starts[b], ends[b], b);
  });
  return kept;
}

}  // namespace spanbert
