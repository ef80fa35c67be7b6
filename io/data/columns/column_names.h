// Names the columns that image data has, and finds a column by a name that the user has typed.
#pragma once

#include <string>
#include <vector>

namespace scull {

// The columns of an image folder. The label is the name of the subfolder.
inline constexpr char kPathColumn[] = "path";
inline constexpr char kFolderColumn[] = "label";

// The place of the column with that name; or else of the only one whose name differs just in case,
// spaces, hyphens and underscores; or else -1.
int FindColumn(const std::vector<std::string>& columns, const std::string& name);

}  // namespace scull
