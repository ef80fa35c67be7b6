// A Hook is how a caller watches and stops an Estimator, which never prints or handles signals
// itself.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scull/estimator/loop/token_counts.h"
#include "scull/estimator/trainer.h"

namespace scull {

struct Progress {
  // Finished updates, those of earlier runs included.
  int64_t step = 0;
  // Where training will end, if that is known.
  std::optional<int64_t> total_steps;
  // These describe the last step: its epoch from 0, its rows, and its batch's loss before the
  // update. They are 0 before this run's first step.
  int64_t epoch = 0;
  int64_t examples = 0;
  double loss = 0;
  // What the hooks asked that step for.
  TensorMap fetched;
  // With RunConfig::counts_tokens: the last step's tokens and its time. `loss` is then the mean
  // over the trained tokens of all its batches.
  TokenCounts tokens;
  double seconds = 0;
};

// Called on the thread that called the Estimator. An error fails the run.
class Hook {
 public:
  virtual ~Hook() = default;

  // The model directory is locked and any checkpoint restored; no step has run yet.
  virtual absl::Status OnStart(const Trainer& /*trainer*/, const Progress& /*progress*/) {
    return absl::OkStatus();
  }
  // Variables of the training program (see Builder::Name) for this step's own run to compute, and
  // OnStep to get; state comes as it was before. A new set compiles a plan, which may round
  // otherwise.
  virtual std::vector<std::string> Fetches(int64_t /*step*/) { return {}; }
  virtual absl::Status OnStep(const Trainer& /*trainer*/, const Progress& /*progress*/) {
    return absl::OkStatus();
  }
  // Gets each evaluation that is made during training.
  virtual absl::Status OnEvaluation(const Evaluation& /*evaluation*/) { return absl::OkStatus(); }

  // What OnSave puts into `state` goes into the checkpoint, and comes back to OnRestore, before
  // OnStart. All hooks share one map.
  virtual void OnSave(std::map<std::string, std::string>& /*state*/) {}
  virtual absl::Status OnRestore(const std::map<std::string, std::string>& /*state*/) {
    return absl::OkStatus();
  }

  // These get messages for the user. A note is one such as "resumed from ...".
  virtual void OnNote(const std::string& /*message*/) {}
  virtual void OnWarning(const std::string& /*message*/) {}

  // Asked after each step. True saves a checkpoint and ends the run, for the next to resume.
  virtual bool ShouldStop() { return false; }
};

}  // namespace scull
