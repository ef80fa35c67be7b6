#include "scull/io/data/chat/jinja/value.h"

#include <algorithm>
#include <bit>

#include "scull/io/data/chat/jinja/budget.h"
#include "scull/io/data/chat/jinja/refusal.h"

namespace scull::jinja {
namespace {

// These follow the memory that is taken, at about 16 bytes for a step.
constexpr size_t kStepsToAllocate = 4, kStepsToHoldValue = 2;

struct Sequence {
  Items items;
  size_t drawn = 0;  // How many of them a generator has given.
};

}  // namespace

Value::Value(Kind kind, std::shared_ptr<void> contents, int depth)
    : kind_(kind), depth_(depth), contents_(std::move(contents)) {
  if (depth > kMostNesting) Refuse("a value nests more than ", kMostNesting, " levels deep");
  if (contents_) Spend(kStepsToAllocate);
}

Value Value::Undefined(std::string reason) {
  SpendOnBytes(reason.size());
  return {Kind::kUndefined, std::make_shared<std::string>(std::move(reason))};
}

Value Value::Bool(bool value) {
  Value result(Kind::kBool, nullptr);
  result.bits_ = value;
  return result;
}

Value Value::Integer(int64_t value) {
  Value result(Kind::kInteger, nullptr);
  result.bits_ = value;
  return result;
}

Value Value::Float(double value) {
  Value result(Kind::kFloat, nullptr);
  result.bits_ = std::bit_cast<int64_t>(value);
  return result;
}

Value Value::String(std::string text, bool is_markup) {
  SpendOnBytes(text.size());
  Value result(Kind::kString, std::make_shared<std::string>(std::move(text)));
  result.is_markup_ = is_markup;
  return result;
}

Value Value::List(Items items, Kind kind) {
  Spend(kStepsToHoldValue * items.size());
  int depth = 0;
  for (const Value& item : items) depth = std::max(depth, item.depth_);
  return {kind, std::make_shared<Sequence>(Sequence{std::move(items)}), depth + 1};
}

Value Value::Dict(Entries entries) {
  Spend(2 * kStepsToHoldValue * entries.size());
  int depth = 0;
  for (const auto& [key, value] : entries) depth = std::max({depth, key.depth_, value.depth_});
  return {Kind::kDict, std::make_shared<Entries>(std::move(entries)), depth + 1};
}

Value Value::OfObject(std::shared_ptr<Object> object, const Value* held) {
  return {Kind::kObject, std::move(object), held == nullptr ? 1 : held->depth_ + 1};
}

Value Value::OfFunction(Function function, const Value* held) {
  return {Kind::kFunction, std::make_shared<Function>(std::move(function)),
          held == nullptr ? 1 : held->depth_ + 1};
}

bool Value::is_true() const {
  if (Is(Kind::kUndefined) || Is(Kind::kNone)) return false;
  if (is_number()) return number() != 0;
  if (Is(Kind::kString)) return !text().empty();
  if (Is(Kind::kDict)) return !entries().empty();
  if (is_indexed() || Is(Kind::kView)) return !items().empty();
  return true;
}

std::string_view Value::KindName() const {
  switch (kind_) {
    case Kind::kUndefined:
      return "an undefined value";
    case Kind::kNone:
      return "none";
    case Kind::kBool:
      return "a boolean";
    case Kind::kInteger:
      return "an integer";
    case Kind::kFloat:
      return "a float";
    case Kind::kString:
      return "a string";
    case Kind::kList:
      return "a list";
    case Kind::kTuple:
      return "a tuple";
    case Kind::kRange:
      return "a range";
    case Kind::kView:
      return "a view of a dict";
    case Kind::kGenerator:
      return "a generator";
    case Kind::kDict:
      return "a dict";
    case Kind::kObject:
      return "an object";
    case Kind::kFunction:
      break;
  }
  return "a function";
}

int64_t Value::integer() const {
  if (!is_whole()) RefuseAsNot("an integer");
  return bits_;
}

double Value::number() const {
  if (!is_number()) RefuseAsNot("a number");
  return is_whole() ? static_cast<double>(bits_) : std::bit_cast<double>(bits_);
}

const std::string& Value::text() const {
  if (!Is(Kind::kString)) RefuseAsNot("a string");
  return *static_cast<const std::string*>(contents_.get());
}

const Items& Value::items() const {
  if (!has_items()) RefuseAsNot("a list");
  return static_cast<const Sequence*>(contents_.get())->items;
}

const Entries& Value::entries() const {
  if (!Is(Kind::kDict)) RefuseAsNot("a dict");
  return *static_cast<const Entries*>(contents_.get());
}

Object& Value::object() const {
  if (!Is(Kind::kObject)) RefuseAsNot("a namespace");
  return *static_cast<Object*>(contents_.get());
}

const Function& Value::function() const {
  if (!Is(Kind::kFunction)) RefuseAsNot("a function");
  return *static_cast<const Function*>(contents_.get());
}

Items Value::Draw(size_t most) const {
  if (!Is(Kind::kGenerator)) RefuseAsNot("a generator");
  Sequence& sequence = *static_cast<Sequence*>(contents_.get());
  const auto first = sequence.items.begin() + sequence.drawn;
  const size_t count = std::min(most, sequence.items.size() - sequence.drawn);
  sequence.drawn += count;
  return Items(first, first + count);
}

const Value* Value::Find(std::string_view key) const {
  for (const auto& [name, value] : entries()) {
    SpendOnBytes(key.size());
    if (name.Is(Kind::kString) && name.text() == key) return &value;
  }
  return nullptr;
}

void Value::RefuseIfUndefined() const {
  if (Is(Kind::kUndefined)) Refuse(*static_cast<const std::string*>(contents_.get()));
}

void Value::RefuseAsNot(std::string_view wanted) const {
  RefuseIfUndefined();
  Refuse("expected ", wanted, ", but got ", KindName());
}

Items Arguments::Bind(std::string_view callee, const std::vector<std::string_view>& parameters,
                      size_t required) const {
  if (positional.size() > parameters.size())
    Refuse("'", callee, "' takes at most ", parameters.size(), " arguments, not ",
           positional.size());
  Spend(parameters.size() * (1 + named.size()));
  Items bound = positional;
  bound.resize(parameters.size());
  std::vector<bool> is_passed(positional.size(), true);
  is_passed.resize(parameters.size(), false);
  for (const auto& [name, value] : named) {
    const size_t place = std::ranges::find(parameters, name) - parameters.begin();
    if (place == parameters.size()) Refuse("'", callee, "' has no parameter '", name, "'");
    if (is_passed[place]) Refuse("'", callee, "' is given '", name, "' twice");
    is_passed[place] = true;
    bound[place] = value;
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (is_passed[i]) continue;
    std::string reason = Text("'", callee, "' is not given '", parameters[i], "'");
    if (i < required) Refuse(reason);
    bound[i] = Value::Undefined(std::move(reason));
  }
  return bound;
}

}  // namespace scull::jinja
