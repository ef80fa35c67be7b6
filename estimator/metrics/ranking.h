// The ROC and precision-recall curves both come from a sweep: a threshold falls from the highest
// score to the lowest, and the rows at or above it are counted. The metrics and the report take
// their areas from here.
#pragma once

#include <vector>

namespace scull {

struct ScoredRow {
  double score = 0;
  bool is_positive = false;
};

struct RowsAbove {
  double positives = 0, negatives = 0;
};

// It starts with no rows and ends with all of them. Rows with the same score enter together.
using Sweep = std::vector<RowsAbove>;

// Empty if a score is NaN.
Sweep SweepOf(std::vector<ScoredRow> rows);

// Both follow scikit-learn, and are NaN unless there are positive and negative rows.
double RocArea(const Sweep& sweep);
double AveragePrecision(const Sweep& sweep);
// The mean of those areas that are defined.
double MeanArea(const std::vector<double>& areas);

}  // namespace scull
