// A PredictionTable formats a model's outputs as the CSV that `scull predict` writes.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/predictor.h"

namespace scull {

// A row starts with its number or its kept columns. Then a classifier gives its class and
// probabilities; any other model, each value of each output, and then the class if they are
// a score for each of its class names. With an output for each of several
// labels, it gives those for each label. A forecast has a row for each series and time.
class PredictionTable {
 public:
  explicit PredictionTable(const Predictor& predictor);

  // The first call's text begins with the header.
  absl::StatusOr<std::string> Format(const Batch& batch, const TensorMap& outputs);

 private:
  // One output's columns.
  struct Part {
    Tensor values;
    std::vector<std::string> headings;
    // Set if the values are their scores. The likeliest then comes first.
    const std::vector<std::string>* classes = nullptr;
    bool shows_values = true;
  };

  // Empty unless each of `bound_` is among the outputs.
  absl::StatusOr<std::vector<Part>> PartsByLabel(const TensorMap& outputs) const;
  absl::StatusOr<std::vector<Part>> PartsOf(const TensorMap& outputs) const;
  absl::StatusOr<std::string> FormatForecasts(const Batch& batch, const TensorMap& outputs);
  std::string Header(const Batch& batch, const std::vector<Part>& parts) const;

  std::vector<std::string> class_names_, kept_, number_labels_;
  std::vector<std::pair<std::string, Column>> bound_;  // Outputs, with their labels.
  // For a forecast, the headings of the series and then that of the time; otherwise empty.
  std::vector<std::string> series_and_time_;
  bool has_header_ = false;
};

}  // namespace scull
