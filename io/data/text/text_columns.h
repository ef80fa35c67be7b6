// Looks at the first rows of a table to tell which columns hold text, and how they are labelled.
#pragma once

#include <string>
#include <vector>

#include "scull/io/data/raw_data.h"

namespace scull {

// The names of the columns, with NAME.0, NAME.1 and so on as the one list NAME.
std::vector<std::string> ColumnsAndLists(const RawData& data);

// Those of `columns` whose cells mostly have several words.
absl::StatusOr<std::vector<std::string>> ColumnsWithSentences(
    const RawData& data, const std::vector<std::string>& columns);

// Whether the cells of `label` mostly list as many labels as those of `text` have words.
absl::StatusOr<bool> LabelsEachWord(const RawData& data, const std::string& text,
                                    const std::string& label);

}  // namespace scull
