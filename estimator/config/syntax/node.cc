#include "scull/estimator/config/syntax/node.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace scull {
namespace {

std::string PathBelow(const ConfigNode& parent, const std::string& name) {
  return parent.path.empty() ? name : Text(parent.path, ".", name);
}

// YAML lets underscores group digits.
std::string Digits(const ConfigNode& node) {
  std::string digits = node.is_scalar() ? node.text : "";
  if (!digits.starts_with('_')) std::erase(digits, '_');
  return digits;
}

std::string Quoted(const std::string& text) {
  constexpr size_t kLongestShown = 80;
  return Text("'", absl::Utf8SafeCEscape(text.substr(0, kLongestShown)),
              text.size() > kLongestShown ? "...'" : "'");
}

}  // namespace

const ConfigNode& ConfigNode::operator[](std::string_view name) const {
  static const ConfigNode absent;
  const auto found = std::ranges::find(children, name, &ConfigNode::key);
  return is_map() && found != children.end() ? *found : absent;
}

ConfigNode& ConfigNode::Child(const std::string& name) {
  kind = Kind::kMap;
  const auto found = std::ranges::find(children, name, &ConfigNode::key);
  if (found != children.end()) return *found;
  children.push_back({.key = name, .path = PathBelow(*this, name), .place = place});
  return children.back();
}

ConfigNode& ConfigNode::Append() {
  kind = Kind::kList;
  children.push_back({.path = PathBelow(*this, Text(children.size())), .place = place});
  return children.back();
}

void ConfigNode::AppendAll(const std::vector<std::string>& texts) {
  kind = Kind::kList;
  for (const std::string& item : texts) Append().Set(item);
}

void ConfigNode::Set(std::string value) {
  kind = Kind::kScalar;
  text = std::move(value);
  children.clear();
}

void ConfigNode::Replace(ConfigNode value) {
  value.key = key;
  *this = std::move(value);
}

void ConfigNode::WrapInList() {
  if (is_scalar()) Append().Set(std::exchange(text, ""));
}

std::vector<std::string> ConfigNode::Texts() const {
  if (is_scalar()) return {text};
  std::vector<std::string> texts;
  for (const ConfigNode& item : children) texts.push_back(item.text);
  return texts;
}

absl::StatusOr<std::string> ConfigNode::AsString() const {
  if (!is_scalar() || text.empty()) return Expected("text");
  if (std::ranges::any_of(text, absl::ascii_iscntrl))
    return Expected("text without control characters");
  return text;
}

absl::StatusOr<int64_t> ConfigNode::AsInt() const {
  if (int64_t value = 0; absl::SimpleAtoi(Digits(*this), &value)) return value;
  constexpr double kLargestExact = 0x1p53;
  const absl::StatusOr<double> real = AsDouble();  // Such as 1e5.
  if (real.ok() && *real == std::floor(*real) && std::abs(*real) < kLargestExact) {
    return static_cast<int64_t>(*real);
  }
  return Expected("a whole number");
}

absl::StatusOr<double> ConfigNode::AsDouble() const {
  double value = 0;
  if (absl::SimpleAtod(Digits(*this), &value) && std::isfinite(value)) return value;
  return Expected("a number");
}

absl::StatusOr<bool> ConfigNode::AsBool() const {
  const std::string word = is_scalar() ? absl::AsciiStrToLower(text) : "";
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return Expected("true or false");
}

std::string ConfigNode::Where() const { return path.empty() ? place : Text(place, ": ", path); }

absl::Status ConfigNode::Expected(std::string_view what) const {
  std::string found = "nothing";
  if (is_scalar()) found = Quoted(text);
  if (is_list()) found = "a list";
  if (is_map()) found = "a map";
  return Error("expected ", what, ", found ", found);
}

absl::Status ConfigNode::CheckOneOf(const std::vector<std::string>& choices) const {
  if (is_null() || std::ranges::count(choices, text) > 0) return {};
  const std::string others = absl::StrJoin(choices.begin(), choices.end() - 1, ", ");
  return Expected(Text(others, " or ", choices.back()));
}

absl::Status ConfigNode::CheckKeys(const std::vector<std::string>& valid) const {
  for (const ConfigNode& child : children) {
    if (std::ranges::count(valid, child.key) > 0) continue;
    const bool glued = child.key.find_first_of(":=") != std::string::npos;
    std::string hint = glued ? "; a colon and a space follow a key"
                             : DidYouMean(absl::AsciiStrToLower(child.key), valid);
    constexpr size_t kMostListed = 40;
    if (hint.empty() && !valid.empty())
      hint = Text("; the keys are ", NameList(valid, kMostListed));
    return child.Error("unknown key ", Quoted(child.key), hint);
  }
  return {};
}

const ConfigNode& NodeAt(const ConfigNode& root, std::string_view path) {
  const ConfigNode* node = &root;
  for (const std::string& key : std::vector<std::string>(absl::StrSplit(std::string(path), '.')))
    node = &(*node)[key];
  return *node;
}

ConfigNode& MakeNodeAt(ConfigNode& root, std::string_view path) {
  ConfigNode* node = &root;
  for (const std::string& key : std::vector<std::string>(absl::StrSplit(std::string(path), '.')))
    node = &node->Child(key);
  return *node;
}

void AssignPaths(ConfigNode& node) {
  for (size_t i = 0; i < node.children.size(); ++i) {
    ConfigNode& child = node.children[i];
    child.path = PathBelow(node, node.is_list() ? Text(i) : child.key);
    AssignPaths(child);
  }
}

}  // namespace scull
