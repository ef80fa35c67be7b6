#include "scull/io/data/rows/file_format.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "scull/io/bytes/zip_archive.h"
#include "scull/io/data/images/image.h"
#include "scull/io/tensors/array_formats.h"

namespace scull {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kHeadBytes = 256;
constexpr std::string_view kParquetMagic = "PAR1";

bool HasEnding(const std::string& path, std::initializer_list<std::string_view> endings) {
  const std::string name = absl::AsciiStrToLower(path);
  return std::ranges::any_of(endings, [&](auto ending) { return name.ends_with(ending); });
}

absl::Status Unread(const std::string& name, std::string_view what, std::string_view advice) {
  return absl::UnimplementedError(Text(name, " is ", what, "; ", advice));
}

bool StartsAsTensors(std::string_view head) {
  // An IDX file starts with two zeros, but so does big-endian UTF-32 with its byte-order mark.
  return LooksLikeSafetensors(head) || head.starts_with(kNpyMagic) ||
         (head.starts_with("\0\0"sv) && !head.starts_with("\0\0\xFE\xFF"sv));
}

bool StartsAsJson(std::string head) {
  if (head.starts_with("```")) head.erase(0, head.find('\n'));  // A Markdown code fence.
  std::erase_if(head, [](unsigned char c) { return c <= ' ' || c > 0x7F; });  // In any encoding.
  return head.starts_with("{\"") || head.starts_with("[{");
}

// The first column of a CSV file may be called PAR1, but only a Parquet file also ends so.
bool EndsAsParquet(const ReadableFile& file) {
  std::string tail(kParquetMagic.size(), '\0');
  return file.ReadAt(file.size() - tail.size(), std::as_writable_bytes(std::span(tail))).ok() &&
         tail == kParquetMagic;
}

FileFormat FormatOfGzip(const std::string& name, const ReadableFile& file) {
  const absl::StatusOr<std::string> head = GzipStream(file)->ReadAtMost(kSafetensorsStartSize);
  // If the file is damaged, its name chooses the reader that will say so.
  const bool is_table =
      head.ok() ? !StartsAsTensors(*head)
                : HasEnding(name, {".csv.gz", ".tsv.gz", ".txt.gz", ".jsonl.gz", ".json.gz",
                                   ".conll.gz", ".conllu.gz", ".iob.gz", ".iob2.gz", ".bio.gz"});
  return is_table ? FileFormat::kGzippedTable : FileFormat::kTensors;
}

absl::StatusOr<FileFormat> FormatOfZip(const std::string& name, const ReadableFile& file) {
  const absl::StatusOr<ZipArchive> archive = ZipArchive::Open(file);
  if (!archive.ok())
    return HasEnding(name, {".xlsx", ".xlsm"}) ? FileFormat::kWorkbook : FileFormat::kTensors;
  const auto holds = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(archive->members(), [&](const ZipArchive::Member& member) {
      return HasEnding(member.name, endings);
    });
  };
  if (holds({"workbook.bin"})) return Unread(name, "an .xlsb workbook", "save it as .xlsx or CSV");
  if (holds({"[content_types].xml"})) return FileFormat::kWorkbook;
  if (holds({"content.xml"})) return Unread(name, "an .ods workbook", "save it as .xlsx or CSV");
  if (holds({".iwa"})) return Unread(name, "a Numbers workbook", "export it as .xlsx or CSV");
  if (holds({".csv", ".tsv", ".jsonl", ".xlsx", ".parquet"}))
    return Unread(name, "a zip archive of tables", "unpack it first");
  return FileFormat::kTensors;
}

// Refuses the formats that tables come in, but that Scull does not read.
absl::Status CheckIsRead(const std::string& name, std::string_view head) {
  // This container holds both the old workbooks and the new ones that have a password.
  if (head.starts_with("\xD0\xCF\x11\xE0")) {
    return Unread(name,
                  HasEnding(name, {".xls"}) ? "an .xls workbook"
                                            : "an encrypted workbook, or an old .xls one",
                  "save it as .xlsx with no password, or as CSV");
  }
  if (head.starts_with("ARROW1\0"sv))
    return Unread(name, "an Arrow or Feather file", "save the table as Parquet or CSV");
  const bool is_bzip2 = head.starts_with("BZh") && head.find("1AY&SY") == 4;
  if (is_bzip2 || head.starts_with("\xFD\x37zXZ") || head.starts_with("\x28\xB5\x2F\xFD"))
    return Unread(name, "compressed with bzip2, xz or zstd", "unpack it first, or use gzip");
  return {};
}

}  // namespace

absl::StatusOr<FileFormat> FormatOf(const std::string& name, const ReadableFile& file) {
  SCULL_ASSIGN_OR_RETURN(const std::string head, PlainStream(file)->ReadAtMost(kHeadBytes));
  if (head.starts_with("\x89PNG") || head.starts_with("\xFF\xD8\xFF"))
    return FileFormat::kPngOrJpeg;
  if (StartsAsWebp(head)) return FileFormat::kWebp;
  if (StartsAsTensors(head)) return FileFormat::kTensors;
  if (head.starts_with(kGzipMagic)) return FormatOfGzip(name, file);
  if (head.starts_with("PK\3\4")) return FormatOfZip(name, file);
  if (head.starts_with(kParquetMagic) && EndsAsParquet(file)) return FileFormat::kParquet;
  SCULL_RETURN_IF_ERROR(CheckIsRead(name, head));

  if (HasEnding(name, {".safetensors", ".npy", ".npz", ".idx", "ubyte.gz", ".npy.gz"}))
    return FileFormat::kTensors;
  if (HasEnding(name, {".png", ".jpg", ".jpeg"})) return FileFormat::kPngOrJpeg;
  if (HasEnding(name, {".webp"})) return FileFormat::kWebp;
  // An encrypted Parquet file starts with PARE, and a file that was cut short has lost its end.
  if (head.starts_with("PAR") && HasEnding(name, {".parquet", ".pq"})) return FileFormat::kParquet;
  if (HasEnding(name, {".conll", ".conllu", ".iob", ".iob2", ".bio"})) return FileFormat::kConll;
  if (StartsAsJson(head) || HasEnding(name, {".jsonl", ".ndjson", ".json"}))
    return FileFormat::kJsonLines;
  return FileFormat::kCsv;
}

absl::StatusOr<FileFormat> FormatOf(const std::string& path, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const FileInfo info, files.Stat(path));
  if (info.kind == FileKind::kDirectory) return FileFormat::kFolder;
  SCULL_ASSIGN_OR_RETURN(const auto file, files.OpenForRead(path));
  return FormatOf(path, *file);
}

}  // namespace scull
