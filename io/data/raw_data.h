// RawData is data as people have it, in tables and image files, seen as rows whose cells are text.
// It only knows where the rows are. Preprocessing (preprocessing.h) turns them into tensors, and
// docs/reference/formats.md describes the formats.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "scull/io/data/columns/column_names.h"
#include "scull/io/data/rows/read_options.h"

namespace scull {

// Cells by column, as they would stand in a CSV file with decimal points.
using RawRow = std::map<std::string, std::string>;

struct RowSet;  // Opaque to users; see rows/row_source.h.

// Immutable, cheap to copy and thread-safe. Rows stay in their files, which must not change.
class RawData {
 public:
  // Each path is a table, an image, a folder of images, or a pattern for several. Reads every table
  // to its end, to check its form.
  static absl::StatusOr<RawData> Open(const std::vector<std::string>& paths,
                                      const RawDataOptions& options = {});
  // A table in any format, from a stream such as standard input, which is read to its end. Messages
  // call it `name`.
  static absl::StatusOr<RawData> FromStream(std::istream& stream, const std::string& name,
                                            const RawDataOptions& options = {});
  // A cell that a row lacks is empty. An image column's cell is a path, which will be opened.
  static RawData FromRows(const std::vector<RawRow>& rows,
                          FileSystem& files = FileSystem::Default());
  // The same, but an image column's cell is the contents of its file, so no row can make Scull open
  // a file. An image of over `most_pixels` is refused.
  static RawData FromRowsWithImages(const std::vector<RawRow>& rows, int64_t most_pixels);
  // Each string is the contents of a PNG, JPEG or WebP file.
  static RawData FromImages(std::vector<std::string> images);

  const std::vector<std::string>& columns() const;
  int64_t row_count() const;
  // Whether the rows are image files, with the columns kPathColumn and kFolderColumn.
  bool is_image_files() const;
  // What was guessed or skipped in opening the files, as phrases for the user.
  const std::vector<std::string>& notes() const;
  // How the files were saved: the options that were given, with what was worked out added. This is
  // the RawDataOptions::trained of any data that a model of these rows is given later.
  const CsvOptions& saved_as() const;

  // For Scull's own readers.
  explicit RawData(std::shared_ptr<const RowSet> rows) : rows_(std::move(rows)) {}
  const RowSet& row_set() const { return *rows_; }

 private:
  std::shared_ptr<const RowSet> rows_;
};

// The data's own spelling of a column's name, or an error that suggests the nearest. The columns
// NAME.0, NAME.1 and so on can also be read together as NAME, whose cells are JSON lists.
absl::StatusOr<std::string> ColumnNamed(const RawData& data, const std::string& name);
// The paths that match, in order; `*`, `?` and `[]` may stand in any part, and match no leading
// dot. A path that exists, or has none of those, is only itself. NotFound if nothing matches.
absl::StatusOr<std::vector<std::string>> ExpandPattern(const std::string& pattern,
                                                       FileSystem& files = FileSystem::Default());

// Whether the path, or a pattern's first match, is for RawData and not for ReadTensors.
bool IsRawData(const std::string& path, FileSystem& files = FileSystem::Default());

}  // namespace scull
