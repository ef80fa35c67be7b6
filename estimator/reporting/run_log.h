// A RunLog writes the values of a run to its model directory in three forms: metrics.jsonl,
// TensorBoard's events and report.html. A split is a series of such values: "train", "eval" or
// "eval/NAME".
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "scull/estimator/reporting/report_page.h"
#include "scull/estimator/run_config.h"
#include "scull/io/viewing/event_file.h"

namespace scull {

// Each split has each step at most once; a repeat is ignored.
class RunLog {
 public:
  // First drops what an earlier run wrote after `step`, and anything that it left unfinished.
  static absl::StatusOr<RunLog> Open(const RunConfig& config, int64_t step);

  // A value that is not finite is null in metrics.jsonl.
  absl::Status Add(const std::string& split, int64_t step, int64_t examples,
                   const std::map<std::string, double>& values, const TensorMap& histograms = {});
  absl::Status Add(const Evaluation& evaluation);
  void AddAnswers(int64_t step, std::vector<SampleAnswer> answers) {
    page_.AddAnswers(step, std::move(answers));
  }
  // Sets the sections about the final model for the reports from now on.
  void SetReview(std::string html) { page_.SetReview(std::move(html)); }
  absl::Status Sync();
  absl::Status WriteReport(const std::vector<std::string>& warnings) const;

  // Whether a file that starts like this is such a metrics.jsonl, however early it was cut off.
  static bool Wrote(std::string_view start);

 private:
  explicit RunLog(const RunConfig& config)
      : config_(&config), page_(config.model_info.class_names) {}
  absl::Status OpenMetrics(int64_t step);

  const RunConfig* config_;
  std::unique_ptr<WritableFile> metrics_;
  std::map<std::string, int64_t> last_steps_;
  EventFile events_;
  ReportPage page_;
};

}  // namespace scull
