// A ReportPage collects a run's curves and tables, and renders them as report.html, a page that
// needs no other file.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "scull/estimator/reporting/sample_answers.h"
#include "scull/framework/tensor.h"

namespace scull {

// Its memory is bounded: a long curve keeps the means of neighbouring points.
class ReportPage {
 public:
  explicit ReportPage(std::vector<std::string> class_names)
      : class_names_(std::move(class_names)) {}

  void Add(const std::string& split, int64_t step, const std::map<std::string, double>& values);
  // Replaces the tables of that split.
  void SetTables(const std::string& split, int64_t step, const TensorMap& tables);
  // Those of the first step and of the latest ones are kept.
  void AddAnswers(int64_t step, std::vector<SampleAnswer> answers);
  // Sets the sections about the final model, which come first.
  void SetReview(std::string html) { review_html_ = std::move(html); }
  std::string ToHtml(const std::vector<std::string>& warnings) const;
  // Whether a file that starts like this is such a page.
  static bool Wrote(std::string_view start);

  struct Point {
    double step = 0, value = 0;
    int64_t count = 0;  // Of those merged into it.
  };
  struct Curve {
    std::vector<Point> points;
    int64_t points_in_each = 1;
    Point last;
  };

 private:
  std::vector<std::string> class_names_;
  std::map<std::string, std::map<std::string, Curve>> curves_;  // By value, then split.
  std::map<std::string, std::pair<int64_t, TensorMap>> tables_;
  std::map<int64_t, std::vector<SampleAnswer>> answers_;
  std::string review_html_;
};

}  // namespace scull
