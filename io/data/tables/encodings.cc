#include "scull/io/data/tables/encodings.h"

#include <iconv.h>
#include <uchardet.h>

#include <cerrno>
#include <memory>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/columns/cells.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

constexpr size_t kLongestCharacter = 4;

using Converter = std::shared_ptr<std::remove_pointer_t<iconv_t>>;

absl::StatusOr<Converter> OpenConverter(const std::string& from, const std::string& to) {
  iconv_t converter = iconv_open(to.c_str(), from.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1)
    return InvalidArgument("unknown encoding ", Quoted(from), "; see csv.encoding");
  return Converter(converter, iconv_close);
}

struct Converted {
  std::string text;
  size_t consumed = 0;
  bool is_invalid = false;  // Whether the bytes after those are no character.
};

// Converts as much of `input` as is whole characters, and fits in `room` bytes. With no input, it
// gives what the converter has held back: a last letter may have been waiting for an accent.
Converted Convert(const Converter& converter, std::string_view input, size_t room) {
  Converted result{std::string(room, '\0')};
  char* in = const_cast<char*>(input.data());
  char* out = result.text.data();
  size_t in_left = input.size(), out_left = room;
  const size_t outcome =
      iconv(converter.get(), input.empty() ? nullptr : &in, &in_left, &out, &out_left);
  result.is_invalid = outcome == static_cast<size_t>(-1) && errno == EILSEQ;
  result.text.resize(room - out_left);
  result.consumed = input.size() - in_left;
  return result;
}

}  // namespace

absl::StatusOr<ByteSurvey> SurveyBytes(const TableFile& file) {
  ByteSurvey survey;
  for (uint64_t offset = 0; offset < file.bytes->size() && survey.is_utf8;) {
    SCULL_ASSIGN_OR_RETURN(const std::string piece, file.Read(offset, kPieceBytes));
    const size_t valid = ValidUtf8Length(piece);
    // A character that the end of the piece cuts is read again with the next piece.
    const bool is_cut =
        offset + piece.size() < file.bytes->size() && piece.size() - valid < kLongestCharacter;
    survey.is_utf8 = valid == piece.size() || is_cut;
    if (piece.find('\0') != std::string::npos) survey.has_nul = true;
    if (piece.find('\x1B') != std::string::npos) survey.has_escape = true;
    offset += valid;
  }
  return survey;
}

absl::StatusOr<std::string> DetectEncoding(const TableFile& file) {
  const std::unique_ptr<uchardet, decltype(&uchardet_delete)> detector(uchardet_new(),
                                                                       uchardet_delete);
  // The detector is slow, and learns nothing from ASCII, so it gets the first pieces that have
  // more.
  constexpr int kEnoughPieces = 16;
  int pieces_given = 0;
  bool may_continue_character = false;
  for (uint64_t offset = 0; offset < file.bytes->size() && pieces_given < kEnoughPieces;
       offset += kPieceBytes) {
    SCULL_ASSIGN_OR_RETURN(const std::string piece, file.Read(offset, kPieceBytes));
    if (may_continue_character || !IsAscii(piece)) {
      uchardet_handle_data(detector.get(), piece.data(), piece.size());
      ++pieces_given;
    }
    may_continue_character = !IsAscii(piece.substr(piece.size() - 1));
  }
  uchardet_data_end(detector.get());
  const std::string name = uchardet_get_charset(detector.get());
  if (name.empty())
    return Damaged(file.name,
                   " is in no encoding that can be told; save it as UTF-8, or set csv.encoding");
  // As in a browser, these two names stand for the larger sets that Windows writes under them.
  if (name == "ISO-8859-1") return "WINDOWS-1252";
  if (name == "SHIFT_JIS") return "CP932";
  return name;
}

absl::StatusOr<TableFile> ConvertedToUtf8(const TableFile& file, const std::string& encoding) {
  // One converter reads the whole file, because some encodings carry a state from byte to byte.
  SCULL_ASSIGN_OR_RETURN(const Converter converter, OpenConverter(encoding, kUtf8));
  const uint64_t start = file.spool->size();
  std::string previous;
  for (uint64_t offset = 0;;) {
    SCULL_ASSIGN_OR_RETURN(const std::string piece, file.Read(offset, kPieceBytes));
    Converted converted = Convert(converter, piece, kLongestCharacter * (piece.size() + 16));
    if (converted.text.find('\0') != std::string::npos)
      return Damaged(file.name, " is not text in ", encoding, ": it has a NUL; see csv.encoding");
    SCULL_RETURN_IF_ERROR(file.spool->Append(converted.text));
    if (piece.empty()) return file.Spooled(start);
    offset += converted.consumed;
    // Nothing is consumed if the file ends inside a character.
    if (converted.is_invalid || converted.consumed == 0) {
      const std::string before = previous + converted.text;
      return Damaged(file.name, ": byte ", offset, " is not ", encoding,
                     ", in the line that starts ",
                     Quoted(before.substr(before.find_last_of("\r\n") + 1)),
                     "; save the file as UTF-8, or set csv.encoding");
    }
    previous = std::move(converted.text);
  }
}

absl::StatusOr<size_t> LengthThatFits(std::string_view text, const std::string& encoding,
                                      size_t size) {
  SCULL_ASSIGN_OR_RETURN(const Converter converter, OpenConverter(kUtf8, encoding));
  // The first character that is converted may bring a byte-order mark, which must not count.
  Convert(converter, " ", 16);
  return Convert(converter, text, size).consumed;
}

}  // namespace scull
