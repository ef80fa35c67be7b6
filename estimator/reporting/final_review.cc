#include "scull/estimator/reporting/final_review.h"

#include "scull/estimator/loop/model_directory.h"
#include "scull/estimator/loop/model_layout.h"
#include "scull/estimator/reporting/review.h"

namespace scull {
namespace {

// A file of that name may be the user's own, in a directory that an earlier release wrote.
absl::Status WriteFigures(const Review& review, const RunConfig& config) {
  constexpr uint64_t kMostBytes = uint64_t{256} << 20;
  const std::string path = JoinPath(config.model_dir, kReportFiguresFile);
  const absl::StatusOr<std::string> old = ReadFile(path, kMostBytes, *config.files);
  if (!absl::IsNotFound(old.status())) SCULL_RETURN_IF_ERROR(old.status());
  if (old.ok() && !IsReviewJson(*old))
    return absl::FailedPreconditionError(Text(path, " was not written by Scull, and stays"));
  return WriteFileAtomically(path, ToJson(review), *config.files);
}

}  // namespace

void ReviewFinalModel(const RunConfig& config, int64_t trained_batches, RunLog& log) {
  const double rows = static_cast<double>(trained_batches) * static_cast<double>(config.batch_size);
  const Review review = config.description.reviewer->Examine(config, rows);
  log.SetReview(ToHtml(review));
  for (const std::string& line : ToLogLines(review)) Note(config, line);
  if (const absl::Status written = WriteFigures(review, config); !written.ok())
    Warn(config, Text("the report's figures are not saved: ", written.message()));
}

}  // namespace scull
