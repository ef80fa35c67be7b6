#include "scull/io/data/chat/jinja/access.h"

#include <charconv>

#include "scull/io/data/chat/jinja/builtins/methods.h"
#include "scull/io/data/chat/jinja/operators.h"
#include "scull/io/data/chat/jinja/printing.h"
#include "scull/io/data/chat/jinja/refusal.h"
#include "scull/io/data/chat/jinja/sequences.h"
#include "scull/io/data/chat/jinja/strings.h"

namespace scull::jinja {

Value AttributeOf(const Value& value, const std::string& name) {
  value.RefuseIfUndefined();
  if (value.Is(Kind::kObject)) return value.object().Attribute(name);
  if (std::optional<Value> method = MethodOf(value, name)) return *std::move(method);
  if (const Value* item = value.Is(Kind::kDict) ? value.Find(name) : nullptr) return *item;
  return Value::Undefined(Text(value.KindName(), " has no '", name, "'"));
}

Value ItemOf(const Value& value, const Value& key) {
  value.RefuseIfUndefined();
  if (value.Is(Kind::kDict) && !key.Is(Kind::kList) && !key.Is(Kind::kDict)) {
    if (const Value* item = FindEntry(value.entries(), key)) return *item;
  }
  if (key.Is(Kind::kString)) return AttributeOf(value, key.text());
  if (key.is_whole() && (value.is_indexed() || value.Is(Kind::kString))) {
    const int64_t size = LengthOf(value);
    const int64_t index = key.integer() < 0 ? key.integer() + size : key.integer();
    if (index >= 0 && index < size) {
      if (value.is_indexed()) return value.items()[index];
      return Slice(value, Value::Integer(index), Value::Integer(index + 1), Value());
    }
  }
  const std::string named = key.is_number() ? Printed(key) : Text("for ", key.KindName());
  return Value::Undefined(Text(value.KindName(), " has no item ", named));
}

Value AtPath(const Value& value, const Value& path) {
  if (!IsGiven(path)) return value;
  if (!path.Is(Kind::kString)) return ItemOf(value, path);
  const std::string dot = ".";
  Value reached = value;
  for (const std::string& part : Split(path.text(), &dot, -1)) {
    uint32_t index = 0;
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), index);
    const bool is_index = error == std::errc() && end == part.data() + part.size();
    reached = ItemOf(reached, is_index ? Value::Integer(index) : Value::String(part));
  }
  return reached;
}

}  // namespace scull::jinja
