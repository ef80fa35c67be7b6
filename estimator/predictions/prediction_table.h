// A PredictionTable lays out a model's outputs in the columns that people read. `scull predict`
// writes them as CSV, and the server as JSON.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/predictor.h"

namespace scull {

struct TableCell {
  // A kept cell is one of the user's data, as it stood. A number may be "nan" or "inf", and is
  // empty if there is none.
  enum class Kind : uint8_t { kText, kKept, kNumber };

  Kind kind = Kind::kText;
  std::string text;
};

// The predictions for one batch.
struct TableRows {
  std::vector<TableCell> headings;
  // Row after row, with a cell for each heading.
  std::vector<TableCell> cells;
  // The outputs that hold something that the table does not show.
  std::vector<std::string> left_out;
};

// A row starts with its number or its kept columns. Then a classifier gives its class and
// probabilities; any other model, each value of each output, and then the class if they are
// a score for each of its class names. With an output for each of several
// labels, it gives those for each label. For tags or yes-or-no labels, it lists those that are
// likelier than not, and gives the probability of each. A forecast has a row for each series and
// time, and a tagger one for each word. Immutable and thread-safe.
class PredictionTable {
 public:
  explicit PredictionTable(const Predictor& predictor);

  absl::StatusOr<TableRows> RowsOf(const Batch& batch, const TensorMap& outputs) const;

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
  absl::StatusOr<std::vector<Part>> PartsOf(const TensorMap& outputs,
                                            std::vector<std::string>& left_out) const;
  absl::StatusOr<TableRows> RowsOfForecasts(const Batch& batch, const TensorMap& outputs) const;
  absl::StatusOr<TableRows> RowsOfWords(const Batch& batch, const TensorMap& outputs) const;
  bool HasKeptColumns(const Batch& batch) const;
  void StartRow(const Batch& batch, int64_t row, std::vector<TableCell>& cells) const;
  std::vector<TableCell> Headings(const Batch& batch, const std::vector<Part>& parts) const;

  std::vector<std::string> class_names_, kept_, number_labels_;
  std::vector<std::pair<std::string, Column>> bound_;  // Outputs, with their labels.
  // For a forecast, the headings of the series and then that of the time; otherwise empty.
  std::vector<std::string> series_and_time_;
  // Set if the labels are one column of tags, or are all yes or no and so stand for one.
  std::optional<Column> tags_;
  bool labels_words_ = false;
};

}  // namespace scull
