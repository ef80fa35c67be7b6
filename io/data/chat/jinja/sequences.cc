#include "scull/io/data/chat/jinja/sequences.h"

#include <algorithm>

#include "scull/io/data/chat/jinja/budget.h"
#include "scull/io/data/chat/jinja/refusal.h"
#include "scull/io/data/chat/jinja/strings.h"
#include "scull/io/data/text/unicode.h"

namespace scull::jinja {
namespace {

// Calls `visit` with each index that a slice picks from `size` items.
void ForEachIndex(int64_t size, const Value& start, const Value& stop, const Value& step,
                  const auto& visit) {
  // A longer stride would pick the same items, and could overflow.
  const int64_t stride = step.Is(Kind::kNone) ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) Refuse("a slice's step cannot be zero");
  const bool is_forward = stride > 0;
  const int64_t lowest = is_forward ? 0 : -1, highest = is_forward ? size : size - 1;
  const auto resolve = [&](const Value& bound, int64_t usual) {
    if (bound.Is(Kind::kNone)) return usual;
    const int64_t index = bound.integer();
    return std::clamp(index < 0 ? index + size : index, lowest, highest);
  };
  const int64_t first = resolve(start, is_forward ? lowest : highest);
  const int64_t end = resolve(stop, is_forward ? highest : lowest);
  for (int64_t i = first; is_forward ? i < end : i > end; i += stride) visit(i);
}

}  // namespace

Items ItemsOf(const Value& value) {
  if (value.Is(Kind::kGenerator)) return value.Draw();
  Items items;
  if (value.has_items()) {
    items = value.items();
  } else if (value.Is(Kind::kDict)) {
    for (const auto& entry : value.entries()) items.push_back(entry.first);
  } else if (value.Is(Kind::kString)) {
    for (std::string_view rest = value.text(); !rest.empty();) {
      const size_t bytes = FirstCharacter(rest).bytes;
      items.push_back(Value::String(std::string(rest.substr(0, bytes))));
      rest.remove_prefix(bytes);
    }
  } else if (!value.Is(Kind::kUndefined)) {
    Refuse(value.KindName(), " has no items to walk");
  }
  Spend(items.size());
  return items;
}

int64_t LengthOf(const Value& value) {
  if (value.Is(Kind::kUndefined)) return 0;
  if (value.Is(Kind::kString)) return CountCharacters(value.text());
  if (value.Is(Kind::kDict)) return std::ssize(value.entries());
  if (value.is_indexed() || value.Is(Kind::kView)) return std::ssize(value.items());
  Refuse(value.KindName(), " has no length");
}

Value Slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (value.Is(Kind::kString)) {
    SpendOnBytes(sizeof(char32_t) * value.text().size());
    const std::u32string points = CodePoints(value.text());
    std::string text;
    ForEachIndex(std::ssize(points), start, stop, step,
                 [&](int64_t i) { AppendUtf8(points[i], text); });
    return Value::String(std::move(text), value.is_markup());
  }
  if (!value.is_indexed()) value.RefuseAsNot("a string or a list to slice");
  Items items;
  ForEachIndex(LengthOf(value), start, stop, step,
               [&](int64_t i) { items.push_back(value.items()[i]); });
  return Value::List(std::move(items), value.kind());
}

Items PairsOf(const Entries& entries) {
  Items pairs;
  for (const auto& [key, value] : entries) pairs.push_back(Value::List({key, value}, Kind::kTuple));
  return pairs;
}

Value ListOfStrings(std::vector<std::string> texts) {
  Items items;
  for (std::string& text : texts) items.push_back(Value::String(std::move(text)));
  return Value::List(std::move(items));
}

}  // namespace scull::jinja
