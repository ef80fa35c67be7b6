#include "scull/io/data/chat/jinja/builtins/predicates.h"

#include <map>

#include "scull/io/data/chat/jinja/operators.h"
#include "scull/io/data/chat/jinja/refusal.h"

namespace scull::jinja {
namespace {

template <Kind kind>
bool HasKind(const Value& value) {
  return value.Is(kind);
}

bool HasRemainder(const Value& value, const Value& divisor, int remainder) {
  return AreEqual(Calculate("%", value, divisor), Value::Integer(remainder));
}

// Jinja asks only whether there is a length and a subscript, which even an undefined value has.
bool IsSequence(const Value& value) {
  return value.is_indexed() || value.Is(Kind::kString) || value.Is(Kind::kDict) ||
         value.Is(Kind::kUndefined);
}

bool AreSame(const Value& a, const Value& b) {
  return a.kind() == b.kind() && a.SharesContentsWith(b) && AreEqual(a, b);
}

}  // namespace

bool Passes(const Value& value, const std::string& name, const Arguments& arguments) {
  static const std::map<std::string_view, bool (*)(const Value&)> kWithoutArguments = {
      {"boolean", HasKind<Kind::kBool>},
      {"callable", [](const Value& v) { return v.Is(Kind::kFunction) || v.Is(Kind::kUndefined); }},
      {"defined", [](const Value& v) { return !v.Is(Kind::kUndefined); }},
      {"even", [](const Value& v) { return HasRemainder(v, Value::Integer(2), 0); }},
      {"false", [](const Value& v) { return v.Is(Kind::kBool) && !v.is_true(); }},
      {"float", HasKind<Kind::kFloat>},
      {"integer", HasKind<Kind::kInteger>},
      {"iterable", [](const Value& v) { return IsSequence(v) || v.has_items(); }},
      {"mapping", HasKind<Kind::kDict>},
      {"none", HasKind<Kind::kNone>},
      {"number", [](const Value& v) { return v.is_number(); }},
      {"odd", [](const Value& v) { return HasRemainder(v, Value::Integer(2), 1); }},
      {"sequence", IsSequence},
      {"string", HasKind<Kind::kString>},
      {"true", [](const Value& v) { return v.Is(Kind::kBool) && v.is_true(); }},
      {"undefined", HasKind<Kind::kUndefined>}};
  static const std::map<std::string_view, std::string_view> kComparisons = {
      {"==", "=="},         {"eq", "=="}, {"equalto", "=="}, {"!=", "!="},
      {"ne", "!="},         {"<", "<"},   {"lt", "<"},       {"lessthan", "<"},
      {"<=", "<="},         {"le", "<="}, {">", ">"},        {"gt", ">"},
      {"greaterthan", ">"}, {">=", ">="}, {"ge", ">="},      {"in", "in"}};

  if (const auto test = kWithoutArguments.find(name); test != kWithoutArguments.end()) {
    arguments.Bind(name, {});
    return test->second(value);
  }
  const auto other = [&] { return arguments.Bind(name, {"other"}, 1)[0]; };
  if (const auto symbol = kComparisons.find(name); symbol != kComparisons.end())
    return Compare(symbol->second, value, other());
  if (name == "divisibleby") return HasRemainder(value, other(), 0);
  if (name == "sameas") return AreSame(value, other());
  Refuse("Scull does not know the test '", name, "'");
}

}  // namespace scull::jinja
