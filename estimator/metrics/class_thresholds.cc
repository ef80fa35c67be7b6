#include "scull/estimator/metrics/class_thresholds.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace scull {

ClassThresholds::ClassThresholds(int64_t classes, std::span<const double> own_scores,
                                 std::span<const double> labels)
    : width_(classes) {
  std::vector<std::vector<double>> scores_of_class(classes);
  for (size_t row = 0; row < labels.size(); ++row) {
    if (labels[row] < 0) continue;
    if (std::isnan(own_scores[row])) return;
    scores_of_class[static_cast<size_t>(labels[row])].push_back(own_scores[row]);
  }
  for (int64_t index = 0; index < classes; ++index) {
    std::vector<double>& scores = scores_of_class[index];
    if (scores.empty()) continue;
    std::ranges::sort(scores, std::greater());
    Class& added = classes_.emplace_back(Class{.index = index, .first_count = count_size_});
    for (const double score : scores) {
      if (added.thresholds.empty() || added.thresholds.back() != score) {
        added.thresholds.push_back(score);
        added.positives.push_back(0);
      }
      ++added.positives.back();
    }
    count_size_ += 2 * added.thresholds.size() + 1;
  }
}

void ClassThresholds::Count(std::span<const double> scores, std::span<const double> labels,
                            std::span<double> counts) const {
  for (const Class& one : classes_) {
    const std::vector<double>& thresholds = one.thresholds;
    for (size_t row = 0; row < labels.size(); ++row) {
      if (labels[row] < 0 || labels[row] == static_cast<double>(one.index)) continue;
      const double score = scores[row * width_ + one.index];
      const auto reached = std::ranges::lower_bound(thresholds, score, std::greater());
      const bool ties = reached != thresholds.end() && *reached == score;
      ++counts[one.first_count + 2 * (reached - thresholds.begin()) + (ties ? 1 : 0)];
    }
  }
}

std::vector<Sweep> ClassThresholds::Sweeps(std::span<const double> counts) const {
  std::vector<Sweep> sweeps;
  for (const Class& one : classes_) {
    RowsAbove above;
    Sweep& sweep = sweeps.emplace_back(1, above);
    for (size_t i = 0; i <= 2 * one.thresholds.size(); ++i) {
      const bool is_at_threshold = i % 2 == 1;
      if (is_at_threshold) above.positives += one.positives[i / 2];
      above.negatives += counts[one.first_count + i];
      sweep.push_back(above);
    }
  }
  return sweeps;
}

}  // namespace scull
