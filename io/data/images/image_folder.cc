// Makes a RowSource of image files, with a row for each: its path, and as its label its folder or
// the path of its mask.
#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "scull/io/data/rows/file_format.h"
#include "scull/io/data/rows/row_source.h"

namespace scull {
namespace {

constexpr int kDeepestFolder = 16;  // Links may form a circle.

using FolderRows = std::vector<std::vector<std::string>>;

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
  FolderRows rows;
  int64_t skipped = 0;
  std::string first_skipped;
};

enum class SplitFolder : uint8_t { kNone, kTraining, kValidation, kTest };

// The part of a data set that a folder with a name such as "train" or "test_images" holds.
SplitFolder SplitOf(const std::string& folder) {
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(folder), absl::ByAnyChar(" _-.0123456789"));
  const auto has = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find_first_of(words, names) != words.end();
  };
  if (has({"train", "training", "trainset"})) return SplitFolder::kTraining;
  if (has({"val", "valid", "validation", "dev", "eval"})) return SplitFolder::kValidation;
  return has({"test", "testing", "testset"}) ? SplitFolder::kTest : SplitFolder::kNone;
}

// Refuses subfolders that are a data set's split, and so are not its classes. A folder "train"
// among "bus" and "car" is a class.
absl::Status CheckClassFolders(const std::string& folder, const FolderRows& rows) {
  std::map<SplitFolder, std::string> splits;
  for (const std::vector<std::string>& row : rows) {
    if (!row[1].empty()) splits.emplace(SplitOf(row[1]), JoinPath(folder, row[1]));
  }
  const bool has_others = splits.erase(SplitFolder::kNone) > 0;
  if (!splits.contains(SplitFolder::kTraining) || (has_others && splits.size() == 1)) return {};
  // The map's order puts a validation folder before a test folder.
  const std::string eval =
      splits.size() == 1 ? "" : Text(" and data.eval to ", std::next(splits.begin())->second);
  return InvalidArgument("the subfolders of ", folder,
                         " are a split, and not classes; set data.train to ",
                         splits[SplitFolder::kTraining], eval);
}

// Whether the subfolder's name, in any case and perhaps in the plural, is among these.
bool IsCalled(const std::string& subfolder, std::initializer_list<std::string_view> names) {
  std::string name = absl::AsciiStrToLower(subfolder);
  if (name.ends_with('s')) name.pop_back();
  return std::ranges::count(names, name) > 0;
}

bool HoldsImages(const std::string& name) { return IsCalled(name, {"image", "img", "jpegimage"}); }

bool HoldsMasks(const std::string& name) {
  return IsCalled(name, {"mask", "label", "annotation", "segmentationclas"});
}

bool AreImagesAndMasks(const FolderRows& rows) {
  std::set<std::string> subfolders;
  for (const std::vector<std::string>& row : rows) subfolders.insert(row[1]);
  return subfolders.size() == 2 && std::ranges::any_of(subfolders, HoldsImages) &&
         std::ranges::any_of(subfolders, HoldsMasks);
}

// What an image and its mask share: their path below the subfolder, without its ending.
std::string StemOf(const std::string& folder, const std::vector<std::string>& row) {
  const std::string below = row[0].substr(JoinPath(folder, row[1]).size());
  const size_t dot = below.rfind('.');
  return dot != std::string::npos && dot > below.rfind('/') ? below.substr(0, dot) : below;
}

// A row for each image, labelled with the path of its mask, or with nothing if it has none.
absl::StatusOr<FolderRows> PairedWithMasks(const std::string& folder, const FolderRows& files) {
  std::map<std::string, std::string> masks;
  for (const std::vector<std::string>& file : files) {
    if (!HoldsMasks(file[1])) continue;
    if (const auto [other, is_new] = masks.emplace(StemOf(folder, file), file[0]); !is_new)
      return InvalidArgument(other->second, " and ", file[0], " are masks of the same image");
  }
  FolderRows rows;
  bool has_pair = false;
  for (const std::vector<std::string>& file : files) {
    if (HoldsMasks(file[1])) continue;
    std::vector<std::string>& row = rows.emplace_back(std::vector<std::string>{file[0], ""});
    for (const char* suffix : {"", "_mask", "-mask", "_label", "_seg"}) {
      const auto mask = masks.find(StemOf(folder, file) + suffix);
      if (mask != masks.end() && row[1].empty()) row[1] = mask->second;
    }
    has_pair |= !row[1].empty();
  }
  if (has_pair) return rows;
  return InvalidArgument("no image in ", folder, " has a mask of its name: compare ", rows[0][0],
                         " with ", masks.begin()->second);
}

RowSource SourceOf(FolderRows rows) {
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
  const bool has_masks = !options.continues_old_run && AreImagesAndMasks(walk.rows);
  if (has_masks) {
    SCULL_ASSIGN_OR_RETURN(walk.rows, PairedWithMasks(folder, walk.rows));
  }
  RowSource source = SourceOf(std::move(walk.rows));
  source.label_fault = label_fault;
  source.has_masks = has_masks;
  source.path = folder;
  if (walk.skipped > 0) {
    source.notes.push_back(Text("only the PNG, JPEG and WebP files in ", folder, " (skipped ",
                                walk.skipped, ", such as ", walk.first_skipped, ")"));
  }
  return source;
}

RowSource ImageFiles(const std::vector<std::string>& paths) {
  FolderRows rows;
  for (const std::string& path : paths) rows.push_back({path, BaseName(ParentPath(path))});
  RowSource source = SourceOf(std::move(rows));
  source.path = paths.front();
  return source;
}

}  // namespace scull
