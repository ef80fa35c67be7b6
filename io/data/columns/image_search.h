// A table often names its images with no folder, or with no ending. These functions find the files.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scull/framework/file_system.h"

namespace scull {

// Whether the name ends as that of an image file does, in any case.
bool HasImageEnding(std::string_view name);

// `name`, with an image's ending added if that is what the file in `folder` has. No value if there
// is no such file.
std::optional<std::string> FindImage(const std::string& folder, const std::string& name,
                                     FileSystem& files);

// The folders that hold all of these images, as paths from the folder of the file `table`. It tries
// `usual`, then that folder itself, which is "", and then those up to two levels below it. Of
// several, one that is named after the table wins, as test_images does for test.csv.
std::vector<std::string> FindImageFolders(const std::string& table,
                                          const std::vector<std::string>& names,
                                          const std::string& usual, FileSystem& files);

}  // namespace scull
