// Checks the names that become parts of paths: a model's, which the user gives, and those of
// commits, blobs and files, which the server gives.
#pragma once

#include <string>
#include <string_view>

#include "scull/framework/status.h"

namespace scull::hub {

struct ModelName {
  // OWNER/NAME, or NAME alone.
  std::string repository;
  std::string revision;
};

// Reads hf:[OWNER/]NAME[@REVISION].
absl::StatusOr<ModelName> ParseModelName(std::string_view name);

// Whether `text` is such a hash in lower-case hexadecimal. A commit's name is a SHA-1.
bool IsSha1(std::string_view text);
bool IsSha256(std::string_view text);

// Whether `path` stays below any folder that it is joined to, and has no control characters.
bool IsSafePath(std::string_view path);

}  // namespace scull::hub
