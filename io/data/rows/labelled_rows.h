// Selects rows of raw data by their labels: those that have one, and those to hold out.
#pragma once

#include <string>
#include <vector>

#include "scull/io/data/preprocessing.h"

namespace scull {

// Leaves out the rows in which a label is missing, and adds a note that counts them. It is an error
// if no row is left.
absl::StatusOr<RawData> LabelledRows(const RawData& data, const std::vector<Column>& labels,
                                     std::vector<std::string>& notes);

// Chooses `fraction` of the rows, rounded. There is no seed, so the choice depends on the data
// alone. If `classes` is not null, each class of that label gives its share, but keeps a row.
absl::StatusOr<RawData> HeldOutRows(const RawData& data, double fraction, const Column* classes);

}  // namespace scull
