// Tells what a data file holds, by its first bytes and only then by its name.
#pragma once

#include <cstdint>
#include <string>

#include "scull/framework/file_system.h"

namespace scull {

enum class FileFormat : uint8_t {
  kTensors,
  kCsv,  // Or CoNLL under another name, which only the decoded text can show.
  kConll,
  kJsonLines,
  kWorkbook,
  kParquet,
  kGzippedTable,
  kPngOrJpeg,
  kWebp,
  kFolder
};

inline bool IsImage(FileFormat format) {
  return format == FileFormat::kPngOrJpeg || format == FileFormat::kWebp;
}

// Both fail with Unimplemented, and advice, for a table in a format that Scull does not read.
absl::StatusOr<FileFormat> FormatOf(const std::string& path, FileSystem& files);
absl::StatusOr<FileFormat> FormatOf(const std::string& name, const ReadableFile& file);

}  // namespace scull
