// These helpers make the errors of reading a file, and name the file or the part of it that is at
// fault.
#pragma once

#include "scull/framework/status.h"

namespace scull {

// The error for a file whose contents are wrong.
template <typename... Pieces>
absl::Status Damaged(const Pieces&... pieces) {
  return absl::DataLossError(Text(pieces...));
}

// `result`, with "context: " before the message if it is an error.
template <typename T>
absl::StatusOr<T> WithContext(absl::StatusOr<T> result, std::string_view context) {
  if (!result.ok()) return WithContext(result.status(), context);
  return result;
}

}  // namespace scull
