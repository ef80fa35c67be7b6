#include "scull/framework/status.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <span>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"

namespace scull {
namespace {

constexpr char kBatchRowPayload[] = "scull/batch_row";

template <typename T>
std::string ShortestText(T value) {
  char text[32];
  return {text, std::to_chars(text, text + sizeof(text), value).ptr};
}

// The Levenshtein distance, keeping one row of its table at a time.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replace = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replace, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string ToString(double value) { return ShortestText(value); }
std::string ToString(float value) { return ShortestText(value); }

std::string ToString(const std::vector<int64_t>& values) {
  return Text("[", absl::StrJoin(values, ", "), "]");
}

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  absl::Status result(status.code(), Text(context, ": ", status.message()));
  status.ForEachPayload(
      [&](absl::string_view key, const absl::Cord& value) { result.SetPayload(key, value); });
  return result;
}

std::string DidYouMean(std::string_view name, const std::vector<std::string>& valid) {
  if (valid.empty()) return "";
  constexpr size_t kLongestCompared = 200;
  name = name.substr(0, kLongestCompared);
  const auto distance = [&](const std::string& other) { return EditDistance(name, other); };
  const std::string& nearest = *std::ranges::min_element(valid, {}, distance);
  const bool close = 2 * distance(nearest) <= std::max(name.size(), nearest.size());
  if (close) return Text("; did you mean '", nearest, "'?");
  constexpr size_t kMostListed = 8;
  if (valid.size() <= kMostListed) return Text("; expected '", absl::StrJoin(valid, "' or '"), "'");
  return Text("; the nearest is '", nearest, "'");
}

std::string NameList(const std::vector<std::string>& names, size_t most_shown) {
  if (names.size() <= most_shown) return absl::StrJoin(names, ", ");
  return Text(absl::StrJoin(std::span(names).first(most_shown), ", "), " and ",
              names.size() - most_shown, " more");
}

absl::Status WithBatchRow(absl::Status status, int64_t row) {
  // Through a view: GCC and Clang name the constructor from a string differently when they link.
  status.SetPayload(kBatchRowPayload, absl::Cord(absl::string_view(Text(row))));
  return status;
}

std::optional<int64_t> BatchRowOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kBatchRowPayload);
  int64_t row = 0;
  if (!payload || !absl::SimpleAtoi(std::string(*payload), &row)) return std::nullopt;
  return row;
}

}  // namespace scull
