#include "scull/io/data/chat/jinja/objects.h"

#include "scull/io/data/chat/jinja/operators.h"
#include "scull/io/data/chat/jinja/refusal.h"

namespace scull::jinja {

Value Namespace::Attribute(const std::string& name) {
  if (const Value* found = FindEntry(attributes_, Value::String(name))) return *found;
  return Value::Undefined(Text("the namespace has no '", name, "'"));
}

void Namespace::Set(const std::string& name, const Value& value) {
  if (name.starts_with('_')) Refuse("a namespace cannot hold '", name, "', which starts with '_'");
  SetEntry(attributes_, Value::String(name), value);
}

std::optional<Value> Loop::Next() {
  if (!Reach(round_ + 1)) return std::nullopt;
  return taken_[round_++];
}

void Loop::Close() {
  candidates_ = Items();
  condition_ = nullptr;
}

bool Loop::Reach(size_t count) {
  while (taken_.size() < count && tested_ < candidates_.size()) {
    const Value& candidate = candidates_[tested_++];
    if (!condition_ || condition_(candidate)) taken_.push_back(candidate);
  }
  return taken_.size() >= count;
}

Value Loop::Attribute(const std::string& name) {
  const auto index = static_cast<int64_t>(round_);
  if (name == "index") return Value::Integer(index);
  if (name == "index0") return Value::Integer(index - 1);
  if (name == "first") return Value::Bool(round_ == 1);
  if (name == "last") return Value::Bool(!Reach(round_ + 1));
  if (name == "previtem" && round_ > 1) return taken_[round_ - 2];
  if (name == "nextitem" && Reach(round_ + 1)) return taken_[round_];
  if (name == "length" || name == "revindex" || name == "revindex0") {
    Reach(SIZE_MAX);
    const int64_t length = std::ssize(taken_);
    if (name == "length") return Value::Integer(length);
    return Value::Integer(name == "revindex" ? length - index + 1 : length - index);
  }
  if (name == "depth") return Value::Integer(1);  // Only recursive loops go deeper.
  if (name == "depth0") return Value::Integer(0);
  if (name == "cycle") {
    return Value::OfFunction([index](const Arguments& arguments) {
      const Items& choices = arguments.positional;
      if (choices.empty()) Refuse("'cycle' is given no items");
      return choices[(index - 1) % choices.size()];
    });
  }
  if (name == "changed") Refuse("Scull does not know 'loop.changed'");
  return Value::Undefined(Text("the loop has no '", name, "' in this round"));
}

}  // namespace scull::jinja
