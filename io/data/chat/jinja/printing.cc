#include "scull/io/data/chat/jinja/printing.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "scull/io/data/chat/jinja/budget.h"
#include "scull/io/data/chat/jinja/refusal.h"
#include "scull/io/data/text/unicode.h"

namespace scull::jinja {
namespace {

// The fewest digits that read back as the same number.
std::string FloatText(double number) {
  if (std::isnan(number)) return "nan";
  if (std::isinf(number)) return number < 0 ? "-inf" : "inf";
  const double size = std::abs(number);
  const bool has_exponent = size != 0 && (size < 1e-4 || size >= 1e16);
  char digits[40];
  const auto format = has_exponent ? std::chars_format::scientific : std::chars_format::fixed;
  const std::string text(digits, std::to_chars(digits, std::end(digits), number, format).ptr);
  return has_exponent || text.find('.') != std::string_view::npos ? text : text + ".0";
}

// Such as \u00e9.
std::string HexEscape(char letter, char32_t point, int digits) {
  std::string escape = {'\\', letter};
  while (digits-- > 0) escape += "0123456789abcdef"[(point >> (4 * digits)) & 15];
  return escape;
}

bool IsPrintable(char32_t point) {
  // The names of the categories of controls start with C, and those of separators with Z.
  const char group = utf8proc_category_string(static_cast<utf8proc_int32_t>(point))[0];
  return point == ' ' || (group != 'C' && group != 'Z');
}

// Writes `text` in quotes. `escape` spells a character, or gives "" if it stands for itself.
void WriteQuoted(std::string_view text, char quote, const auto& escape, std::string& out) {
  Append(out, {&quote, 1});
  size_t written = 0;
  for (size_t at = 0; at < text.size();) {
    const auto [point, bytes] = FirstCharacter(text.substr(at));
    const bool is_reserved = text[at] == quote || point == '\\';
    const std::string spelled = is_reserved ? std::string{'\\', text[at]} : escape(point);
    if (!spelled.empty()) {
      Append(out, text.substr(written, at - written));
      Append(out, spelled);
      written = at + bytes;
    }
    at += bytes;
  }
  Append(out, text.substr(written));
  Append(out, {&quote, 1});
}

std::string PythonEscape(char32_t point) {
  if (point == '\n') return "\\n";
  if (point == '\r') return "\\r";
  if (point == '\t') return "\\t";
  if (IsPrintable(point)) return "";
  if (point <= 0xFF) return HexEscape('x', point, 2);
  return point <= 0xFFFF ? HexEscape('u', point, 4) : HexEscape('U', point, 8);
}

std::string JsonEscape(char32_t point, bool is_ascii) {
  if (point >= ' ' && (point <= '~' || !is_ascii)) return "";
  if (const size_t at = std::u32string_view(U"\n\r\t\b\f").find(point);
      at != std::string_view::npos)
    return {'\\', "nrtbf"[at]};
  if (point <= 0xFFFF) return HexEscape('u', point, 4);
  const char32_t offset = point - 0x10000;  // UTF-16 spells it as a pair of surrogates.
  return HexEscape('u', 0xD800 + (offset >> 10), 4) + HexEscape('u', 0xDC00 + (offset & 0x3FF), 4);
}

std::string ScalarText(const Value& value) {
  if (value.Is(Kind::kUndefined)) return "Undefined";
  if (value.Is(Kind::kNone)) return "None";
  if (value.Is(Kind::kBool)) return value.is_true() ? "True" : "False";
  if (value.Is(Kind::kInteger)) return Text(value.integer());
  if (value.Is(Kind::kFloat)) return FloatText(value.number());
  Refuse(value.KindName(), " cannot be printed");
}

void Represent(const Value& value, std::string& out) {
  std::string_view comma;
  if (value.Is(Kind::kString)) {
    const std::string& text = value.text();
    const bool has_only_apostrophes =
        text.find('\'') != std::string_view::npos && text.find('"') == std::string_view::npos;
    if (value.is_markup()) Append(out, "Markup(");
    WriteQuoted(text, has_only_apostrophes ? '"' : '\'', PythonEscape, out);
    if (value.is_markup()) Append(out, ")");
  } else if (value.Is(Kind::kList) || value.Is(Kind::kTuple)) {
    const bool is_list = value.Is(Kind::kList);
    Append(out, is_list ? "[" : "(");
    for (const Value& item : value.items()) {
      Append(out, comma);
      Represent(item, out);
      comma = ", ";
    }
    if (!is_list && value.items().size() == 1) Append(out, ",");
    Append(out, is_list ? "]" : ")");
  } else if (value.Is(Kind::kDict)) {
    Append(out, "{");
    for (const auto& [key, item] : value.entries()) {
      Append(out, comma);
      Represent(key, out);
      Append(out, ": ");
      Represent(item, out);
      comma = ", ";
    }
    Append(out, "}");
  } else {
    Append(out, ScalarText(value));
  }
}

std::string JsonScalar(const Value& value) {
  value.RefuseIfUndefined();
  if (value.Is(Kind::kNone)) return "null";
  if (value.Is(Kind::kBool)) return value.is_true() ? "true" : "false";
  if (!value.is_number()) Refuse(value.KindName(), " cannot be written as JSON");
  if (std::isnan(value.number())) return "NaN";
  if (std::isinf(value.number())) return value.number() < 0 ? "-Infinity" : "Infinity";
  return ScalarText(value);
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, std::string& out) : style_(style), out_(out) {}

  void Write(const Value& value, int level) {
    if (value.Is(Kind::kString)) {
      WriteString(value.text());
    } else if (value.Is(Kind::kList) || value.Is(Kind::kTuple)) {
      WriteEach("[", value.items(), "]", level, [&](const Value& item) { Write(item, level + 1); });
    } else if (value.Is(Kind::kDict)) {
      WriteDict(value.entries(), level);
    } else {
      Append(out_, JsonScalar(value));
    }
  }

 private:
  void WriteString(std::string_view text) {
    WriteQuoted(
        text, '"', [&](char32_t point) { return JsonEscape(point, style_.is_ascii); }, out_);
  }

  void WriteDict(Entries entries, int level) {
    if (style_.sorts_keys) {
      std::ranges::stable_sort(entries, [](const auto& a, const auto& b) {
        if (a.first.is_number()) return a.first.number() < b.first.number();
        SpendOnBytes(a.first.text().size());
        return a.first.text() < b.first.text();
      });
    }
    WriteEach("{", entries, "}", level, [&](const auto& entry) {
      const auto& [key, item] = entry;
      WriteString(key.Is(Kind::kString) ? key.text() : JsonScalar(key));
      Append(out_, style_.after_key);
      Write(item, level + 1);
    });
  }

  void WriteEach(std::string_view opening, const auto& items, std::string_view closing, int level,
                 const auto& write) {
    Append(out_, opening);
    for (size_t i = 0; i < items.size(); ++i) {
      if (i > 0) Append(out_, style_.after_item);
      StartLine(level + 1);
      write(items[i]);
    }
    if (!items.empty()) StartLine(level);
    Append(out_, closing);
  }

  void StartLine(int level) {
    if (!style_.indent) return;
    Append(out_, "\n");
    for (int i = 0; i < level; ++i) Append(out_, *style_.indent);
  }

  const JsonStyle& style_;
  std::string& out_;
};

// `unnumbered` counts the fields {} so far.
const Value& ValueOfField(std::string_view field, const Arguments& arguments, size_t& unnumbered) {
  Spend(arguments.named.size());
  for (const auto& [name, value] : arguments.named) {
    if (name == field) return value;
  }
  size_t index = field.empty() ? unnumbered++ : SIZE_MAX;
  const char* const end = field.data() + field.size();
  if (!field.empty() && std::from_chars(field.data(), end, index).ptr != end)
    Refuse("Scull does not know the format '{", field, "}'");
  if (index >= arguments.positional.size()) Refuse("the format has more fields than values");
  return arguments.positional[index];
}

}  // namespace

std::string Printed(const Value& value) {
  if (value.Is(Kind::kUndefined)) return "";
  if (!value.Is(Kind::kString)) return Represented(value);
  SpendOnBytes(value.text().size());
  return value.text();
}

std::string Represented(const Value& value) {
  std::string out;
  Represent(value, out);
  return out;
}

std::string AsJson(const Value& value, const JsonStyle& style) {
  std::string out;
  JsonWriter(style, out).Write(value, 0);
  return out;
}

std::string FormatWithPercent(const std::string& format, const Items& values) {
  std::string out;
  std::string_view rest = format;
  size_t used = 0;
  for (size_t at = rest.find('%'); at != std::string_view::npos; at = rest.find('%')) {
    Append(out, rest.substr(0, at));
    rest.remove_prefix(at + 1);
    const std::string_view code = rest.substr(0, rest.empty() ? 0 : FirstCharacter(rest).bytes);
    rest.remove_prefix(code.size());
    if (code == "%") {
      Append(out, "%");
      continue;
    }
    if (code != "s" && code != "r" && code != "d")
      Refuse("Scull does not know the format '%", code, "'");
    if (used == values.size()) Refuse("the format has more fields than values");
    const Value& value = values[used++];
    if (code == "s") Append(out, Printed(value));
    if (code == "r") Append(out, Represented(value));
    if (code == "d") Append(out, Text(value.integer()));
  }
  if (used < values.size()) Refuse("the format has fewer fields than values");
  Append(out, rest);
  return out;
}

std::string FormatWithBraces(const std::string& format, const Arguments& arguments) {
  std::string out;
  std::string_view rest = format;
  size_t unnumbered = 0;
  for (size_t at = rest.find_first_of("{}"); at != std::string_view::npos;
       at = rest.find_first_of("{}")) {
    Append(out, rest.substr(0, at));
    rest.remove_prefix(at);
    if (rest.starts_with("{{") || rest.starts_with("}}")) {
      Append(out, rest.substr(0, 1));
      rest.remove_prefix(2);
      continue;
    }
    const size_t end = rest.find('}');
    if (end == 0 || end == std::string_view::npos)
      Refuse("the format has a brace without its partner");
    SpendOnBytes(end);
    Append(out, Printed(ValueOfField(rest.substr(1, end - 1), arguments, unnumbered)));
    rest.remove_prefix(end + 1);
  }
  Append(out, rest);
  return out;
}

}  // namespace scull::jinja
