#include "scull/operators/options.h"

#include <cmath>

namespace scull {
namespace {

template <typename T>
std::string Spell(const T& value) {
  return Text(value);
}
template <typename T>
std::string Spell(const std::optional<T>& value) {
  return value ? Text(*value) : "";
}
template <typename T>
std::string Spell(const std::vector<T>& values) {
  std::string text;
  for (const T value : values) text += Text(text.empty() ? "" : ", ", value);
  return text.empty() ? text : Text("[", text, "]");
}
std::string Spell(bool value) { return value ? "true" : "false"; }
std::string Spell(const Sizes& sizes) {
  return sizes.values().size() == 1 ? Text(sizes.values()[0]) : Spell(sizes.values());
}
std::string Spell(const Schedule& schedule) { return Spell(schedule.constant()); }
std::string Spell(const Initializer&) { return ""; }

}  // namespace

bool CheckNonNegative(const Builder& builder, const char* option, double value) {
  return CheckOption(builder, value >= 0 && std::isfinite(value), option, value,
                     "a finite number, 0 or more");
}

std::string ToString(const OptionField::Pointer& value) {
  return std::visit([](const auto* pointer) { return Spell(*pointer); }, value);
}

}  // namespace scull
