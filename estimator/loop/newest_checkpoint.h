// What the newest checkpoint of a model directory says about its run, read without its weights.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "scull/estimator/identity/run_identity.h"
#include "scull/estimator/step/team.h"

namespace scull {

// The entry of a checkpoint's state that names the precision of its last step.
inline constexpr char kPrecisionKey[] = "run.precision";

// The path and the state of the newest checkpoint, if there is one. A damaged one is passed over in
// silence, since whoever loads the weights reports it.
std::optional<std::pair<std::string, CheckpointState>> NewestState(const std::string& model_dir,
                                                                   FileSystem& files);

// A checkpoint that names no precision was trained in float32.
RunPrecision PrecisionIn(const CheckpointState& state);

// The precision that the run goes on with, on this device, if the user names none. No value if it
// has no checkpoint. All ranks must call it, and only rank 0 reads the directory.
absl::StatusOr<std::optional<RunPrecision>> PrecisionOfRun(const Team& team,
                                                           const std::string& model_dir,
                                                           const std::string& device,
                                                           FileSystem& files);

}  // namespace scull
