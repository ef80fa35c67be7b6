// Selects the rows of raw data that have a label.
#pragma once

#include <string>
#include <vector>

#include "scull/io/data/preprocessing.h"

namespace scull {

// Leaves out the rows in which a label is missing, and adds a note that counts them. It is an error
// if no row is left.
absl::StatusOr<RawData> LabelledRows(const RawData& data, const std::vector<Column>& labels,
                                     std::vector<std::string>& notes);

}  // namespace scull
