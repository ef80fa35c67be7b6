// An imported model may deal with a table's empty cells itself. This finds the columns for which it
// does, so that Scull leaves those cells as NaN.
#pragma once

#include <string>

#include "scull/io/formats/imported_model.h"

namespace scull {

// The columns that the model tests for NaN before its first layer, as an imputer does, on the way
// to `value`. The model's `input` takes a row of `columns` numbers. Empty if it cannot take that.
absl::StatusOr<Ints> ColumnsTestedForNan(const ImportedModel& model, const std::string& input,
                                         const std::string& value, int64_t columns);

}  // namespace scull
