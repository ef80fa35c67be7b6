#include "scull/io/data/raw_data.h"

#include <fnmatch.h>

#include <filesystem>
#include <set>

#include "scull/io/data/rows/file_format.h"
#include "scull/io/data/rows/row_source.h"

namespace scull {
namespace {

// The first source gives the columns. Later JSON Lines files may add more, since JSON leaves empty
// values out.
RawData Joined(std::vector<RowSource> sources, FileSystem& files) {
  auto data = std::make_shared<RowSet>();
  data->files = &files;
  for (RowSource& source : sources) {
    if (data->sources.empty()) data->columns = source.columns;
    for (const std::string& name : source.columns) {
      if (!data->sources.empty() && source.kind == RowSource::Kind::kJsonLines &&
          FindColumn(data->columns, name) < 0)
        data->columns.push_back(name);
    }
    data->notes.insert(data->notes.end(), source.notes.begin(), source.notes.end());
    for (size_t i = 0; i < source.block_rows.size(); ++i) {
      data->blocks.push_back({data->sources.size(), i, data->row_count, source.block_rows[i]});
      data->row_count += source.block_rows[i];
    }
    data->sources.push_back(std::make_shared<const RowSource>(std::move(source)));
  }
  return RawData(std::move(data));
}

absl::StatusOr<RowSource> OpenSource(const std::string& path, FileFormat format,
                                     const RawDataOptions& options) {
  if (format == FileFormat::kFolder) return OpenImageFolder(path, *options.files);
  if (format == FileFormat::kJsonLines) return OpenJsonLines(path, options);
  if (format == FileFormat::kCsv) return OpenCsv(path, options);
  return InvalidArgument(path, " holds tensors, expected a table or images");
}

bool HasWildcard(const std::string& text) { return text.find_first_of("*?[") != std::string::npos; }

}  // namespace

absl::StatusOr<RawData> RawData::Open(const std::vector<std::string>& paths,
                                      const RawDataOptions& options) {
  if (paths.empty()) return InvalidArgument("no data file is given");
  std::vector<RowSource> sources;
  std::vector<std::string> images;
  for (const std::string& pattern : paths) {
    SCULL_ASSIGN_OR_RETURN(const auto matches, ExpandPattern(pattern, *options.files));
    for (const std::string& path : matches) {
      SCULL_ASSIGN_OR_RETURN(const FileFormat format, FormatOf(path, *options.files));
      if (format == FileFormat::kImage) {
        images.push_back(path);
        continue;
      }
      if (!images.empty()) sources.push_back(ImageFiles(std::exchange(images, {})));
      SCULL_ASSIGN_OR_RETURN(sources.emplace_back(), OpenSource(path, format, options));
    }
  }
  if (!images.empty()) sources.push_back(ImageFiles(images));
  RawData data = Joined(std::move(sources), *options.files);
  if (data.row_count() == 0 || data.columns().empty())
    return InvalidArgument(paths[0], ": the data set is empty: it has no rows");
  return data;
}

RawData RawData::FromRows(const std::vector<RawRow>& rows, FileSystem& files) {
  std::set<std::string> names;
  for (const RawRow& row : rows) {
    for (const auto& [name, cell] : row) names.insert(name);
  }
  std::vector<std::vector<std::string>> table;
  for (const RawRow& row : rows) {
    std::vector<std::string>& cells = table.emplace_back();
    for (const std::string& name : names) cells.push_back(row.contains(name) ? row.at(name) : "");
  }
  return Joined({HeldRows(RowSource::Kind::kRows, {names.begin(), names.end()}, std::move(table))},
                files);
}

RawData RawData::FromImages(std::vector<std::string> images) {
  std::vector<std::vector<std::string>> rows(images.size());
  for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(std::move(images[i]));
  return Joined({HeldRows(RowSource::Kind::kImageBytes, {kPathColumn}, std::move(rows))},
                FileSystem::Default());
}

const std::vector<std::string>& RawData::columns() const { return rows_->columns; }
bool RawData::is_image_files() const {
  return rows_->sources[0]->kind == RowSource::Kind::kImagePaths;
}
int64_t RawData::row_count() const { return rows_->row_count; }
const std::vector<std::string>& RawData::notes() const { return rows_->notes; }

absl::StatusOr<std::string> ColumnNamed(const RawData& data, const std::string& name) {
  const int column = FindColumn(data.columns(), name);
  if (column >= 0) return data.columns()[column];
  return NoColumn(*data.row_set().sources[0], data.columns(), name);
}

absl::StatusOr<std::vector<std::string>> ExpandPattern(const std::string& pattern,
                                                       FileSystem& files) {
  if (!HasWildcard(pattern) || files.Stat(pattern).ok()) return std::vector{pattern};
  std::vector<std::string> matches = {""};
  for (const std::string part : std::filesystem::path(pattern)) {
    // Each match so far is a folder in which to look for the next part.
    for (const std::string& folder : std::exchange(matches, {})) {
      if (files.Stat(JoinPath(folder, part)).ok()) {
        matches.push_back(JoinPath(folder, part));
        continue;
      }
      const auto names = files.List(folder.empty() ? "." : folder);
      for (const std::string& name : names.value_or(std::vector<std::string>())) {
        if (fnmatch(part.c_str(), name.c_str(), FNM_PERIOD) == 0)
          matches.push_back(JoinPath(folder, name));
      }
    }
  }
  if (matches.empty()) return absl::NotFoundError(Text("no file matches ", pattern));
  return matches;
}

bool IsRawData(const std::string& path, FileSystem& files) {
  const absl::StatusOr<std::vector<std::string>> matches = ExpandPattern(path, files);
  if (!matches.ok()) return false;
  const absl::StatusOr<FileFormat> format = FormatOf(matches->front(), files);
  return format.ok() ? *format != FileFormat::kTensors : absl::IsUnimplemented(format.status());
}

}  // namespace scull
