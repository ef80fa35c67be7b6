#include "scull/io/data/columns/tag_lists.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "scull/io/data/columns/cells.h"
#include "scull/io/data/columns/spellings.h"

namespace scull {
namespace {

using Json = nlohmann::json;

bool IsInBrackets(std::string_view text) {
  return (text.starts_with('[') && text.ends_with(']')) ||
         (text.starts_with('{') && text.ends_with('}')) ||
         (text.starts_with("('") && text.ends_with(')'));
}

// Takes a quoted item from the start of `text`. No value if its closing mark is missing.
std::optional<std::string> TakeQuoted(std::string_view& text) {
  std::string item;
  size_t end = 1;
  for (; end < text.size() && text[end] != text[0]; ++end) {
    if (text[end] == '\\' && end + 1 < text.size()) ++end;
    item += text[end];
  }
  if (end == text.size()) return std::nullopt;
  const std::string_view quoted = text.substr(0, end + 1);
  text.remove_prefix(quoted.size());
  if (quoted.find('\\') == std::string_view::npos) return item;
  // In JSON, a backslash may also begin a character's code.
  const Json decoded = Json::parse(quoted, nullptr, /*allow_exceptions=*/false);
  return decoded.is_string() ? decoded.get<std::string>() : item;
}

// Takes an item with no quotation marks, up to the next comma. No value if it has brackets or a
// colon at its start, as the parts of a nested list or of an object do.
std::optional<std::string> TakeBare(std::string_view& text) {
  const std::string_view item = text.substr(0, text.find(','));
  text.remove_prefix(item.size());
  if (item.starts_with(':') || item.find_first_of("[]{}") != std::string_view::npos)
    return std::nullopt;
  return std::string(item);
}

std::vector<std::string> PartsOf(std::string_view cell, std::string_view separator) {
  if (std::optional<std::vector<std::string>> items = ParseList(cell)) return *std::move(items);
  if (separator.empty()) return {std::string(cell)};
  // This makes every kind of space a plain one.
  const std::string text = separator == " " ? CategoryOf(cell) : std::string(cell);
  return absl::StrSplit(text, absl::ByString(std::string(separator)));
}

}  // namespace

std::optional<std::vector<std::string>> ParseList(std::string_view cell) {
  cell = Trimmed(cell);
  if (!IsInBrackets(cell)) return std::nullopt;
  std::vector<std::string> items;
  for (std::string_view rest = Trimmed(cell.substr(1, cell.size() - 2)); !rest.empty();
       rest = Trimmed(rest)) {
    if (rest.starts_with(',')) {
      rest.remove_prefix(1);
      continue;
    }
    const bool is_quoted = rest.starts_with('"') || rest.starts_with('\'');
    std::optional<std::string> item = is_quoted ? TakeQuoted(rest) : TakeBare(rest);
    if (!item) return std::nullopt;
    items.push_back(*std::move(item));
  }
  return items;
}

std::vector<std::string> SplitTags(std::string_view cell, std::string_view separator) {
  std::vector<std::string> tags;
  if (IsMissing(cell)) return tags;
  for (const std::string& part : PartsOf(Narrowed(cell), separator)) {
    if (std::string tag = CategoryOf(part); !tag.empty()) tags.push_back(std::move(tag));
  }
  return tags;
}

std::string JoinTags(const std::vector<std::string>& tags, std::string_view separator) {
  if (!separator.empty()) {
    std::string cell = absl::StrJoin(tags, std::string(separator));
    if (SplitTags(cell, separator) == tags) return cell;
  }
  return Json(tags).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace scull
