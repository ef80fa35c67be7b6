// A label of whole numbers may be classes, as digits are, or a quantity, as ages are. AreClassIds
// tells which from the label's name and from how often each number occurs.
#pragma once

#include "scull/io/data/columns/column_fitter.h"

namespace scull {

// For a label that holds numbers. Where it could well be either, the error names the key.
absl::StatusOr<bool> AreClassIds(const ColumnSetup& label);

}  // namespace scull
