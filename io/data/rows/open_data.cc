// Opens files as RawData: it expands patterns, and gives each file to the reader of its format.
#include <fnmatch.h>

#include <filesystem>
#include <istream>
#include <set>

#include "scull/io/data/raw_data.h"
#include "scull/io/data/rows/file_format.h"
#include "scull/io/data/tables/table_formats.h"

namespace scull {
namespace {

absl::StatusOr<RowSource> OpenCsvOrConll(const TableFile& file, FileFormat format,
                                         const RawDataOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const TextFile text, TextFile::Open(file, options));
  if (format == FileFormat::kConll) return OpenConll(text, options);
  SCULL_ASSIGN_OR_RETURN(const bool is_conll, HoldsConll(text, options));
  return is_conll ? OpenConll(text, options) : OpenCsv(text, options);
}

absl::StatusOr<RowSource> OpenTable(TableFile file, const RawDataOptions& options) {
  SCULL_ASSIGN_OR_RETURN(FileFormat format, FormatOf(file.name, *file.bytes));
  if (format == FileFormat::kGzippedTable) {
    SCULL_ASSIGN_OR_RETURN(file, Gunzipped(file));
    const std::string inner_name = file.name.substr(0, file.name.rfind(".gz"));
    SCULL_ASSIGN_OR_RETURN(format, FormatOf(inner_name, *file.bytes));
  }
  switch (format) {
    case FileFormat::kCsv:
    case FileFormat::kConll:
      return OpenCsvOrConll(file, format, options);
    case FileFormat::kJsonLines:
      return OpenJsonLines(file, options);
    case FileFormat::kWorkbook:
      return OpenWorkbook(file, options);
    case FileFormat::kParquet:
      return OpenParquet(file);
    case FileFormat::kGzippedTable:
      return InvalidArgument(file.name, " is gzipped twice; unpack it first");
    case FileFormat::kTensors:
      return InvalidArgument(file.name, " holds tensors, expected a table or images");
    default:
      return InvalidArgument(file.name, " holds an image, expected a table");
  }
}

// The first table decides, except that an encoding is kept only if no two files differ in it. What
// no file shows is passed on from the training data.
CsvOptions SavedAs(const std::vector<RowSource>& sources, const RawDataOptions& options) {
  CsvOptions saved = sources[0].saved_as;
  std::set<std::string> encodings;
  for (const RowSource& source : sources) encodings.insert(source.saved_as.encoding);
  encodings.erase("");
  saved.encoding = encodings.size() == 1 ? *encodings.begin() : "";
  if (!options.trained) return saved;
  const CsvOptions& trained = *options.trained;
  if (encodings.empty()) saved.encoding = trained.encoding;
  if (saved.header_line == 0) saved.header_line = trained.header_line;
  if (!saved.quotes.has_value()) saved.quotes = trained.quotes;
  if (saved.header.empty()) saved.header = trained.header;
  if (saved.sheet.empty()) saved.sheet = trained.sheet;
  return saved;
}

absl::StatusOr<RawData> DataOfSources(std::vector<RowSource> sources, const std::string& name,
                                      const RawDataOptions& options) {
  const CsvOptions saved_as = SavedAs(sources, options);
  std::shared_ptr<RowSet> rows = Joined(std::move(sources), *options.files);
  if (rows->row_count == 0 || rows->columns.empty())
    return InvalidArgument(name, ": the data set is empty: it has no rows");
  rows->saved_as = saved_as;
  return RawData(std::move(rows));
}

bool HasWildcard(const std::string& text) { return text.find_first_of("*?[") != std::string::npos; }

}  // namespace

absl::StatusOr<RawData> RawData::Open(const std::vector<std::string>& paths,
                                      const RawDataOptions& options) {
  if (paths.empty()) return InvalidArgument("no data file is given");
  const auto spool = std::make_shared<Spool>();
  std::vector<RowSource> sources;
  std::vector<std::string> images;
  for (const std::string& pattern : paths) {
    SCULL_ASSIGN_OR_RETURN(const auto matches, ExpandPattern(pattern, *options.files));
    for (const std::string& path : matches) {
      SCULL_ASSIGN_OR_RETURN(const FileFormat format, FormatOf(path, *options.files));
      if (IsImage(format)) {
        images.push_back(path);
        continue;
      }
      if (!images.empty()) sources.push_back(ImageFiles(std::exchange(images, {})));
      if (format == FileFormat::kFolder) {
        SCULL_ASSIGN_OR_RETURN(sources.emplace_back(), OpenImageFolder(path, options));
        continue;
      }
      SCULL_ASSIGN_OR_RETURN(const auto bytes, WatchedFile(path, *options.files));
      SCULL_ASSIGN_OR_RETURN(sources.emplace_back(), OpenTable({path, bytes, spool}, options));
    }
  }
  if (!images.empty()) sources.push_back(ImageFiles(images));
  return DataOfSources(std::move(sources), paths[0], options);
}

absl::StatusOr<RawData> RawData::FromStream(std::istream& stream, const std::string& name,
                                            const RawDataOptions& options) {
  const auto spool = std::make_shared<Spool>();
  std::string piece(kPieceBytes, '\0');
  while (stream.read(piece.data(), std::ssize(piece)).gcount() > 0)
    SCULL_RETURN_IF_ERROR(spool->Append(std::string_view(piece).substr(0, stream.gcount())));
  if (stream.bad()) return absl::UnavailableError(Text("cannot read ", name));
  SCULL_ASSIGN_OR_RETURN(RowSource source, OpenTable({name, spool->Since(0), spool}, options));
  return DataOfSources({std::move(source)}, name, options);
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
