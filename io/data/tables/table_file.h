// A TableFile is the bytes of a table, wherever they are: in the user's file, or in a Spool after
// they were unpacked or read from a stream.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "scull/io/data/tables/spool.h"

namespace scull {

// Files are read in pieces of this size.
inline constexpr uint64_t kPieceBytes = uint64_t{64} << 10;

struct TableFile {
  // The `size` bytes at `offset`, or as many as there are.
  absl::StatusOr<std::string> Read(uint64_t offset, uint64_t size) const;
  // The same table as the bytes that were added to the spool since its size was `start`.
  TableFile Spooled(uint64_t start) const { return {name, spool->Since(start), spool}; }

  std::string name;  // The path, or what messages call a stream.
  std::shared_ptr<const ReadableFile> bytes;
  std::shared_ptr<Spool> spool;  // Where a reader puts what it unpacks.
};

// A file that is opened anew for each read, so that a data set may have any number. A read fails
// with DataLoss if the file has changed. `files` must outlive it.
absl::StatusOr<std::shared_ptr<const ReadableFile>> WatchedFile(const std::string& path,
                                                                FileSystem& files);

// The most that so many packed bytes may unpack to. A real table stays far below it.
uint64_t UnpackedLimit(uint64_t packed_bytes);
// The error for a file that passes that limit.
absl::Status UnpacksTooFar(const std::string& name);

absl::StatusOr<TableFile> Gunzipped(const TableFile& file);

}  // namespace scull
