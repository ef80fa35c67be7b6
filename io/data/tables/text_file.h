// A TextFile is a file of any encoding, seen as UTF-8. The CSV and JSON Lines readers use it to
// scan a file once, and to read a block of it again later.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "scull/io/data/rows/read_options.h"
#include "scull/io/data/tables/table_file.h"

namespace scull {

inline constexpr uint64_t kMaxRecordBytes = uint64_t{64} << 20;

struct TextPlace {
  uint64_t offset = 0;  // In the UTF-8 text.
  int64_t line = 0;     // From 1.
};

// Whether a line opens or closes a block of code in Markdown, as it does around a pasted table.
inline bool IsCodeFence(std::string_view line) { return line.starts_with("```"); }

// Thread-safe.
class TextFile {
 public:
  // The encoding is the first of these that applies: that of a byte-order mark, the one that the
  // options give, UTF-8 if the bytes are that, the training data's, and the one that is detected.
  static absl::StatusOr<TextFile> Open(const TableFile& file, const RawDataOptions& options);
  // For a file that is known to be UTF-8.
  explicit TextFile(TableFile file) : file_(std::move(file)) {}

  const std::string& name() const { return file_.name; }
  // The encoding, unless the file shows it plainly, as UTF-8 and a byte-order mark do.
  const std::string& unmarked_encoding() const { return unmarked_encoding_; }
  // Says how the file was read, if the user has not.
  const std::vector<std::string>& notes() const { return notes_; }
  // The offset of the text, which is after any byte-order mark.
  uint64_t start() const { return start_; }
  uint64_t size() const { return file_.bytes->size(); }

  // The result may end inside a character. DataLoss if the file has changed.
  absl::StatusOr<std::string> Read(uint64_t offset, uint64_t size) const {
    return file_.Read(offset, size);
  }

  // Gets a piece of text, whether the file ends there, and the piece's place. It moves the place
  // past the whole records in the piece.
  using Consumer =
      std::function<absl::Status(std::string_view text, bool is_last, TextPlace& place)>;
  // Offers all text from `place` on to `consume`. A piece is kPieceBytes long, and longer only if
  // that held no whole record. Refuses a record that is longer than kMaxRecordBytes.
  absl::Status Scan(TextPlace place, const Consumer& consume) const;

 private:
  absl::StatusOr<std::string> ReadPiece(uint64_t offset, uint64_t size) const;
  absl::Status NoteEncoding(std::string_view reason);

  TableFile file_;
  uint64_t start_ = 0;
  std::string unmarked_encoding_;
  std::vector<std::string> notes_;
  // An old run's pieces are measured in the bytes of the encoding that the file is stored in.
  std::string piece_encoding_;
};

}  // namespace scull
