// Makes a RowSource of image files, with a row for each: its path, and its folder as its label.

#include "scull/io/data/rows/file_format.h"
#include "scull/io/data/rows/row_source.h"

namespace scull {
namespace {

constexpr int kDeepestFolder = 16;  // Links may form a circle.

using Rows = std::vector<std::vector<std::string>>;

struct FolderWalk {
  // `label` is that of the subfolder that `folder` is in, or empty at the top.
  absl::Status Add(const std::string& folder, const std::string& label, int depth) {
    if (depth > kDeepestFolder)
      return InvalidArgument(folder, " is over ", kDeepestFolder, " folders deep");
    SCULL_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(folder));
    for (const std::string& name : names) {
      if (name.starts_with('.') || name == "__MACOSX") continue;
      const std::string path = JoinPath(folder, name);
      SCULL_ASSIGN_OR_RETURN(const FileInfo info, files.Stat(path));
      if (info.kind == FileKind::kDirectory) {
        SCULL_RETURN_IF_ERROR(Add(path, label.empty() ? name : label, depth + 1));
      } else if (FormatOf(path, files).value_or(FileFormat::kCsv) == FileFormat::kImage) {
        rows.push_back({path, label});
      } else if (skipped++ == 0) {
        first_skipped = path;
      }
    }
    return {};
  }

  FileSystem& files;
  Rows rows;
  int64_t skipped = 0;
  std::string first_skipped;
};

RowSource SourceOf(Rows rows) {
  return HeldRows(RowSource::Kind::kImagePaths, {kPathColumn, kFolderColumn}, std::move(rows));
}

}  // namespace

absl::StatusOr<RowSource> OpenImageFolder(const std::string& folder, FileSystem& files) {
  FolderWalk walk{files};
  SCULL_RETURN_IF_ERROR(walk.Add(folder, "", 0));
  if (walk.rows.empty()) {
    return InvalidArgument(
        folder, " holds no PNG or JPEG image",
        walk.skipped > 0 ? "; for other files, give a pattern such as *.csv" : "");
  }
  RowSource source = SourceOf(std::move(walk.rows));
  source.path = folder;
  if (walk.skipped > 0) {
    source.notes.push_back(Text(folder, " without the files that are not PNG or JPEG (",
                                walk.skipped, "), such as ", walk.first_skipped));
  }
  return source;
}

RowSource ImageFiles(const std::vector<std::string>& paths) {
  Rows rows;
  for (const std::string& path : paths) rows.push_back({path, BaseName(ParentPath(path))});
  RowSource source = SourceOf(std::move(rows));
  source.path = paths.front();
  return source;
}

}  // namespace scull
