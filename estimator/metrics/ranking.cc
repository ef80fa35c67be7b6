#include "scull/estimator/metrics/ranking.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace scull {
namespace {

bool HasBothKinds(const Sweep& sweep) {
  return !sweep.empty() && sweep.back().positives > 0 && sweep.back().negatives > 0;
}

}  // namespace

Sweep SweepOf(std::vector<ScoredRow> rows) {
  if (std::ranges::any_of(rows, [](const ScoredRow& row) { return std::isnan(row.score); }))
    return {};
  std::ranges::sort(rows, std::greater(), &ScoredRow::score);
  RowsAbove above;
  Sweep sweep = {above};
  for (size_t i = 0; i < rows.size(); ++i) {
    ++(rows[i].is_positive ? above.positives : above.negatives);
    if (i + 1 == rows.size() || rows[i + 1].score != rows[i].score) sweep.push_back(above);
  }
  return sweep;
}

double RocArea(const Sweep& sweep) {
  if (!HasBothKinds(sweep)) return std::nan("");
  const RowsAbove all = sweep.back();
  double area = 0;
  for (size_t i = 1; i < sweep.size(); ++i) {
    const RowsAbove before = sweep[i - 1], after = sweep[i];
    const double width = (after.negatives - before.negatives) / all.negatives;
    area += width * (after.positives + before.positives) / (2 * all.positives);
  }
  return area;
}

double AveragePrecision(const Sweep& sweep) {
  if (!HasBothKinds(sweep)) return std::nan("");
  double area = 0;
  for (size_t i = 1; i < sweep.size(); ++i) {
    const RowsAbove before = sweep[i - 1], after = sweep[i];
    const double recalled = (after.positives - before.positives) / sweep.back().positives;
    if (recalled > 0) area += recalled * after.positives / (after.positives + after.negatives);
  }
  return area;
}

double MeanArea(const std::vector<double>& areas) {
  double sum = 0, count = 0;
  for (const double area : areas) {
    if (std::isnan(area)) continue;
    sum += area;
    ++count;
  }
  return count == 0 ? std::nan("") : sum / count;
}

}  // namespace scull
