// A spreadsheet often has rows that sum up its others: a total, subtotals or an average. They are
// no examples, and their large numbers would distort what is fitted.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scull/io/data/raw_data.h"

namespace scull {

// Whether the cell is such as "Total", "Average:" or "North subtotal", and has no digit.
bool NamesSummary(std::string_view cell);

// Leaves out the summary rows, and adds a note that counts them. A word alone does not make one,
// since "Average" may be a category. A row is a summary if:
//   - it has such a name, and its numbers are the sums or the means of the rows above it, as are
//     those of most rows with that name; or
//   - it is the only row with that name, is the first or among the last few of a longer file, and
//     has the sum of a column or the means of most, or is a mostly blank total with no ordinary
//     number; or
//   - it is the last row, has a cell that is no number, and its numbers are the sums of all others.
// Such a lone total that is far beyond the other rows, but is not their sum, is an error.
absl::StatusOr<RawData> WithoutSummaryRows(const RawData& data, std::vector<std::string>& notes);

}  // namespace scull
