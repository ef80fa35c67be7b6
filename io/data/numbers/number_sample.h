// A NumberSample sees each training value of a number, keeps a bounded sample of them, and chooses
// from it the transforms and the knots. The same values in the same order give the same choice.
#pragma once

#include <cstdint>
#include <vector>

#include "scull/io/data/columns/column.h"
#include "scull/io/datasets/shuffle.h"

namespace scull {

inline constexpr size_t kMostKnots = 33;

class NumberSample {
 public:
  // The samples of a table with many columns are smaller, so that together they take about 64 MiB.
  explicit NumberSample(size_t column_count);

  // `value` is finite.
  void Add(double value);

  int64_t count() const { return count_; }
  // These three are of all values, and not only of the sample. A deviation that float32 cannot
  // divide by, such as 0, is given as 1.
  double mean() const { return mean_; }
  double Deviation() const;
  bool is_constant() const { return distinct_.size() <= 1; }
  // The distance between the values that have a twentieth of all below them, and above them.
  double UsualRange() const;

  // For a feature: centred on the median and scaled by the quartiles, after a logarithm if the
  // values are strongly skewed, and then softly clipped. It has knots.
  NumberValue Robust() const;
  // For a label: centred on the mean and scaled by the deviation.
  NumberValue Standardised() const;

 private:
  std::vector<double> Sorted() const;

  size_t capacity_;
  SeededRandom random_{0, 0};
  int64_t count_ = 0;
  double mean_ = 0, squares_ = 0;  // Welford's running mean and sum of squared deviations.
  double least_ = 0, greatest_ = 0;
  std::vector<double> sample_;
  std::vector<double> distinct_;  // In rising order. It stops growing once it has over kMostKnots.
};

}  // namespace scull
