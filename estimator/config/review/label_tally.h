// A LabelTally takes the rows of one target, batch by batch, and makes its part of a Review: the
// scores of the model and of the baselines, and the curves or the residuals.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/config/review/targets.h"
#include "scull/estimator/metrics/ranking.h"
#include "scull/estimator/reporting/review.h"

namespace scull {

class LabelTally {
 public:
  // The most memory that a tally with findings takes for each row, until and while it finishes.
  static constexpr double kBytesPerRow = 256;

  // The target must outlive it. Without findings it keeps only sums.
  LabelTally(const Target& target, bool has_findings);

  // Refuses a prediction that is not finite.
  absl::Status Add(const TargetRows& rows);

  // These two need a row that counts.
  LabelReview Finish() const;
  // The first baseline's mean squared error or log loss.
  double BaselineLoss() const { return baselines_[0].loss / rows_; }
  bool has_rows() const { return rows_ > 0; }

 private:
  // The totals of the model or of one baseline.
  struct Sums {
    void AddNumber(double label, double predicted);
    void AddClass(bool is_right, double probability_of_label);

    std::string predictor;
    double loss = 0;  // Squared errors, or log losses.
    double absolute_errors = 0, right = 0;
  };
  struct ChartedClass {
    int64_t index = 0;
    std::vector<ScoredRow> rows;
  };

  void AddNumber(const TargetRows& rows, int64_t row, double label);
  void AddClass(const TargetRows& rows, int64_t row, int64_t label);
  Scores ScoresOf(const Sums& sums) const;
  ClassFindings FindingsOnClasses() const;

  const Target& target_;
  bool has_findings_;
  double rows_ = 0;
  Sums model_;
  std::vector<Sums> baselines_;

  int64_t commonest_class_ = 0;
  std::vector<ChartedClass> charted_;
  std::vector<ScoredRow> forecasts_;  // Probabilities, and whether what they foretold came true.

  // The labels' running mean, and their squared distances from it (Welford's method).
  double label_mean_ = 0, label_spread_ = 0;
  std::vector<Point> predicted_and_actual_;
};

}  // namespace scull
