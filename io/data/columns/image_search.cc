#include "scull/io/data/columns/image_search.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace scull {
namespace {

constexpr std::array kEndings = {".png", ".jpg", ".jpeg", ".webp"};
// The search looks at no more entries of a folder than this, and at no more folders.
constexpr size_t kMostEntries = 1000, kMostFolders = 200;

bool Is(FileKind kind, const std::string& path, FileSystem& files) {
  const auto info = files.Stat(path);
  return info.ok() && info->kind == kind;
}

// Appends the folders in `parent`. All are paths from `root`.
void AddSubfolders(const std::string& root, const std::string& parent, FileSystem& files,
                   std::vector<std::string>& folders) {
  const std::string path = JoinPath(root, parent);
  std::vector<std::string> names =
      files.List(path.empty() ? "." : path).value_or(std::vector<std::string>());
  std::erase_if(names,
                [](const auto& name) { return name.starts_with('.') || HasImageEnding(name); });
  names.resize(std::min(names.size(), kMostEntries));
  for (const std::string& name : names) {
    if (folders.size() < kMostFolders && Is(FileKind::kDirectory, JoinPath(path, name), files))
      folders.push_back(JoinPath(parent, name));
  }
}

}  // namespace

bool HasImageEnding(std::string_view name) {
  return std::ranges::any_of(kEndings, [&](const char* ending) {
    return absl::EndsWithIgnoreCase({name.data(), name.size()}, ending);
  });
}

std::optional<std::string> FindImage(const std::string& folder, const std::string& name,
                                     FileSystem& files) {
  const auto exists = [&](const std::string& file) {
    return Is(FileKind::kFile, JoinPath(folder, file), files);
  };
  if (exists(name)) return name;
  for (const std::string ending : kEndings) {
    for (const std::string& file : {name + ending, name + absl::AsciiStrToUpper(ending)}) {
      if (exists(file)) return file;
    }
  }
  return std::nullopt;
}

std::vector<std::string> FindImageFolders(const std::string& table,
                                          const std::vector<std::string>& names,
                                          const std::string& usual, FileSystem& files) {
  const std::string root = ParentPath(table);
  const auto holds_all = [&](const std::string& folder) {
    return std::ranges::all_of(names, [&](const std::string& name) {
      return FindImage(JoinPath(root, folder), name, files).has_value();
    });
  };
  const std::string file = BaseName(table), stem = file.substr(0, file.find('.'));
  const bool is_in_usual = holds_all(usual);
  // The images of train.csv and of test.csv may have the same names, such as 1.png.
  const bool is_for_other_table =
      absl::StrContains(usual, "train") && !absl::StrContains(usual, stem);
  if (is_in_usual && !is_for_other_table) return {usual};
  if (holds_all("")) return {""};

  std::vector<std::string> children, below, found, named_alike;
  AddSubfolders(root, "", files, children);
  below = children;
  for (const std::string& child : children) AddSubfolders(root, child, files, below);
  std::ranges::copy_if(below, std::back_inserter(found), holds_all);
  std::ranges::copy_if(found, std::back_inserter(named_alike),
                       [&](const std::string& folder) { return absl::StrContains(folder, stem); });
  if (named_alike.size() == 1) return named_alike;
  if (is_in_usual) return {usual};
  return found;
}

}  // namespace scull
