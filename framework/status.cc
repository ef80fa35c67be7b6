#include "scull/framework/status.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <span>

#include "absl/strings/ascii.h"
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

// How many letters must be added, removed, replaced or swapped with a neighbour to turn one name
// into the other. Case does not count. Only the last three rows of the table of distances are kept.
size_t EditDistance(std::string_view a, std::string_view b) {
  const auto is_same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(a[i]) == absl::ascii_tolower(b[j]);
  };
  std::vector<size_t> row(b.size() + 1), above = row, two_above = row;
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 0; i < a.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i + 1;
    for (size_t j = 0; j < b.size(); ++j) {
      row[j + 1] = std::min({above[j] + (is_same(i, j) ? 0 : 1), row[j] + 1, above[j + 1] + 1});
      if (i > 0 && j > 0 && is_same(i, j - 1) && is_same(i - 1, j))
        row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
    }
  }
  return row.back();
}

// Shortened, but not inside a character of UTF-8.
std::string QuotedName(std::string_view name) {
  constexpr size_t kLongestShown = 100;
  if (name.size() <= kLongestShown) return Text("'", name, "'");
  size_t length = kLongestShown;
  while (length > 0 && (name[length] & 0xC0) == 0x80) --length;
  return Text("'", name.substr(0, length), "...'");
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
  const auto distance = [&](std::string_view other) {
    return EditDistance(name, other.substr(0, kLongestCompared));
  };
  const std::string& nearest = *std::ranges::min_element(valid, {}, distance);
  // A slip changes at most a third of a name. A name that was only left unfinished may lack half.
  const size_t longer = std::min(std::max(name.size(), nearest.size()), kLongestCompared);
  const bool is_unfinished = name.size() > 1 && nearest.starts_with(name);
  if ((is_unfinished ? 2 : 3) * distance(nearest) <= longer)
    return Text("; did you mean ", QuotedName(nearest), "?");
  constexpr size_t kMostListed = 8;
  if (valid.size() > kMostListed) return "";
  std::vector<std::string> quoted;
  for (const std::string& other : valid) quoted.push_back(QuotedName(other));
  return Text(valid.size() == 1 ? "; there is only " : "; there are only ", NameList(quoted));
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
