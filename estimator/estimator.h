// An Estimator runs a model function from start to end: it trains, logs, saves, evaluates and
// exports, and a run that was stopped resumes to the same bits. To write the loop yourself, use a
// Trainer (trainer.h) instead. docs/reference/cpp.md is the guide to both.
#pragma once

#include <utility>

#include "scull/estimator/loop/train_result.h"
#include "scull/estimator/model_spec.h"
#include "scull/estimator/predictor.h"
#include "scull/estimator/run_config.h"

namespace scull {

// Keeps nothing between calls: all state is in the model directory, which takes one training run
// at a time. Evaluate and Predict only read it, and may run beside that one.
//
// Under mpirun every rank makes the same calls with the same data, and gets the same results.
class Estimator {
 public:
  Estimator(ModelFunction model, RunConfig config)
      : model_(std::move(model)), config_(std::move(config)) {}

  // Both resume from the newest good checkpoint, if there is one, and end by writing export/final.
  // On a finished run they make no step. A checkpoint of another model, of other settings or of
  // other data is refused, and a run that is refused has written nothing.
  absl::StatusOr<TrainResult> Train(const Dataset& train) const;
  absl::StatusOr<TrainResult> TrainAndEvaluate(const Dataset& train, const Dataset& eval) const;

  // These use the newest good checkpoint, and give NotFound if there is none. They refuse one of
  // another model. Predict has no result to carry a warning, so without a hook it does not skip a
  // damaged one. With BestExport::is_final they take the weights of export/best.
  absl::StatusOr<Evaluation> Evaluate(const Dataset& data) const;
  absl::Status Predict(const Dataset& data, const PredictionSink& sink) const;

  // The model function's loss and metrics for an exported model, whose weights must fit it. If the
  // export computes something else, they are taken on the outputs of its own program.
  absl::StatusOr<Evaluation> Evaluate(const Dataset& data, const InferenceModel& model) const;
  // Runs the exported model's own program.
  absl::Status Predict(const Dataset& data, const InferenceModel& model,
                       const PredictionSink& sink) const;

  const RunConfig& config() const { return config_; }

 private:
  ModelFunction model_;
  RunConfig config_;
};

}  // namespace scull
