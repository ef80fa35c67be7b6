// Data as people have it: tables and images, as rows of text. docs/data.md describes the formats.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "scull/framework/file_system.h"

namespace scull {

// What is left empty is worked out from each file.
struct CsvOptions {
  std::string delimiter;    // One character.
  std::string decimal;      // "." or ",".
  std::string encoding;     // A name that iconv knows. A byte-order mark overrules it.
  int64_t header_line = 0;  // From 1.
  bool quotes = true;       // Off: a quotation mark is an ordinary character.
};

struct RawDataOptions {
  CsvOptions csv;
  // A column that the data should have, which tells its header from any title above it.
  std::string known_column;
  // Not owned; must outlive the data and all that is made from it.
  FileSystem* files = &FileSystem::Default();
};

// Cells by column, as they would stand in a CSV file with decimal points.
using RawRow = std::map<std::string, std::string>;

// The columns of an image folder. The label is the name of the subfolder.
inline constexpr char kPathColumn[] = "path";
inline constexpr char kFolderColumn[] = "label";

// Immutable, cheap to copy and thread-safe. Rows stay in their files, which must not change.
class RawData {
 public:
  // Each path is a CSV or JSON Lines file, an image, a folder of images, or a pattern for several.
  // Reads every table once, to check its form.
  static absl::StatusOr<RawData> Open(const std::vector<std::string>& paths,
                                      const RawDataOptions& options = {});
  // A cell that a row lacks is empty. An image column's cell is a path, which will be opened.
  static RawData FromRows(const std::vector<RawRow>& rows,
                          FileSystem& files = FileSystem::Default());
  // From the contents of PNG or JPEG files.
  static RawData FromImages(std::vector<std::string> images);

  const std::vector<std::string>& columns() const;
  int64_t row_count() const;
  // Whether the rows are image files, with the columns kPathColumn and kFolderColumn.
  bool is_image_files() const;
  // What was guessed or skipped. Show them to the user.
  const std::vector<std::string>& notes() const;

  struct Impl;
  explicit RawData(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

// The data's own spelling of a column's name, or an error that suggests the nearest.
absl::StatusOr<std::string> ColumnNamed(const RawData& data, const std::string& name);
// The column of that name, or else the only one with the same FoldedName; -1 if there is none.
int FindColumn(const std::vector<std::string>& columns, const std::string& name);

// The paths that match, in order; `*`, `?` and `[]` may stand in any part, and match no leading
// dot. A path that exists, or has none of those, is only itself. NotFound if nothing matches.
absl::StatusOr<std::vector<std::string>> ExpandPattern(const std::string& pattern,
                                                       FileSystem& files = FileSystem::Default());

// Whether the path, or a pattern's first match, is for RawData and not for ReadTensors.
bool IsRawData(const std::string& path, FileSystem& files = FileSystem::Default());

}  // namespace scull
