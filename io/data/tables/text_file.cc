#include "scull/io/data/tables/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <cerrno>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

constexpr char kUtf8[] = "UTF-8";
constexpr size_t kLongestCharacter = 4;

struct Converted {
  std::string text;
  size_t consumed = 0;
  int error = 0;  // EINVAL if the input ends inside a character.
};

absl::StatusOr<Converted> Convert(std::string_view input, const std::string& from,
                                  const std::string& to) {
  iconv_t converter = iconv_open(to.c_str(), from.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1)
    return InvalidArgument("unknown encoding '", from, "'");
  Converted result{std::string(kLongestCharacter * input.size(), '\0')};
  char* in = const_cast<char*>(input.data());
  char* out = result.text.data();
  size_t in_left = input.size(), out_left = result.text.size();
  if (iconv(converter, &in, &in_left, &out, &out_left) == static_cast<size_t>(-1))
    result.error = errno;
  iconv_close(converter);
  result.text.resize(result.text.size() - out_left);
  result.consumed = input.size() - in_left;
  return result;
}

// Whether there is a character of several bytes, which other encodings rarely imitate.
bool HasUtf8Sequence(std::string_view bytes) {
  return std::ranges::any_of(CodePoints(bytes), [](char32_t point) {
    return point > 0x7F && point != kReplacementCharacter;
  });
}

}  // namespace

absl::StatusOr<TextFile> TextFile::Open(const std::string& path, const std::string& encoding,
                                        FileSystem& files) {
  TextFile file(path, files);
  SCULL_ASSIGN_OR_RETURN(const auto opened, files.OpenForRead(path));
  file.size_ = opened->size();
  SCULL_ASSIGN_OR_RETURN(const std::string head, file.ReadBytes({0, 4}));
  if (head.starts_with("\xEF\xBB\xBF")) {
    file.start_ = 3;
  } else if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF")) {
    file.start_ = 2;
    file.encoding_ = head[0] == '\xFF' ? "UTF-16LE" : "UTF-16BE";
  } else if (head.size() == 4 && (head[0] == 0) != (head[1] == 0)) {
    // UTF-16 without a mark shows by the zero byte of its first character.
    file.encoding_ = head[1] == 0 ? "UTF-16LE" : "UTF-16BE";
  } else if (!encoding.empty()) {
    SCULL_RETURN_IF_ERROR(Convert("", encoding, kUtf8).status());
    file.encoding_ = encoding;
  } else {
    SCULL_RETURN_IF_ERROR(file.GuessEncoding());
  }
  return file;
}

// The file is taken to be Windows-1252 if it has bytes that are not UTF-8, and no character of
// several bytes that is.
absl::Status TextFile::GuessEncoding() {
  bool has_sequence = false, has_fault = false;
  for (uint64_t offset = 0; offset < size_ && !has_sequence;) {
    SCULL_ASSIGN_OR_RETURN(const std::string bytes, ReadBytes({offset, kBlockBytes}));
    const size_t valid = ValidUtf8Length(bytes);
    // A character that the end of the block cuts is no fault, and is read again with the next.
    const bool is_cut = offset + bytes.size() < size_ && bytes.size() - valid < kLongestCharacter;
    if (!is_cut && valid < bytes.size()) has_fault = true;
    has_sequence = !IsAscii(bytes) && HasUtf8Sequence(bytes);
    offset += is_cut ? valid : bytes.size();
  }
  is_guessed_ = has_fault && !has_sequence;
  if (is_guessed_) encoding_ = "WINDOWS-1252";
  return {};
}

absl::StatusOr<std::string> TextFile::ReadBytes(Span span) const {
  SCULL_ASSIGN_OR_RETURN(const auto file, files_->OpenForRead(path_));
  if (file->size() != size_) return Damaged(path_, " has changed while it was in use");
  std::string bytes(std::min(span.size, size_ - span.offset), '\0');
  SCULL_RETURN_IF_ERROR(file->ReadAt(span.offset, std::as_writable_bytes(std::span(bytes))));
  SCULL_RETURN_IF_ERROR(watch_->Check(path_, Text(bytes.size(), " at ", span.offset), bytes));
  return bytes;
}

absl::StatusOr<std::string> TextFile::Read(Span span) const {
  SCULL_ASSIGN_OR_RETURN(std::string text, ReadBytes(span));
  const size_t size = text.size();
  size_t valid = 0;
  if (encoding_.empty()) {
    valid = ValidUtf8Length(text);
    text.resize(valid);
  } else {
    SCULL_ASSIGN_OR_RETURN(Converted converted, Convert(text, encoding_, kUtf8));
    valid = converted.consumed;
    text = std::move(converted.text);
  }
  if (text.find('\0') != std::string::npos) return Damaged(path_, " is not text: it has a NUL");
  const bool is_cut = span.offset + size < size_ && size - valid < kLongestCharacter;
  if (valid == size || is_cut) return text;
  const size_t line_start = text.find_last_of("\r\n") + 1;
  return Damaged(path_, ": byte ", span.offset + valid, " is not ",
                 encoding_.empty() ? kUtf8 : encoding_, ", in the line that starts '",
                 text.substr(line_start, ValidUtf8Length(text.substr(line_start, 40))),
                 "'; save the file as UTF-8, or set csv.encoding");
}

uint64_t TextFile::StoredSize(std::string_view text) const {
  if (encoding_.empty()) return text.size();
  return Convert(text, kUtf8, encoding_).value_or(Converted()).text.size();
}

absl::Status TextFile::Scan(uint64_t offset, const Consumer& consume,
                            const std::function<void(Span span)>& done) const {
  for (uint64_t size = kBlockBytes; offset < size_;) {
    SCULL_ASSIGN_OR_RETURN(const std::string text, Read({offset, size}));
    const bool is_last = size >= size_ - offset;
    SCULL_ASSIGN_OR_RETURN(const size_t consumed, consume(text, is_last));
    const uint64_t stored =
        is_last ? size_ - offset : StoredSize(std::string_view(text).substr(0, consumed));
    if (stored > 0) {
      done({offset, stored});
      offset += stored;
      size = kBlockBytes;
      continue;
    }
    size *= 4;  // The piece held no whole record.
    if (size > kMaxRecordBytes)
      return absl::OutOfRangeError(Text("a row is longer than ", kMaxRecordBytes >> 20, " MiB"));
  }
  return {};
}

}  // namespace scull
