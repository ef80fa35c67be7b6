#include "scull/io/data/chat/jinja/builtins/filters.h"

#include <charconv>
#include <cmath>

#include "scull/io/data/chat/jinja/budget.h"
#include "scull/io/data/chat/jinja/operators.h"
#include "scull/io/data/chat/jinja/printing.h"
#include "scull/io/data/chat/jinja/refusal.h"
#include "scull/io/data/chat/jinja/strings.h"

namespace scull::jinja {
namespace {

Value Default(const FilterCall& call) {
  const Items given = call.Bind({"default_value", "boolean"});
  const bool is_missing =
      call.value.Is(Kind::kUndefined) || (given[1].is_true() && !call.value.is_true());
  if (!is_missing) return call.value;
  return given[0].Is(Kind::kUndefined) && call.arguments.positional.empty() ? Value::String("")
                                                                            : given[0];
}

Value AsString(const FilterCall& call) {
  call.Bind({});
  return Value::String(Printed(call.value), call.value.is_markup());
}

Value Safe(const FilterCall& call) {
  call.Bind({});
  return Value::String(Printed(call.value), true);
}

Value Escape(const FilterCall& call) {
  call.Bind({});
  return call.value.is_markup() ? call.value : Value::String(EscapeHtml(Printed(call.value)), true);
}

template <Capitals capitals>
Value CaseFilter(const FilterCall& call) {
  call.Bind({});
  return Value::String(WithCapitals(Printed(call.value), capitals), call.value.is_markup());
}

Value Trim(const FilterCall& call) {
  const Value characters = call.Bind({"chars"})[0];
  const std::string text = Printed(call.value);
  const std::string_view kept =
      Strip(text, Ends::kBoth, IsGiven(characters) ? &characters.text() : nullptr);
  return Value::String(std::string(kept), call.value.is_markup());
}

Value ReplaceFilter(const FilterCall& call) {
  const Items given = call.Bind({"old", "new", "count"}, 2);
  const int64_t most = IsGiven(given[2]) ? given[2].integer() : -1;
  return Value::String(Replace(Printed(call.value), Printed(given[0]), Printed(given[1]), most));
}

Value FormatFilter(const FilterCall& call) {
  if (!call.arguments.named.empty()) Refuse("Scull's 'format' takes no named values");
  return Value::String(FormatWithPercent(Printed(call.value), call.arguments.positional));
}

// `width` is a number of spaces, or the indent itself.
std::string IndentOf(const Value& width) {
  return Printed(width.Is(Kind::kString) ? width : Calculate("*", Value::String(" "), width));
}

Value Indent(const FilterCall& call) {
  const Items given = call.Bind({"width", "first", "blank"});
  const std::string indent = IsGiven(given[0]) ? IndentOf(given[0]) : "    ";
  const bool indents_first = given[1].is_true(), indents_blank = given[2].is_true();
  const std::vector<std::string> lines = SplitLines(call.value.text() + "\n");
  std::string text;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) Append(text, "\n");
    if (i == 0 ? indents_first : indents_blank || !lines[i].empty()) Append(text, indent);
    Append(text, lines[i]);
  }
  return Value::String(std::move(text), call.value.is_markup());
}

// This is the filter of transformers. Jinja's own sorts the keys and escapes HTML.
Value ToJson(const FilterCall& call) {
  const Items given = call.Bind({"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonStyle style = {.is_ascii = given[0].is_true(), .sorts_keys = given[3].is_true()};
  if (IsGiven(given[1])) {
    style.indent = IndentOf(given[1]);
    style.after_item.pop_back();  // No space stands before the end of a line.
  }
  if (IsGiven(given[2])) {
    const Items& separators = given[2].items();
    if (separators.size() != 2) Refuse("'tojson' takes two separators, not ", separators.size());
    style.after_item = Printed(separators[0]);
    style.after_key = Printed(separators[1]);
  }
  return Value::String(AsJson(call.value, style));
}

// The number that all of the text spells, apart from white space around it.
template <typename Number>
std::optional<Number> Parsed(std::string_view text) {
  SpendOnBytes(text.size());
  text = Strip(text, Ends::kBoth);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<double> NumberIn(const Value& value) {
  value.RefuseIfUndefined();
  if (value.Is(Kind::kString)) return Parsed<double>(value.text());
  return value.is_number() ? std::optional(value.number()) : std::nullopt;
}

Value AsFloat(const FilterCall& call) {
  const Value fallback = call.Bind({"default"})[0];
  if (const std::optional<double> number = NumberIn(call.value)) return Value::Float(*number);
  return fallback.Is(Kind::kUndefined) ? Value::Float(0) : fallback;
}

Value AsInteger(const FilterCall& call) {
  const Value fallback = call.Bind({"default"})[0];
  if (call.value.is_whole()) return Value::Integer(call.value.integer());
  if (call.value.Is(Kind::kString)) {
    if (const auto whole = Parsed<int64_t>(call.value.text())) return Value::Integer(*whole);
  }
  const std::optional<double> number = NumberIn(call.value);
  if (!number || std::isnan(*number))
    return fallback.Is(Kind::kUndefined) ? Value::Integer(0) : fallback;
  if (std::abs(*number) >= 0x1p63) Refuse("an integer needs more than 64 bits");
  return Value::Integer(static_cast<int64_t>(*number));
}

Value Absolute(const FilterCall& call) {
  call.Bind({});
  if (!call.value.is_whole()) return Value::Float(std::abs(call.value.number()));
  return WithSign(call.value.integer() < 0 ? "-" : "+", call.value);
}

Filters AllFilters() {
  Filters filters = {{"abs", Absolute},
                     {"capitalize", CaseFilter<Capitals::kFirst>},
                     {"d", Default},
                     {"default", Default},
                     {"e", Escape},
                     {"escape", Escape},
                     {"float", AsFloat},
                     {"format", FormatFilter},
                     {"indent", Indent},
                     {"int", AsInteger},
                     {"lower", CaseFilter<Capitals::kNone>},
                     {"replace", ReplaceFilter},
                     {"safe", Safe},
                     {"string", AsString},
                     {"title", CaseFilter<Capitals::kAfterSpaces>},
                     {"tojson", ToJson},
                     {"trim", Trim},
                     {"upper", CaseFilter<Capitals::kAll>}};
  filters.merge(ListFilters());
  return filters;
}

}  // namespace

Value ApplyFilter(const Value& value, const std::string& name, const Arguments& arguments) {
  static const Filters kFilters = AllFilters();
  const auto filter = kFilters.find(name);
  if (filter == kFilters.end()) Refuse("Scull does not know the filter '", name, "'");
  return filter->second({value, name, arguments});
}

}  // namespace scull::jinja
