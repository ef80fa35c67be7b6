// These functions say what a job's columns are to the user, and where each one lies in a batch.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "scull/estimator/reporting/review.h"
#include "scull/io/data/preprocessing.h"
#include "scull/io/dataset.h"

namespace scull {

// Each of the data's `columns`, as the preprocessing reads it. The features come last.
std::vector<ColumnSummary> SummarizeColumns(const Preprocessing& preprocessing,
                                            const std::vector<std::string>& columns);

// A field, or a range of its last axis.
struct FieldPart {
  std::string field;
  bool is_whole = true;
  int64_t start = 0, width = 0;
};

// A column of the data, with all that the encoder derives from its cell. To move those parts from
// one row to another is therefore to move the cell itself.
struct InputColumn {
  std::string name;
  std::vector<FieldPart> parts;
};

// The features of a table, whose encoded rows have these `fields`.
absl::StatusOr<std::vector<InputColumn>> FindInputColumns(const Preprocessing& preprocessing,
                                                          const std::vector<Field>& fields);

// The batch, in which each row has taken these columns from the row `distance` after it. The last
// rows take them from the first.
TensorMap WithColumnsRotated(const TensorMap& batch, std::span<const InputColumn> columns,
                             int64_t distance);

}  // namespace scull
