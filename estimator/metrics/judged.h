// What the metrics that compare scores for classes with labels have in common.
#pragma once

#include <cstdint>

#include "scull/estimator/metrics.h"

namespace scull {

// Scores and labels, flattened to one row for each label.
struct Judged {
  Var scores;      // [rows, classes]
  Var wanted;      // [rows]; 0 where the row does not count.
  Var is_counted;  // [rows], bool
  Dim classes;
  Shape shape;  // Of the labels, before they were flattened.

  Var Predicted() const;
  Var LabelsOrNegative() const;
  // How many of the rows that count have each index.
  Var Tally(const Var& index, const Dim& length, const Var& when) const;
  // For each class: its right predictions, all its predictions, and its labels.
  Vars ClassTallies() const;
  Metric ShareOf(const Var& right) const;
};

// `labels` is as SoftmaxCrossEntropy's.
Judged Judge(const Var& scores, const Var& labels, int64_t axis, int64_t ignore_index);

// Each gets the numbers of right predictions, which is above 0, of all predictions, and of labels.
using CountFormula = double (*)(double right, double predicted, double actual);
inline double PrecisionOfCounts(double right, double predicted, double) {
  return right / predicted;
}
inline double RecallOfCounts(double right, double, double actual) { return right / actual; }
inline double F1OfCounts(double right, double predicted, double actual) {
  return 2 * right / (predicted + actual);
}

}  // namespace scull
