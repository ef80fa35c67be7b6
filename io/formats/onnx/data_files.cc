#include "scull/io/formats/onnx/data_files.h"

#include <algorithm>
#include <filesystem>

#include "scull/io/bytes/errors.h"

namespace scull {
namespace {

// Only the path's text is checked, so that a link that the user made, as in a download cache, is
// followed.
bool StaysInside(const std::string& location) {
  const std::filesystem::path path(location);
  return !location.empty() && location.find('\0') == std::string::npos && path.is_relative() &&
         std::ranges::none_of(path, [](const auto& part) { return part == ".."; });
}

}  // namespace

absl::StatusOr<std::string> DataFiles::PathOf(const std::string& location) const {
  if (!StaysInside(location))
    return InvalidArgument("its data file '", location, "' is outside the model's folder");
  return JoinPath(ParentPath(model_path_), location);
}

absl::StatusOr<const ReadableFile*> DataFiles::Open(const std::string& location) {
  if (location == BaseName(model_path_)) return &model_;
  if (latest_ == nullptr || location != latest_location_) {
    SCULL_ASSIGN_OR_RETURN(const std::string path, PathOf(location));
    SCULL_ASSIGN_OR_RETURN(
        latest_, WithContext(files_.OpenForRead(path), "its data belongs beside the model"));
    latest_location_ = location;
  }
  return latest_.get();
}

}  // namespace scull
