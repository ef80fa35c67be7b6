// The arithmetic of the metrics that judge the order of a group's rows. retrieval_metrics.h says
// what they mean.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace scull {

struct RankedRow {
  double group = 0;
  double score = 0;
  double relevance = 0;
};

// The rows of one group, from the highest score to the lowest.
using RankedGroup = std::span<const RankedRow>;

// Sorts the rows, none of whose values may be NaN, and returns the groups that have a relevant row.
// The result points into `rows`, and does not depend on the order that they were in.
std::vector<RankedGroup> RelevantGroups(std::vector<RankedRow>& rows);

// What a group adds to a metric, which is the total of the sums over the total of the weights.
struct GroupResult {
  double sum = 0;
  double weight = 1;
};

// Each takes a group that has a relevant row.
GroupResult ReciprocalRankOf(RankedGroup group, int64_t k);
GroupResult NdcgOf(RankedGroup group, int64_t k);
GroupResult PrecisionOf(RankedGroup group, int64_t k);
GroupResult ConcordanceOf(RankedGroup group);

}  // namespace scull
