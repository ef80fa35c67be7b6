// Makes a RowSource of image files, with a row for each: its path, and its folder as its label.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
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
      } else if (IsRead(FormatOf(path, files).value_or(FileFormat::kCsv))) {
        rows.push_back({path, label});
      } else if (skipped++ == 0) {
        first_skipped = path;
      }
    }
    return {};
  }

  bool IsRead(FileFormat format) const {
    return IsImage(format) && (reads_webp || format != FileFormat::kWebp);
  }

  FileSystem& files;
  bool reads_webp = true;
  Rows rows;
  int64_t skipped = 0;
  std::string first_skipped;
};

enum class Split : uint8_t { kNone, kTraining, kValidation, kTest };

// The part of a data set that a folder with a name such as "train" or "test_images" holds.
Split SplitOf(const std::string& folder) {
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(folder), absl::ByAnyChar(" _-.0123456789"));
  const auto has = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find_first_of(words, names) != words.end();
  };
  if (has({"train", "training", "trainset"})) return Split::kTraining;
  if (has({"val", "valid", "validation", "dev", "eval"})) return Split::kValidation;
  return has({"test", "testing", "testset"}) ? Split::kTest : Split::kNone;
}

// Refuses subfolders that are a data set's split, and so are not its classes. A folder "train"
// among "bus" and "car" is a class.
absl::Status CheckClassFolders(const std::string& folder, const Rows& rows) {
  std::map<Split, std::string> splits;
  for (const std::vector<std::string>& row : rows) {
    if (!row[1].empty()) splits.emplace(SplitOf(row[1]), JoinPath(folder, row[1]));
  }
  const bool has_others = splits.erase(Split::kNone) > 0;
  if (!splits.contains(Split::kTraining) || (has_others && splits.size() == 1)) return {};
  // The map's order puts a validation folder before a test folder.
  const std::string eval =
      splits.size() == 1 ? "" : Text(" and data.eval to ", std::next(splits.begin())->second);
  return InvalidArgument("the subfolders of ", folder,
                         " are a split, and not classes; set data.train to ",
                         splits[Split::kTraining], eval);
}

RowSource SourceOf(Rows rows) {
  return HeldRows(RowSource::Kind::kImagePaths, {kPathColumn, kFolderColumn}, std::move(rows));
}

}  // namespace

absl::StatusOr<RowSource> OpenImageFolder(const std::string& folder,
                                          const RawDataOptions& options) {
  FolderWalk walk{*options.files, /*reads_webp=*/!options.continues_old_run};
  SCULL_RETURN_IF_ERROR(walk.Add(folder, "", 0));
  if (walk.rows.empty()) {
    return InvalidArgument(
        folder, " holds no PNG, JPEG or WebP image",
        walk.skipped > 0 ? "; for other files, give a pattern such as *.csv" : "");
  }
  const absl::Status label_fault =
      options.continues_old_run ? absl::OkStatus() : CheckClassFolders(folder, walk.rows);
  RowSource source = SourceOf(std::move(walk.rows));
  source.label_fault = label_fault;
  source.path = folder;
  if (walk.skipped > 0) {
    source.notes.push_back(Text(folder, " without the files that are not PNG, JPEG or WebP (",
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
