#include "scull/estimator/model_directory.h"

#include "scull/io/data/preprocessing.h"
#include "scull/io/safetensors_header.h"

namespace scull {
namespace {

constexpr char kFingerprintKey[] = "model.fingerprint";
constexpr char kStampKey[] = "model.built_by";
constexpr char kFittedKey[] = "model.preprocessing";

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

bool HasChanged(const Checkpoint& checkpoint, const Program& predict) {
  const auto saved = checkpoint.state.find(kFingerprintKey);
  return saved != checkpoint.state.end() && saved->second != Text(predict.fingerprint());
}

bool IsSameBuild(const Checkpoint& checkpoint) {
  const auto saved = checkpoint.state.find(kStampKey);
  return saved != checkpoint.state.end() && saved->second == SCULL_BUILDER_STAMP;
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

absl::StatusOr<std::unique_ptr<FileLock>> LockModelDirectory(const RunConfig& config) {
  SCULL_RETURN_IF_ERROR(CheckHasDirectory(config));
  SCULL_RETURN_IF_ERROR(Unwritable(config.files->MakeDirectories(config.model_dir), config));
  auto lock = config.files->Lock(JoinPath(config.model_dir, ".lock"));
  if (lock.ok()) return lock;
  if (absl::IsAborted(lock.status())) {
    return absl::AbortedError(Text("another run is training in ", config.model_dir));
  }
  if (!absl::IsUnimplemented(lock.status())) return Unwritable(lock.status(), config);
  Warn(config, Text(config.model_dir, " cannot be locked, so start no second run there"));
  return nullptr;
}

absl::Status CheckWritable(const RunConfig& config) {
  const std::string final_export = JoinPath(config.model_dir, kFinalExportFolder);
  for (const std::string& folder :
       {JoinPath(config.model_dir, kCheckpointsFolder), ParentPath(final_export)}) {
    SCULL_RETURN_IF_ERROR(Unwritable(Probe(folder, *config.files), config));
  }
  SCULL_RETURN_IF_ERROR(RemoveStaleTemporaries(config.model_dir, *config.files));
  return CheckModelDestination(final_export, *config.files);
}

absl::StatusOr<LatestCheckpoint> LoadCheckpoint(const RunConfig& config, const Program& predict) {
  SCULL_RETURN_IF_ERROR(CheckHasDirectory(config));
  SCULL_ASSIGN_OR_RETURN(
      LatestCheckpoint latest,
      LoadLatestCheckpoint(JoinPath(config.model_dir, kCheckpointsFolder), *config.files));
  for (const std::string& warning : latest.warnings) Warn(config, warning);
  if (const auto fitted = latest.checkpoint.state.find(kFittedKey);
      fitted != latest.checkpoint.state.end() && !config.allow_changed_model &&
      !PreprocessingOf(config.model_info).empty() &&
      fitted->second != PreprocessingOf(config.model_info)) {
    return absl::FailedPreconditionError(Text(
        "the data or its columns have changed since ", latest.path,
        " was saved, and so has what is fitted to them; set another model_dir, with warm_start to "
        "begin from these weights, or set allow_changed_model"));
  }
  if (HasChanged(latest.checkpoint, predict)) {
    const char* subject =
        IsSameBuild(latest.checkpoint) ? "the model" : "the model, or how Scull builds it,";
    Warn(config, Text(subject, " has changed since ", latest.path, " was saved"));
  }
  return latest;
}

absl::Status CheckSameModel(const RunConfig& config, const Checkpoint& checkpoint,
                            const Program& predict) {
  if (config.allow_changed_model || !IsSameBuild(checkpoint) || !HasChanged(checkpoint, predict))
    return {};
  return absl::FailedPreconditionError(
      "the weights fit, but the model computes something else now; to go on with them anyway, set "
      "allow_changed_model");
}

absl::Status CheckFreshStart(const RunConfig& config) {
  const std::string folder = JoinPath(config.model_dir, kFinalExportFolder);
  if (!config.files->Stat(JoinPath(folder, "weights.safetensors")).ok()) return {};
  return absl::FailedPreconditionError(
      Text(folder, " holds a trained model but there is no checkpoint to resume, so a ",
           "new run would replace it; move it away or set another model_dir"));
}

std::string PreprocessingOf(const ModelInfo& info) {
  const auto found = info.metadata.find(kPreprocessingKey);
  if (found == info.metadata.end()) return "";
  absl::StatusOr<Preprocessing> fitted = ParsePreprocessing(found->second);
  if (fitted.ok()) fitted->kept.clear();  // No weight depends on them.
  return Checksum(fitted.ok() ? ToJson(*fitted) : found->second);
}

Checkpoint SignedBy(const RunConfig& config, const Program& predict, Checkpoint checkpoint) {
  if (const std::string fitted = PreprocessingOf(config.model_info); !fitted.empty())
    checkpoint.state[kFittedKey] = fitted;
  checkpoint.state[kFingerprintKey] = Text(predict.fingerprint());
  checkpoint.state[kStampKey] = SCULL_BUILDER_STAMP;
  return checkpoint;
}

}  // namespace scull
