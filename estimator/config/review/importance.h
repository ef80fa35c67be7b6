// Permutation importance: how much a model's error rises when the rows exchange one column's cells.
//
// The work is given as a number of rows that may be predicted, so it is the same on every machine.
// If that does not reach to every column, neighbouring columns are shuffled in groups, and the rest
// of the work goes into halving the groups that matter most. A few important columns among
// thousands are so found one by one.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "scull/estimator/config/review/input_columns.h"

namespace scull {

struct ErrorMeasure {
  std::string name;
  // Runs the model, and gives each row's loss.
  std::function<absl::StatusOr<std::vector<double>>(const TensorMap& batch)> row_losses;
  // Whether the error is the root of the mean loss, and not the mean itself.
  bool is_root = false;
};

// Each of the `batches` has at least two rows, and all rows are in a random order. No value if
// `most_predicted_rows` is too few to learn anything.
absl::StatusOr<std::optional<Importance>> MeasureImportance(const std::vector<InputColumn>& columns,
                                                            std::span<const TensorMap> batches,
                                                            const ErrorMeasure& error,
                                                            double most_predicted_rows);

}  // namespace scull
