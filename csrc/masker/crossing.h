// Coreference's pruning of spans.
#pragma once

#include <cstdint>
#include <vector>

namespace spanbert {

// Takes spans from the best score down, skipping any that crosses one already taken, until there
// are `most`. Nesting is not crossing. Ends are inclusive; ties go to the earlier span, and NaN
// comes last. Returns the spans' numbers, ordered by start and then by end.
std::vector<int64_t> keep_uncrossed(const int64_t* starts, const int64_t* ends, const float* scores,
                                    int64_t spans, int64_t most);

}  // namespace spanbert
