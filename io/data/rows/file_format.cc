#include "scull/io/data/rows/file_format.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "scull/io/tensors/array_formats.h"

namespace scull {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kHeadBytes = 256;

bool HasEnding(const std::string& path, std::initializer_list<std::string_view> endings) {
  const std::string name = absl::AsciiStrToLower(path);
  return std::ranges::any_of(endings, [&](auto ending) { return name.ends_with(ending); });
}

bool StartsAsTensors(std::string_view head) {
  // A zip archive may be an .npz file, and an IDX file starts with two zeros.
  return LooksLikeSafetensors(head) || head.starts_with(kNpyMagic) || head.starts_with("PK\3\4") ||
         head.starts_with(kGzipMagic) || head.starts_with("\0\0"sv);
}

bool StartsAsJson(std::string head) {
  std::erase_if(head, [](unsigned char c) { return c <= ' ' || c > 0x7F; });  // In any encoding.
  return head.starts_with("{\"") || head.starts_with("[{");
}

}  // namespace

absl::StatusOr<FileFormat> FormatOf(const std::string& path, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const FileInfo info, files.Stat(path));
  if (info.kind == FileKind::kDirectory) return FileFormat::kFolder;
  SCULL_ASSIGN_OR_RETURN(const auto file, files.OpenForRead(path));
  std::string head(std::min(file->size(), kHeadBytes), '\0');
  SCULL_RETURN_IF_ERROR(file->ReadAt(0, std::as_writable_bytes(std::span(head))));

  if (head.starts_with("\x89PNG") || head.starts_with("\xFF\xD8\xFF")) return FileFormat::kImage;
  // An old .xls file is an OLE container, and the newer workbooks are zip archives.
  const bool is_workbook =
      head.starts_with("\xD0\xCF\x11\xE0") ||
      (head.starts_with("PK") && (HasEnding(path, {".xlsx", ".ods", ".numbers"}) ||
                                  head.find("[Content_Types]") != std::string::npos));
  if (is_workbook || head.starts_with("PAR1")) {
    return absl::UnimplementedError(
        Text(path, is_workbook ? " is a workbook" : " is Parquet", "; save the table as CSV"));
  }
  if (HasEnding(path, {".csv.gz", ".tsv.gz", ".jsonl.gz", ".csv.zip"}))
    return absl::UnimplementedError(Text(path, " is a compressed table; unpack it first"));
  if (StartsAsTensors(head) || HasEnding(path, {".safetensors", ".npy", ".npz", ".idx", ".gz"}))
    return FileFormat::kTensors;
  if (HasEnding(path, {".png", ".jpg", ".jpeg"})) return FileFormat::kImage;
  if (StartsAsJson(head) || HasEnding(path, {".jsonl", ".ndjson", ".json"}))
    return FileFormat::kJsonLines;
  return FileFormat::kCsv;
}

}  // namespace scull
