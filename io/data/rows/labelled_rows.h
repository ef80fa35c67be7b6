// Choosing rows by their labels.
#pragma once

#include <string>
#include <vector>

#include "scull/io/data/preprocessing.h"

namespace scull {

// Without the rows in which a label is missing, which `notes` is told of. Refuses to leave none.
absl::StatusOr<RawData> LabelledRows(const RawData& data, const std::vector<Column>& labels,
                                     std::vector<std::string>& notes);

// `fraction` of the rows, rounded, which depend on the data alone. With `class_column`, each class
// gives its share, but keeps a row.
absl::StatusOr<RawData> HeldOutRows(const RawData& data, double fraction,
                                    const std::string& class_column);

}  // namespace scull
