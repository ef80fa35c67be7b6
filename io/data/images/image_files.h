// What the columns of images and of masks share: their cells name files, which must be found.
#pragma once

#include <map>
#include <string>

#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/columns/column_fitter.h"

namespace scull {

// The folder of each table's images, by the table's path.
using FolderOfTable = std::map<std::string, std::string>;

// Whether the rows are images themselves, and not the rows of a table.
bool IsOnlyImages(const RawData& data);

// Rows that are not in a file have no folder to search. If no folder holds a table's images, the
// first that is read names the fault.
absl::StatusOr<FolderOfTable> FindFolders(const RawData& data, const Column& column);
// Sets Column::folder to the one that the user gave, or else to where the training images are.
absl::Status ChooseFolder(const ColumnSetup& setup, Column& column);

// These are for a row whose first cell has the file's whole path from the table's folder.
absl::StatusOr<std::string> ReadImageBytes(const RowView& row, FileSystem& files);
// Adds the file's name to an error about its contents, and its place if a table named it.
absl::Status AboutImage(const absl::Status& error, const RowView& row);

class ImageFileEncoder : public ColumnEncoder {
 public:
  ImageFileEncoder(const Column& column, FolderOfTable folders)
      : ColumnEncoder(column), folders_(std::move(folders)) {}

  absl::StatusOr<std::vector<Tensor>> Encode(const EncodingJob& job, size_t cell) const final;
  absl::StatusOr<CellState> Check(const RowView&, size_t) const final { return CellState::kKnown; }
  bool can_be_kept() const final { return false; }
  // A file counts by its contents, and not by its path.
  absl::StatusOr<std::string> Content(const RowView& row, size_t cell,
                                      FileSystem& files) const final;

 private:
  // Holds the text of the row that Locate makes.
  struct Located {
    std::string path;
    std::string_view cell;
  };

  // The row as ReadImageBytes takes it.
  RowView Locate(RowView row, size_t cell, FileSystem& files, Located& located) const;
  // As Encode, for such rows.
  virtual absl::StatusOr<std::vector<Tensor>> EncodeFiles(const EncodingJob& job) const = 0;

  FolderOfTable folders_;
};

}  // namespace scull
