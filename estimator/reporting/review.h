// A Review is what a data scientist checks once a model is trained: how the columns were read, the
// score beside a baseline, the curves or residuals, and which columns matter. This header has the
// figures and their three forms: sections of report.html, report.json and lines for the log. The
// Reviewer of a config's job (config/review/) works them out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "scull/estimator/reporting/plot.h"

namespace scull {

struct RunConfig;

struct ColumnSummary {
  std::string name;
  std::string role;  // "label", "feature", "kept" or "left out".
  std::string description;
};

// How well the model, or a baseline, predicts one label.
struct Scores {
  std::string predictor;
  std::vector<std::pair<std::string, double>> metrics;
};

// The curves of one class against the rest, thinned to what a chart can show.
struct ClassCurves {
  std::string name;
  double share = 0;  // Of the rows. It is the precision of a guess.
  double roc_auc = 0, average_precision = 0;
  std::vector<Point> roc;               // The false and the true positive rate.
  std::vector<Point> precision_recall;  // Recall and precision.
};

// The rows whose predicted probability lies in one tenth of the range.
struct CalibrationBin {
  double predicted = 0, observed = 0;
  int64_t rows = 0;
};

// With two classes all of this is about the second. With more, the curves are those of the
// commonest classes, and the calibration is that of each row's likeliest class.
struct ClassFindings {
  int64_t class_count = 0;
  std::vector<ClassCurves> curves;
  std::vector<CalibrationBin> calibration;  // Empty bins are left out.
  double calibration_error = 0;             // The bins' mean gap, weighted by their rows.
};

// All of this is in the label's units. A residual is the actual value less the predicted one.
struct NumberFindings {
  std::vector<Point> sample;  // Predicted and actual, for some of the rows.
  double mean_residual = 0;
  double low_residual = 0, high_residual = 0;  // The 5th and the 95th percentile.
  // Equally wide bins. The first and the last also count the outliers beyond them.
  double histogram_start = 0, bin_width = 0;
  std::vector<int64_t> histogram;
};

struct LabelReview {
  std::string name;
  std::vector<Scores> scores;  // The model's, and then each baseline's, with the same metrics.
  // At most one is set, and of many labels only the first few have either.
  std::optional<ClassFindings> classes;
  std::optional<NumberFindings> numbers;
};

// How much the error rises when the rows exchange their values in some columns.
struct ColumnImportance {
  std::vector<std::string> columns;  // Several, if they were shuffled together.
  double rise = 0;
  double low = 0, high = 0;  // Its 95% interval.
};

struct Importance {
  std::string error_name;
  int64_t rows = 0, repeats = 0;
  std::vector<ColumnImportance> ranking;  // The largest rise comes first.
};

struct Review {
  std::vector<ColumnSummary> columns;
  int64_t step = 0;       // Of the final model.
  std::string rows_name;  // Such as "held-out rows".
  int64_t rows = 0;
  bool is_sample = false;  // Whether there are more rows than were read.
  std::vector<LabelReview> labels;
  std::optional<Importance> importance;
  // Sentences that say what is missing, and why.
  std::vector<std::string> omissions;
};

class Reviewer {
 public:
  virtual ~Reviewer() = default;
  // Examines the model in export/final. What cannot be done is among the omissions, and is never an
  // error. `trained_rows` counts every epoch, and bounds the work.
  virtual Review Examine(const RunConfig& config, double trained_rows) const = 0;
};

// Such as "a sample of 200000 held-out rows".
std::string RowsOf(const Review& review);
// The scores beside their baselines, and the omissions.
std::vector<std::string> ToLogLines(const Review& review);
std::string ToHtml(const Review& review);
std::string ToJson(const Review& review);
// Whether a file that starts like this came from ToJson.
bool IsReviewJson(std::string_view start);

}  // namespace scull
