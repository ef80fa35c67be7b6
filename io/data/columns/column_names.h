#pragma once

#include <string>
#include <vector>

namespace scull {

// The columns of an image folder. The label is the name of the subfolder.
inline constexpr char kPathColumn[] = "path";
inline constexpr char kFolderColumn[] = "label";

// The column of that name, or else the only one with the same FoldedName; -1 if there is none.
int FindColumn(const std::vector<std::string>& columns, const std::string& name);

}  // namespace scull
