#include "scull/io/data/tables/text_file.h"

#include <algorithm>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/columns/cells.h"
#include "scull/io/data/tables/encodings.h"

namespace scull {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

enum class Evidence : uint8_t { kFile, kOption, kTraining, kDetector };

struct Encoding {
  std::string name;  // Empty if the bytes are UTF-8, and need no conversion.
  Evidence evidence = Evidence::kFile;
};

absl::StatusOr<Encoding> TextEncodingOf(const TableFile& file, const RawDataOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const std::string head, file.Read(0, 4));
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF") || head == "\0\0\xFE\xFF"sv) {
    SCULL_ASSIGN_OR_RETURN(const std::string name, DetectEncoding(file));
    return Encoding{name};
  }
  const bool is_marked = head.starts_with(kUtf8Mark);
  if (!is_marked && !options.csv.encoding.empty())
    return Encoding{options.csv.encoding, Evidence::kOption};
  SCULL_ASSIGN_OR_RETURN(const ByteSurvey survey, SurveyBytes(file));
  const std::string trained = options.trained ? options.trained->encoding : "";
  // Two kinds of encoding can pass for ASCII: UTF-16 by its NULs, and ISO 2022 by its escapes.
  const bool may_be_trained = !survey.is_utf8 || survey.has_nul ||
                              (survey.has_escape && trained.find("2022") != std::string::npos);
  if (!is_marked && !trained.empty() && may_be_trained)
    return Encoding{trained, Evidence::kTraining};
  if (survey.has_nul) {
    return Damaged(file.name,
                   " is not text: it has a NUL; if it is UTF-16 with no byte-order mark, "
                   "set csv.encoding to UTF-16LE or UTF-16BE");
  }
  if (survey.is_utf8) return Encoding{};
  if (is_marked) return Encoding{kUtf8};  // Converting it will find the fault.
  SCULL_ASSIGN_OR_RETURN(const std::string name, DetectEncoding(file));
  return Encoding{name, Evidence::kDetector};
}

}  // namespace

absl::StatusOr<TextFile> TextFile::Open(const TableFile& file, const RawDataOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const Encoding encoding, TextEncodingOf(file, options));
  TextFile text(file);
  if (!encoding.name.empty()) {
    SCULL_ASSIGN_OR_RETURN(text.file_, ConvertedToUtf8(file, encoding.name));
  }
  SCULL_ASSIGN_OR_RETURN(const std::string head, text.Read(0, kUtf8Mark.size()));
  if (head == kUtf8Mark) text.start_ = head.size();
  if (options.continues_old_run) text.piece_encoding_ = encoding.name;
  if (encoding.evidence != Evidence::kFile) text.unmarked_encoding_ = encoding.name;
  if (encoding.evidence == Evidence::kTraining)
    SCULL_RETURN_IF_ERROR(text.NoteEncoding("as in training"));
  if (encoding.evidence == Evidence::kDetector)
    SCULL_RETURN_IF_ERROR(text.NoteEncoding("which is a guess"));
  return text;
}

// The note shows the first word that is not ASCII, by which the user can judge the encoding.
absl::Status TextFile::NoteEncoding(std::string_view reason) {
  constexpr std::string_view kBetweenWords = " ,;|\t\"\r\n";
  std::string word;
  for (uint64_t offset = 0; offset < size() && word.empty(); offset += kPieceBytes) {
    SCULL_ASSIGN_OR_RETURN(const std::string piece, Read(offset, kPieceBytes));
    const size_t at =
        std::ranges::find_if(piece, [](unsigned char c) { return c > 0x7F; }) - piece.begin();
    if (at == piece.size()) continue;
    const size_t begin = piece.find_last_of(kBetweenWords, at) + 1;
    word = piece.substr(begin, piece.find_first_of(kBetweenWords, at) - begin);
  }
  notes_.push_back(Text(name(), " as ", unmarked_encoding_, ", ", reason, "; if ",
                        word.empty() ? "that" : Quoted(word), " is wrong, set csv.encoding"));
  return {};
}

absl::StatusOr<std::string> TextFile::ReadPiece(uint64_t offset, uint64_t size) const {
  if (piece_encoding_.empty()) return Read(offset, size);
  constexpr uint64_t kMostGrowth = 4;
  SCULL_ASSIGN_OR_RETURN(std::string text, Read(offset, kMostGrowth * size));
  SCULL_ASSIGN_OR_RETURN(const size_t length, LengthThatFits(text, piece_encoding_, size));
  text.resize(length);
  return text;
}

absl::Status TextFile::Scan(TextPlace place, const Consumer& consume) const {
  for (uint64_t piece_size = kPieceBytes; place.offset < size();) {
    const uint64_t offset = place.offset;
    SCULL_ASSIGN_OR_RETURN(const std::string text, ReadPiece(offset, piece_size));
    SCULL_RETURN_IF_ERROR(consume(text, offset + text.size() == size(), place));
    piece_size = place.offset > offset ? kPieceBytes : 4 * piece_size;
    if (piece_size > kMaxRecordBytes) {
      return Damaged(name(), ":", place.line, ": a row is longer than ", kMaxRecordBytes >> 20,
                     " MiB; is a quotation mark left open?");
    }
  }
  return {};
}

}  // namespace scull
