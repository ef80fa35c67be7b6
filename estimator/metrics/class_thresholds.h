// ClassThresholds gives the exact sweep (ranking.h) of every class against the rest, in memory that
// grows with the rows plus the classes, and not with their product.
//
// The areas under a class's curves depend only on where the other rows fall among the scores of its
// own rows. So a first reading of the data keeps each row's score for its own class, and those
// become that class's thresholds. A second reading counts the other rows at and between them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "scull/estimator/metrics/ranking.h"

namespace scull {

// Labels are whole numbers below `classes`, or negative for a row that does not count.
class ClassThresholds {
 public:
  ClassThresholds(int64_t classes, std::span<const double> own_scores,
                  std::span<const double> labels);

  // How many counts there are for all classes together.
  size_t count_size() const { return count_size_; }
  // Adds rows, which have a score for each class, to the counts.
  void Count(std::span<const double> scores, std::span<const double> labels,
             std::span<double> counts) const;
  // The sweep of each class that has rows. There are none if a score was NaN.
  std::vector<Sweep> Sweeps(std::span<const double> counts) const;

 private:
  struct Class {
    int64_t index = 0;
    std::vector<double> thresholds;  // Distinct, and falling.
    std::vector<double> positives;   // Its own rows at each threshold.
    // Where its counts start. They are of the other rows: above the first threshold, at it, between
    // it and the second, at the second, and so on, and finally below the last.
    size_t first_count = 0;
  };

  int64_t width_;
  std::vector<Class> classes_;
  size_t count_size_ = 0;
};

}  // namespace scull
