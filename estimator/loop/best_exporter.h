// A BestExporter keeps the best model of a run so far in export/best, and tells the loop when the
// run has stopped getting better.
#pragma once

#include <optional>
#include <string>

#include "scull/estimator/run_config.h"

namespace scull {

// The record to beat is the exported model's own score, so no crash can set the two apart.
// The arguments of Open must outlive it.
class BestExporter {
 public:
  // The evaluation data that chooses the best model.
  struct Judge {
    const Dataset* data = nullptr;
    int64_t batch_size = 0;
  };

  // Refuses a metric that the model does not have.
  static absl::StatusOr<BestExporter> Open(Trainer& trainer, const RunConfig& config);

  // Takes up the record of the model already in the folder. That model is scored again if the run,
  // the metric or the evaluation data may have changed. It is set aside if it is of another run, or
  // if the run now computes something else.
  absl::Status Resume(const std::string& run_id, bool run_has_changed, const Judge& judge);
  // Exports the trainer's model if its score is finite and better than the record.
  absl::Status Offer(const Evaluation& evaluation,
                     const std::function<absl::StatusOr<Checkpoint>()>& to_checkpoint);
  // Whether too many periodic evaluations up to the trainer's step have failed to beat the record.
  bool OutOfPatience() const;

  const std::optional<ModelInfo>& best() const { return best_; }

 private:
  BestExporter(Trainer& trainer, const RunConfig& config, Direction direction)
      : trainer_(&trainer), config_(&config), direction_(direction) {}
  // The part of Resume for a model of this run. It `is_scored_alike` if the program and the data
  // that gave its score are known to be the present ones.
  absl::Status TakeUp(InferenceModel old, bool run_has_changed, bool is_scored_alike,
                      const Judge& judge);
  absl::StatusOr<Evaluation> ScoreWeights(const TensorMap& weights, const Judge& judge) const;
  void TakeRecord(ModelInfo info);
  ModelInfo InfoFor(const Evaluation& evaluation) const;
  bool BeatsRecord(const Evaluation& evaluation) const;
  std::string Folder() const { return JoinPath(config_->model_dir, kBestExportFolder); }

  Trainer* trainer_;
  const RunConfig* config_;
  Direction direction_;
  std::optional<ModelInfo> best_;
  Evaluation record_;            // The step and the metrics of best_.
  int64_t scored_again_at_ = 0;  // Patience counts from this step, if the record is older.
};

// The model in export/best. No value if there is none, or only a damaged one.
absl::StatusOr<std::optional<InferenceModel>> LoadBest(const RunConfig& config);

// Refuses to start from step 0 where export/best holds the model of a run with another id.
absl::Status CheckNoOtherBest(const RunConfig& config, const std::string& run_id);

// Moves the model in export/best, if there is one, to a free name beside it.
absl::Status SetBestAside(const RunConfig& config);

}  // namespace scull
