// Internal. Keeps the best model so far in a folder.
#pragma once

#include <optional>
#include <string>

#include "scull/estimator/run_config.h"

namespace scull {

// The record to beat is the exported model's own score, so no crash can set the two apart.
// The arguments of Open must outlive it.
class BestExporter {
 public:
  // Refuses a metric that the model does not have.
  static absl::StatusOr<BestExporter> Open(const Trainer& trainer, const RunConfig& config);

  // Takes up the record of the model already in the folder. Returns a warning if it cannot, or if
  // that model is not of this run.
  absl::StatusOr<std::optional<std::string>> Resume();
  // Exports the trainer's model if its score is finite and better than the record.
  absl::Status Offer(const Evaluation& evaluation,
                     const std::function<absl::StatusOr<Checkpoint>()>& to_checkpoint);
  // Whether too many periodic evaluations up to the trainer's step have failed to beat the record.
  bool OutOfPatience() const;

  const std::optional<ModelInfo>& best() const { return best_; }

 private:
  BestExporter(const Trainer& trainer, const RunConfig& config, Direction direction)
      : trainer_(&trainer), config_(&config), direction_(direction) {}
  bool BeatsRecord(const Evaluation& evaluation) const;
  std::string Folder() const { return JoinPath(config_->model_dir, kBestExportFolder); }

  const Trainer* trainer_;
  const RunConfig* config_;
  Direction direction_;
  std::optional<ModelInfo> best_;
  Evaluation record_;  // Of best_.
};

}  // namespace scull
