#include "scull/estimator/loop/model_directory.h"

#include <algorithm>

#include "scull/estimator/reporting/report_page.h"
#include "scull/estimator/reporting/run_log.h"
#include "scull/io/weight_references.h"

namespace scull {
namespace {

constexpr char kLockFile[] = ".lock";

absl::Status CheckHasDirectory(const RunConfig& config) {
  if (config.files == nullptr) return InvalidArgument("the file system is null");
  return config.model_dir.empty() ? InvalidArgument("model_dir is not set") : absl::OkStatus();
}

absl::Status Unwritable(const absl::Status& cause, const RunConfig& config) {
  return WithContext(cause, Text("cannot write to the model directory ", config.model_dir));
}

absl::Status Probe(const std::string& folder, FileSystem& files) {
  const std::string probe = JoinPath(folder, ".scull-probe");
  SCULL_RETURN_IF_ERROR(files.MakeDirectories(folder));
  SCULL_RETURN_IF_ERROR(files.OpenForWrite(probe, WriteMode::kTruncate).status());
  return files.Remove(probe);
}

// Refuses the file of that name unless it is missing or empty, or `is_ours` accepts its start.
absl::Status CheckIsOurs(const RunConfig& config, const std::string& name,
                         bool (*is_ours)(std::string_view start)) {
  constexpr uint64_t kStartBytes = 1 << 16;
  const std::string path = JoinPath(config.model_dir, name);
  const auto file = config.files->OpenForRead(path);
  if (absl::IsNotFound(file.status())) return {};
  SCULL_RETURN_IF_ERROR(file.status());
  std::string start(std::min((*file)->size(), kStartBytes), '\0');
  SCULL_RETURN_IF_ERROR((*file)->ReadAt(0, std::as_writable_bytes(std::span(start))));
  if (start.empty() || is_ours(start)) return {};
  return absl::FailedPreconditionError(
      Text(path, " was not written by Scull and would be replaced; set another ",
           RunKey(config, "model_dir")));
}

bool IsResolvedConfig(std::string_view start) {
  return start.find(kResolvedConfigHeader) != std::string_view::npos;
}

}  // namespace

void Note(const RunConfig& config, const std::string& message) {
  for (const auto& hook : config.hooks) {
    if (hook != nullptr) hook->OnNote(message);
  }
}

void Warn(const RunConfig& config, const std::string& message) {
  for (const auto& hook : config.hooks) {
    if (hook != nullptr) hook->OnWarning(message);
  }
}

void WarningList::OnWarning(const std::string& message) {
  if (std::ranges::find(warnings_, message) == warnings_.end()) warnings_.push_back(message);
}

std::string RunKey(const RunConfig& config, const char* name) {
  return Text(config.description.resolved_config.empty() ? "" : "run.", name);
}

bool HasLockFile(const RunConfig& config) {
  return CheckHasDirectory(config).ok() &&
         !absl::IsNotFound(config.files->Stat(JoinPath(config.model_dir, kLockFile)).status());
}

absl::StatusOr<std::unique_ptr<FileLock>> LockModelDirectory(const RunConfig& config) {
  SCULL_RETURN_IF_ERROR(CheckHasDirectory(config));
  SCULL_RETURN_IF_ERROR(Unwritable(config.files->MakeDirectories(config.model_dir), config));
  auto lock = config.files->Lock(JoinPath(config.model_dir, kLockFile));
  if (lock.ok()) return lock;
  if (absl::IsAborted(lock.status())) {
    return absl::AbortedError(Text("another run is training in ", config.model_dir));
  }
  if (!absl::IsUnimplemented(lock.status())) return Unwritable(lock.status(), config);
  Warn(config, Text(config.model_dir, " cannot be locked, so start no second run there"));
  return nullptr;
}

absl::Status CheckNothingIsReplaced(const RunConfig& config, bool resumes) {
  if (!config.description.resolved_config.empty())
    SCULL_RETURN_IF_ERROR(CheckIsOurs(config, kResolvedConfigFile, IsResolvedConfig));
  SCULL_RETURN_IF_ERROR(CheckIsOurs(config, kReportFile, ReportPage::Wrote));
  // Beside a checkpoint the log is that run's, even if a crash has garbled it.
  if (!resumes) SCULL_RETURN_IF_ERROR(CheckIsOurs(config, kMetricsFile, RunLog::Wrote));
  if (!config.best.metric.empty()) {
    SCULL_RETURN_IF_ERROR(
        CheckModelDestination(JoinPath(config.model_dir, kBestExportFolder), *config.files));
  }
  return CheckModelDestination(JoinPath(config.model_dir, kFinalExportFolder), *config.files);
}

absl::Status CheckFreshStart(const RunConfig& config) {
  const std::string folder = JoinPath(config.model_dir, kFinalExportFolder);
  const std::string weights =
      JoinPath(CommittedDirectory(folder, *config.files), "weights.safetensors");
  if (!config.files->Stat(weights).ok()) return {};
  return absl::FailedPreconditionError(
      Text(folder, " holds a trained model but there is no checkpoint to resume, so a ",
           "new run would replace it; move it away or set another ", RunKey(config, "model_dir")));
}

absl::Status CheckWritable(const RunConfig& config) {
  for (const std::string& folder : {JoinPath(config.model_dir, kCheckpointsFolder),
                                    ParentPath(JoinPath(config.model_dir, kFinalExportFolder))}) {
    SCULL_RETURN_IF_ERROR(Unwritable(Probe(folder, *config.files), config));
  }
  return RemoveStaleTemporaries(config.model_dir, *config.files);
}

absl::StatusOr<LatestCheckpoint> LoadCheckpoint(const RunConfig& config, const Program& startup) {
  SCULL_RETURN_IF_ERROR(CheckHasDirectory(config));
  SCULL_ASSIGN_OR_RETURN(
      LatestCheckpoint latest,
      LoadLatestCheckpoint(JoinPath(config.model_dir, kCheckpointsFolder), *config.files,
                           {.imported = ImportedWeightsOf(startup)}));
  for (const std::string& warning : latest.warnings) Warn(config, warning);
  return latest;
}

}  // namespace scull
