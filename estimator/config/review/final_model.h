// FinalModel runs a run's export/final for the review, and keeps the review within the run's memory
// limit and within a small share of the work that training took.
#pragma once

#include "scull/estimator/predictor.h"
#include "scull/estimator/run_config.h"

namespace scull {

class FinalModel {
 public:
  // ResourceExhausted if the memory limit leaves too little room beside the run and a reader of the
  // data. The config must outlive the result.
  static absl::StatusOr<FinalModel> Load(const RunConfig& config, double reader_bytes);

  const Predictor& predictor() const { return predictor_; }
  // The bytes that each of the review's three stores may take: the working memory of a prediction,
  // the rows of the charts, and the sample for the importance.
  double store_bytes() const { return store_bytes_; }

  // Compiles the model for such a batch, to learn what a row costs. Call it before the others.
  absl::Status Plan(const Batch& batch);
  // Predicts the batch in pieces that fit the working memory. `visit` gets each with its outputs.
  absl::Status Predict(const TensorMap& batch,
                       const std::function<absl::Status(const TensorMap& piece,
                                                        const TensorMap& outputs)>& visit) const;
  // How many rows may be predicted and scored on that many targets, after such a training.
  double AffordableRows(double trained_rows, size_t targets) const;

 private:
  FinalModel(const RunConfig& config, Predictor predictor, double store_bytes)
      : config_(&config), predictor_(std::move(predictor)), store_bytes_(store_bytes) {}

  const RunConfig* config_;
  Predictor predictor_;
  double store_bytes_;
  int64_t piece_rows_ = 1;
  double row_work_ = 1;
};

}  // namespace scull
