// A cell of several parts may list tags, as "cat dog" does, or be one name, as "New York" and
// "Smith, John" are. JudgeTags tells which from how the parts combine across a column: tags come
// alone or in any place, while the parts of names keep their places.
#pragma once

#include <cstdint>
#include <string>

#include "scull/io/data/columns/column_profile.h"

namespace scull {

// From the least like tags to the most.
enum class TagVerdict : uint8_t { kNames, kDoubtful, kTags };

struct TagEvidence {
  TagVerdict verdict = TagVerdict::kNames;
  // The likeliest one, whatever the verdict. Empty if the cells are lists in brackets.
  std::string separator;
  std::string example;  // A cell of several parts.
};

// A feature needs more evidence than a label, since it loses little as a category or as text.
TagEvidence JudgeTags(const ColumnProfile& profile, bool is_label);

}  // namespace scull
