// A PredictionTable formats a model's outputs as the CSV that `scull predict` writes.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/predictor.h"

namespace scull {

// A row starts with its number or its kept columns. Then a classifier gives its class and
// probabilities; any other model, each value of each output, and then the class if they are
// a score for each of its class names. With an output for each of several
// labels, it gives those for each label. For tags or yes-or-no labels, it lists those that are
// likelier than not, and gives the probability of each. A forecast has a row for each series and
// time, and a tagger one for each word.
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
    // Set if `classes` are tags, of which a row may have several.
    std::optional<std::string> tag_separator;
  };

  // No value unless the outputs have a probability for each of the tags.
  static std::optional<Part> PartForTags(const TensorMap& outputs, const std::string& prefix,
                                         const std::string& suffix, const Column& label);

  // Empty unless each of `bound_` is among the outputs.
  absl::StatusOr<std::vector<Part>> PartsByLabel(const TensorMap& outputs) const;
  absl::StatusOr<std::vector<Part>> PartsOf(const TensorMap& outputs) const;
  absl::StatusOr<std::string> FormatForecasts(const Batch& batch, const TensorMap& outputs);
  absl::StatusOr<std::string> FormatWords(const Batch& batch, const TensorMap& outputs);
  bool HasKeptColumns(const Batch& batch) const;
  std::string StartOfRow(const Batch& batch, int64_t row) const;
  std::string Header(const Batch& batch, const std::vector<Part>& parts) const;

  std::vector<std::string> class_names_, kept_, number_labels_;
  std::vector<std::pair<std::string, Column>> bound_;  // Outputs, with their labels.
  // For a forecast, the headings of the series and then that of the time; otherwise empty.
  std::vector<std::string> series_and_time_;
  // Set if the labels are one column of tags, or are all yes or no and so stand for one.
  std::optional<Column> tags_;
  bool labels_words_ = false;
  bool has_header_ = false;
};

}  // namespace scull
