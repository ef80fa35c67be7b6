#include "scull/io/checkpoint.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/str_cat.h"
#include "scull/io/bytes/errors.h"
#include "scull/io/safetensors.h"
#include "scull/io/tensors/state_checks.h"
#include "scull/io/weight_references.h"

namespace scull {
namespace {

constexpr std::string_view kFilePrefix = "step-";
constexpr char kStepKey[] = "step";
constexpr std::string_view kStatePrefix = "state.";

std::string FileName(int64_t step) {
  return Text(kFilePrefix, absl::StrCat(absl::Dec(step, absl::kZeroPad8)), ".safetensors");
}

// The number that `text` starts with, or -1.
int64_t LeadingNumber(std::string_view text) {
  int64_t number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::map<std::string, std::string> StateIn(const Metadata& metadata) {
  std::map<std::string, std::string> state;
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(kStatePrefix)) state[key.substr(kStatePrefix.size())] = value;
  }
  return state;
}

absl::Status Validate(const Checkpoint& checkpoint, const SaveCheckpointOptions& options) {
  if (checkpoint.step < 0) return InvalidArgument("the step is negative");
  if (options.keep < 0) return InvalidArgument("keep is ", options.keep, "; expected 0 or more");
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (options.may_be_non_finite.contains(name)) continue;
    SCULL_RETURN_IF_ERROR(CheckFinite(name, tensor));
  }
  return absl::OkStatus();
}

absl::Status RemoveOldCheckpoints(const std::string& folder, int64_t saved_step,
                                  const SaveCheckpointOptions& options, FileSystem& files) {
  const int keep = options.keep;
  if (keep == 0) return absl::OkStatus();
  SCULL_ASSIGN_OR_RETURN(const Ints steps, ListCheckpointSteps(folder, files));
  const int64_t surplus = std::ranges::upper_bound(steps, saved_step) - steps.begin() - keep;
  for (int64_t i = 0; i < surplus; ++i) {
    if (options.keep_every > 0 && steps[i] % options.keep_every == 0) continue;
    SCULL_RETURN_IF_ERROR(files.Remove(CheckpointPath(folder, steps[i])));
  }
  return absl::OkStatus();
}

// Fails with NotFound if one of the listed files has gone.
absl::StatusOr<LatestCheckpoint> LoadNewestOf(const Ints& steps, const std::string& folder,
                                              FileSystem& files,
                                              const ReadCheckpointOptions& options) {
  std::vector<std::string> warnings;
  std::string reasons;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const std::string path = CheckpointPath(folder, *step);
    absl::StatusOr<Checkpoint> checkpoint = ReadCheckpoint(path, files, options);
    if (checkpoint.ok()) return LatestCheckpoint{*std::move(checkpoint), path, warnings};
    if (!absl::IsDataLoss(checkpoint.status())) return checkpoint.status();
    warnings.push_back(Text("skipped a damaged checkpoint: ", checkpoint.status().message()));
    reasons += Text("\n  ", checkpoint.status().message());
  }
  return Damaged("every checkpoint in ", folder,
                 " is damaged; restore one, or remove them to start again:", reasons);
}

}  // namespace

std::string CheckpointPath(const std::string& folder, int64_t step) {
  return JoinPath(folder, FileName(step));
}

absl::StatusOr<Ints> ListCheckpointSteps(const std::string& folder, FileSystem& files) {
  const auto names = files.List(folder);
  if (absl::IsNotFound(names.status())) return Ints{};
  if (!names.ok()) return names.status();
  Ints steps;
  for (const std::string_view name : *names) {
    if (!name.starts_with(kFilePrefix)) continue;
    const int64_t step = LeadingNumber(name.substr(kFilePrefix.size()));
    if (step >= 0 && name == FileName(step)) steps.push_back(step);
  }
  std::ranges::sort(steps);
  return steps;
}

absl::Status SaveCheckpoint(const std::string& folder, const Checkpoint& checkpoint,
                            const SaveCheckpointOptions& options, FileSystem& files) {
  const std::string subject = Text("the checkpoint of step ", checkpoint.step);
  SCULL_RETURN_IF_ERROR(WithContext(Validate(checkpoint, options), Text("cannot save ", subject)));
  Metadata metadata = {{kStepKey, Text(checkpoint.step)}};
  for (const auto& [name, value] : checkpoint.state) metadata[Text(kStatePrefix, name)] = value;

  SCULL_RETURN_IF_ERROR(files.MakeDirectories(folder));
  SCULL_RETURN_IF_ERROR(RemoveStaleTemporaries(folder, files));
  const std::string path = CheckpointPath(folder, checkpoint.step);
  TensorMap stored = checkpoint.tensors;
  if (!options.whole) ReferToImportedWeights(path, stored, metadata, files);
  SCULL_RETURN_IF_ERROR(WriteSafetensors(path, stored, metadata, files));
  return WithContext(RemoveOldCheckpoints(folder, checkpoint.step, options, files),
                     Text("saved ", subject, ", but an older one remains"));
}

absl::StatusOr<Checkpoint> ReadCheckpoint(const std::string& path, FileSystem& files,
                                          const ReadCheckpointOptions& options) {
  SCULL_ASSIGN_OR_RETURN(Safetensors file,
                         ReadSafetensors(path, Checksums::kRequired, files, Holding::kMapped));
  Checkpoint checkpoint{LeadingNumber(file.metadata[kStepKey]), std::move(file.tensors)};
  if (checkpoint.step < 0) return Damaged(path, ": not a checkpoint: no step");
  checkpoint.state = StateIn(file.metadata);
  if (options.stored_only) return checkpoint;
  SCULL_ASSIGN_OR_RETURN(const WeightReferences references,
                         WithContext(ReferencesIn(file.metadata), path));
  SCULL_ASSIGN_OR_RETURN(TensorMap imported,
                         FollowReferences(path, references, options.imported, files));
  checkpoint.tensors.merge(imported);
  return checkpoint;
}

absl::StatusOr<std::map<std::string, std::string>> ReadCheckpointState(const std::string& path,
                                                                       FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const SafetensorsListing listing, ListSafetensors(path, files));
  return StateIn(listing.metadata);
}

absl::StatusOr<LatestCheckpoint> LoadLatestCheckpoint(const std::string& folder, FileSystem& files,
                                                      const ReadCheckpointOptions& options) {
  SCULL_ASSIGN_OR_RETURN(Ints steps, ListCheckpointSteps(folder, files));
  while (!steps.empty()) {
    absl::StatusOr<LatestCheckpoint> latest = LoadNewestOf(steps, folder, files, options);
    if (!absl::IsNotFound(latest.status())) return latest;
    // A writer has rotated the files since they were listed, or one is a broken link.
    SCULL_ASSIGN_OR_RETURN(Ints listed_again, ListCheckpointSteps(folder, files));
    if (listed_again == steps) return absl::FailedPreconditionError(latest.status().message());
    steps = std::move(listed_again);
  }
  return absl::NotFoundError(Text("there is no checkpoint in ", folder));
}

}  // namespace scull
