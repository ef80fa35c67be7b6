// Scull reports every failure as an absl::Status. This header builds their messages from mixed
// pieces, adds context to them, and has the macros that return early.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "scull/framework/types/dtype.h"

namespace scull {

inline std::string ToString(DType dtype) { return DTypeName(dtype); }
// The shortest text that reads back as the same value.
std::string ToString(double value);
std::string ToString(float value);
// Such as "[2, 3]".
std::string ToString(const std::vector<int64_t>& values);

// Joins strings of any kind, numbers, and whatever has a ToString. Unlike absl::StrCat it takes
// std::string_view with every Abseil release.
template <typename... Pieces>
std::string Text(const Pieces&... pieces) {
  std::string text;
  const auto append = [&text]<typename T>(const T& piece) {
    if constexpr (std::is_convertible_v<const T&, std::string_view> || std::is_same_v<T, char>) {
      text += piece;
    } else if constexpr (std::is_same_v<T, absl::string_view>) {
      text.append(piece.data(), piece.size());
    } else if constexpr (std::is_integral_v<T>) {
      text += std::to_string(piece);
    } else {
      text += ToString(piece);
    }
  };
  (append(pieces), ...);
  return text;
}

template <typename... Pieces>
absl::Status InvalidArgument(const Pieces&... pieces) {
  return absl::InvalidArgumentError(Text(pieces...));
}

// `status` with "context: " before its message; the code and payloads stay. OK stays OK.
absl::Status WithContext(const absl::Status& status, std::string_view context);

// The end of a message about an unknown name: "; did you mean 'x'?", with the nearest of `valid`.
// If none is close and they are few, it lists them instead. It is empty if `valid` is.
std::string DidYouMean(std::string_view name, const std::vector<std::string>& valid);

// The keys of a map, or else the member `name` of each item, as DidYouMean and NameList take them.
template <typename Items>
std::vector<std::string> NamesOf(const Items& items) {
  std::vector<std::string> names;
  for (const auto& item : items) {
    if constexpr (requires { item.first; }) {
      names.emplace_back(item.first);
    } else {
      names.emplace_back(item.name);
    }
  }
  return names;
}

// Lists names for a message, such as "a, b, c and 7 more".
std::string NameList(const std::vector<std::string>& names, size_t most_shown = 8);

// Marks an error as caused by one row of a batch, so that whoever made the batch can name the row
// in the data.
absl::Status WithBatchRow(absl::Status status, int64_t row);
std::optional<int64_t> BatchRowOf(const absl::Status& status);

}  // namespace scull

#define SCULL_RETURN_IF_ERROR(...)                                       \
  do {                                                                   \
    if (absl::Status scull_status = (__VA_ARGS__); !scull_status.ok()) { \
      return scull_status;                                               \
    }                                                                    \
  } while (false)

#define SCULL_ASSIGN_OR_RETURN(target, ...) \
  SCULL_INTERNAL_ASSIGN(SCULL_INTERNAL_JOIN(scull_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define SCULL_INTERNAL_ASSIGN(result, target, ...) \
  auto result = (__VA_ARGS__);                     \
  if (!result.ok()) return result.status();        \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define SCULL_INTERNAL_JOIN(a, b) SCULL_INTERNAL_PASTE(a, b)
#define SCULL_INTERNAL_PASTE(a, b) a##b
