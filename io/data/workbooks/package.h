// An .xlsx file is a zip archive of XML files, which are called its parts. A Package reads one part
// at a time as a series of tags, with the library expat, and so never holds a whole part in memory.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "scull/io/bytes/zip_archive.h"

namespace scull {

// The names of tags and attributes are given without the prefix of their namespace.
class XmlAttributes {
 public:
  explicit XmlAttributes(const char** pairs) : pairs_(pairs) {}
  // Empty if the tag has no such attribute.
  std::string_view operator[](std::string_view name) const;

 private:
  const char** pairs_;  // Each name and then its value, and a null at the end.
};

// Either function may be null. An error from one ends the reading.
struct XmlVisitor {
  std::function<absl::Status(std::string_view tag, const XmlAttributes& attributes)> open;
  // `text` is what stands between this end tag and the tag before it.
  std::function<absl::Status(std::string_view tag, std::string_view text)> close;
};

// Errors leave it to the caller to name the workbook. Not thread-safe.
class Package {
 public:
  // A link from one part to another.
  struct Relation {
    std::string type;  // The last word of the type's address, such as "worksheet".
    std::string part;
  };

  // `file` must outlive the package.
  static absl::StatusOr<Package> Open(const ReadableFile& file);

  // All calls together may read no more than the file's UnpackedLimit.
  absl::Status Read(const std::string& part, const XmlVisitor& visitor);
  // The links from a part, by their ids. Those of "" are the package's own.
  absl::StatusOr<std::unordered_map<std::string, Relation>> RelationsOf(const std::string& part);

 private:
  Package(ZipArchive archive, uint64_t allowance)
      : archive_(std::move(archive)), allowance_(allowance) {}

  ZipArchive archive_;
  uint64_t allowance_;                               // How many more bytes may be unpacked.
  std::unordered_map<std::string, size_t> members_;  // By their names in lower case.
};

}  // namespace scull
