#include "scull/estimator/loop/newest_checkpoint.h"

#include <ranges>
#include <vector>

#include "scull/estimator/settings/precision.h"
#include "scull/io/checkpoint.h"

namespace scull {

std::optional<std::pair<std::string, CheckpointState>> NewestState(const std::string& model_dir,
                                                                   FileSystem& files) {
  const std::string folder = JoinPath(model_dir, kCheckpointsFolder);
  const Ints steps = ListCheckpointSteps(folder, files).value_or(Ints());
  for (const int64_t step : steps | std::views::reverse) {
    const std::string path = CheckpointPath(folder, step);
    absl::StatusOr<CheckpointState> state = ReadCheckpointState(path, files);
    if (state.ok()) return std::pair(path, *std::move(state));
  }
  return std::nullopt;
}

RunPrecision PrecisionIn(const CheckpointState& state) {
  const auto stored = state.find(kPrecisionKey);
  if (stored == state.end()) return RunPrecision::kFloat32;
  return ParsePrecision(stored->second).value_or(RunPrecision::kFloat32);
}

absl::StatusOr<std::optional<RunPrecision>> PrecisionOfRun(const Team& team,
                                                           const std::string& model_dir,
                                                           const std::string& device,
                                                           FileSystem& files) {
  std::vector<std::string> stored;
  if (team.is_leader() && !model_dir.empty()) {
    if (const auto newest = NewestState(model_dir, files))
      stored = {ToString(PrecisionIn(newest->second))};
  }
  SCULL_RETURN_IF_ERROR(team.Share(stored));
  if (stored.empty()) return std::nullopt;
  SCULL_ASSIGN_OR_RETURN(const RunPrecision precision, ParsePrecision(stored[0]));
  const bool is_possible = CheckPrecision({.device = device, .precision = precision}).ok();
  return is_possible ? precision : RunPrecision::kFloat32;
}

}  // namespace scull
