// A TextFile reads a file of any encoding in pieces, and gives each piece as UTF-8. The CSV and
// JSON Lines readers use it to divide a file into blocks and to read a block again later.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "scull/framework/file_system.h"
#include "scull/io/data/rows/change_watch.h"

namespace scull {

// A block ends with the last whole record in this many bytes. It is larger only if there is none.
inline constexpr uint64_t kBlockBytes = uint64_t{64} << 10;
inline constexpr uint64_t kMaxRecordBytes = uint64_t{64} << 20;

// Holds no open file, so that a data set may have any number. Thread-safe.
class TextFile {
 public:
  // A part of the file, measured in the bytes that it stores and not in UTF-8.
  struct Span {
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  // `encoding` is a name that iconv knows. Without one the file is UTF-16 or UTF-8 if it can be,
  // and otherwise Windows-1252.
  static absl::StatusOr<TextFile> Open(const std::string& path, const std::string& encoding,
                                       FileSystem& files);

  const std::string& path() const { return path_; }
  // Whether Windows-1252 was only a guess.
  bool is_guessed() const { return is_guessed_; }
  // The offset of the text, which is after any byte-order mark.
  uint64_t start() const { return start_; }
  uint64_t size() const { return size_; }

  // Leaves out a character that the span cuts. DataLoss if the file has changed.
  absl::StatusOr<std::string> Read(Span span) const;
  // How many bytes this text takes in the file's encoding.
  uint64_t StoredSize(std::string_view text) const;

  // Gets text and whether the file ends there, and returns how much of it is whole records.
  using Consumer = std::function<absl::StatusOr<size_t>(std::string_view text, bool is_last)>;
  // Offers all text from `offset` on to `consume`, piece by piece, and gives `done` each span that
  // was consumed. Fails with OutOfRange if a record is longer than kMaxRecordBytes.
  absl::Status Scan(uint64_t offset, const Consumer& consume,
                    const std::function<void(Span span)>& done) const;

 private:
  TextFile(std::string path, FileSystem& files) : path_(std::move(path)), files_(&files) {}

  absl::StatusOr<std::string> ReadBytes(Span span) const;
  absl::Status GuessEncoding();

  std::string path_;
  FileSystem* files_;
  std::string encoding_;  // Empty for UTF-8.
  bool is_guessed_ = false;
  uint64_t start_ = 0;
  uint64_t size_ = 0;
  std::shared_ptr<ChangeWatch> watch_ = std::make_shared<ChangeWatch>();
};

}  // namespace scull
