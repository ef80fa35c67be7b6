#include "scull/io/data/images/image_files.h"

#include "scull/io/data/columns/image_search.h"
#include "scull/io/data/images/image.h"

namespace scull {
namespace {

// A table's folder of images is found by this many of its names.
constexpr size_t kNamesToFind = 4;

// A path in a table is relative to the table's own folder.
std::string ImagePath(const RowView& row) {
  const RowSource& source = *row.source;
  if (source.kind == RowSource::Kind::kImagePaths) return std::string(row.cells[0]);
  return JoinPath(source.path.empty() ? "" : ParentPath(source.path), Trimmed(row.cells[0]));
}

// Adds the place in the table, if the image was named in one.
absl::Status AtCell(const absl::Status& error, const RowView& row) {
  const bool is_listed = row.source->kind == RowSource::Kind::kImagePaths;
  return is_listed ? error : WithContext(error, row.Where(0));
}

}  // namespace

bool IsOnlyImages(const RawData& data) {
  const RowSource::Kind kind = data.row_set().sources[0]->kind;
  return kind == RowSource::Kind::kImagePaths || kind == RowSource::Kind::kImageBytes;
}

absl::StatusOr<FolderOfTable> FindFolders(const RawData& data, const Column& column) {
  FolderOfTable folders;
  if (IsOnlyImages(data) || data.row_set().sources[0]->path.empty()) return folders;
  std::map<std::string, std::vector<std::string>> names_in_table;
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, {column.name}));
  SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) {
    std::vector<std::string>& names = names_in_table[row.source->path];
    const std::string_view name = Trimmed(row.cells[0]);
    if (names.size() < kNamesToFind && !name.empty()) names.emplace_back(name);
    return absl::OkStatus();
  }));
  for (const auto& [table, names] : names_in_table) {
    const std::vector<std::string> found =
        FindImageFolders(table, names, column.folder, *data.row_set().files);
    if (found.size() > 1) {
      return InvalidArgument(table, ": the images of the column ", Quoted(column.name),
                             " are in each of ", NameList(found), "; set data.columns.",
                             column.name, ".folder, or write the folder in the cells");
    }
    folders[table] = found.empty() ? column.folder : found[0];
  }
  return folders;
}

absl::Status ChooseFolder(const ColumnSetup& setup, Column& column) {
  column.folder = setup.options.folder;
  if (!column.folder.empty()) return {};
  SCULL_ASSIGN_OR_RETURN(const FolderOfTable folders, FindFolders(setup.table->data, column));
  if (!folders.empty()) column.folder = folders.begin()->second;
  return {};
}

absl::StatusOr<std::string> ReadImageBytes(const RowView& row, FileSystem& files) {
  const RowSource::Kind kind = row.source->kind;
  if (kind == RowSource::Kind::kImageBytes || kind == RowSource::Kind::kRowsWithImages)
    return std::string(row.cells[0]);
  const std::string path = ImagePath(row);
  absl::StatusOr<std::string> bytes = ReadFile(path, kMaxImageBytes, files);
  if (!bytes.ok()) return AtCell(bytes.status(), row);
  SCULL_RETURN_IF_ERROR(row.source->images->Check(path, "all", *bytes));
  return bytes;
}

absl::Status AboutImage(const absl::Status& error, const RowView& row) {
  if (row.source->kind == RowSource::Kind::kImageBytes)
    return WithContext(error, Text("image ", row.index));
  if (row.source->kind == RowSource::Kind::kRowsWithImages) return AtCell(error, row);
  return AtCell(WithContext(error, ImagePath(row)), row);
}

absl::StatusOr<std::vector<Tensor>> ImageFileEncoder::Encode(const EncodingJob& job,
                                                             size_t cell) const {
  std::vector<Located> located(job.rows.size());
  std::vector<RowView> rows(job.rows.size());
  for (size_t i = 0; i < rows.size(); ++i)
    rows[i] = Locate(job.rows[i], cell, job.files, located[i]);
  EncodingJob of_paths = job;
  of_paths.rows = rows;
  return EncodeFiles(of_paths);
}

absl::StatusOr<std::string> ImageFileEncoder::Content(const RowView& row, size_t cell,
                                                      FileSystem& files) const {
  Located located;
  return ReadImageBytes(Locate(row, cell, files, located), files);
}

RowView ImageFileEncoder::Locate(RowView row, size_t cell, FileSystem& files,
                                 Located& located) const {
  located.cell = row.cells[cell];
  if (const auto folder = folders_.find(row.source->path); folder != folders_.end()) {
    const std::string name = JoinPath(folder->second, Trimmed(row.cells[cell]));
    located.path = FindImage(ParentPath(row.source->path), name, files).value_or(name);
    located.cell = located.path;
  }
  row.positions = row.positions.subspan(cell, 1);
  row.cells = {&located.cell, 1};
  return row;
}

}  // namespace scull
