#include "scull/io/data/chat/jinja/parsing/lexer.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "absl/strings/ascii.h"
#include "scull/io/data/chat/jinja/refusal.h"
#include "scull/io/data/chat/jinja/strings.h"
#include "scull/io/data/text/unicode.h"

namespace scull::jinja {
namespace {

using LexemeType = Lexeme::Type;

// Names are compared often, and at no charge to the budget.
constexpr size_t kLongestName = 128;

// Jinja reads every kind of line end as \n, and drops the one that ends the source.
std::string WithPlainLineEnds(std::string_view source) {
  std::string plain = Replace(Replace(source, "\r\n", "\n", -1), "\r", "\n", -1);
  if (plain.ends_with('\n')) plain.pop_back();
  return plain;
}

// Where the next {{, {% or {# is.
size_t FindOpening(std::string_view text) {
  for (size_t at = text.find('{'); at != std::string_view::npos; at = text.find('{', at + 1)) {
    if (text.substr(at + 1, 1).find_first_of("{%#") == 0) return at;
  }
  return std::string_view::npos;
}

// If `text` starts with a tag that holds only `name`, the length of that tag up to its closing.
std::optional<size_t> BareTagLength(std::string_view text, std::string_view name) {
  if (!text.starts_with("{%")) return std::nullopt;
  const bool has_sign = text.starts_with("{%-") || text.starts_with("{%+");
  std::string_view rest = Strip(text.substr(has_sign ? 3 : 2), Ends::kLeft);
  if (!rest.starts_with(name)) return std::nullopt;
  rest = Strip(rest.substr(name.size()), Ends::kLeft);
  if (!rest.starts_with("%}") && !rest.starts_with("-%}") && !rest.starts_with("+%}"))
    return std::nullopt;
  return text.size() - rest.size();
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(WithPlainLineEnds(source)), rest_(source_) {}

  std::vector<Lexeme> Run() && {
    for (size_t at = FindOpening(rest_); at != std::string_view::npos; at = FindOpening(rest_)) {
      ReadTextBeforeTag(at);
      if (const std::optional<size_t> length = BareTagLength(rest_, "raw")) {
        ReadRaw(*length);
      } else if (rest_.starts_with("{#")) {
        SkipComment();
      } else {
        ReadTag();
      }
    }
    if (!rest_.empty()) Emit(LexemeType::kText, rest_.size());
    Emit(LexemeType::kEnd, 0);
    return std::move(lexemes_);
  }

 private:
  char Peek(size_t offset = 0) const { return offset < rest_.size() ? rest_[offset] : '\0'; }
  char Previous() const { return rest_.data() == source_.data() ? '\n' : rest_.data()[-1]; }

  void Skip(size_t bytes) {
    line_ += static_cast<int>(std::ranges::count(rest_.substr(0, bytes), '\n'));
    rest_.remove_prefix(bytes);
  }
  void SkipSpace() { Skip(rest_.size() - Strip(rest_, Ends::kLeft).size()); }
  bool SkipIf(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    Skip(text.size());
    return true;
  }
  void Emit(LexemeType type, size_t bytes) {
    lexemes_.push_back({type, std::string(rest_.substr(0, bytes)), line_});
    Skip(bytes);
  }

  // A tag that opens with a minus takes all white space before it. Otherwise a statement or a
  // comment takes its own indent, unless it opens with a plus.
  void ReadTextBeforeTag(size_t length) {
    const std::string_view text = rest_.substr(0, length);
    const char kind = Peek(length + 1), sign = Peek(length + 2);
    size_t kept = length;
    if (sign == '-') {
      kept = Strip(text, Ends::kRight).size();
    } else if (sign != '+' && kind != '{') {
      const size_t last_break = text.rfind('\n');
      const size_t line_start = last_break == std::string_view::npos ? 0 : last_break + 1;
      const bool starts_line = line_start > 0 || Previous() == '\n';
      if (starts_line && Strip(text.substr(line_start), Ends::kLeft).empty()) kept = line_start;
    }
    if (kept > 0) Emit(LexemeType::kText, kept);
    Skip(length - kept);
  }

  void SkipOpening() { Skip(Peek(2) == '-' || Peek(2) == '+' ? 3 : 2); }

  // Skips `closing` if it comes next. With a minus it takes all white space after it. Otherwise a
  // statement or a comment takes the end of its line, unless it closes with a plus.
  bool SkipClosing(std::string_view closing) {
    const bool is_print = closing == "}}";
    const char sign = Peek();
    const size_t signs = sign == '-' || (sign == '+' && !is_print) ? 1 : 0;
    if (!rest_.substr(signs).starts_with(closing)) return false;
    Skip(signs + closing.size());
    if (sign == '-') SkipSpace();
    if (signs == 0 && !is_print) SkipIf("\n");
    return true;
  }

  void SkipComment() {
    const int first_line = line_;
    SkipOpening();
    while (!SkipClosing("#}")) {
      if (rest_.empty()) RefuseAt(first_line, "a comment is never closed");
      Skip(1);
    }
  }

  void ReadRaw(size_t opening_length) {
    const int first_line = line_;
    Skip(opening_length);
    if (!SkipIf("%}")) SkipClosing("%}");  // This tag alone keeps the end of its line.
    for (size_t at = rest_.find("{%"); at != std::string_view::npos;
         at = rest_.find("{%", at + 1)) {
      if (const std::optional<size_t> length = BareTagLength(rest_.substr(at), "endraw")) {
        ReadTextBeforeTag(at);
        Skip(*length);
        SkipClosing("%}");
        return;
      }
    }
    RefuseAt(first_line, "'raw' has no 'endraw'");
  }

  void ReadTag() {
    const bool is_print = rest_.starts_with("{{");
    const std::string opening = is_print ? "{{" : "{%", closing = is_print ? "}}" : "%}";
    const int first_line = line_;
    lexemes_.push_back(
        {is_print ? LexemeType::kPrintStart : LexemeType::kTagStart, opening, line_});
    SkipOpening();
    int open_braces = 0;  // Inside a dict, }} does not close the tag.
    while (true) {
      SkipSpace();
      if (rest_.empty()) RefuseAt(first_line, "'", opening, "' has no '", closing, "'");
      const int line = line_;
      if (open_braces == 0 && SkipClosing(closing)) {
        lexemes_.push_back({is_print ? LexemeType::kPrintEnd : LexemeType::kTagEnd, closing, line});
        return;
      }
      if (Peek() == '{') ++open_braces;
      if (Peek() == '}' && open_braces > 0) --open_braces;
      ReadLexeme();
    }
  }

  void ReadLexeme() {
    if (absl::ascii_isdigit(Peek())) return ReadNumber();
    if (Peek() == '"' || Peek() == '\'') return ReadString();
    size_t name_length = 0;
    while (absl::ascii_isalnum(Peek(name_length)) || Peek(name_length) == '_') ++name_length;
    if (name_length > kLongestName) RefuseAt(line_, "a name has over ", kLongestName, " letters");
    if (name_length > 0) return Emit(LexemeType::kName, name_length);
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(pair)) return Emit(LexemeType::kSymbol, pair.size());
    }
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(Peek()) == std::string_view::npos)
      RefuseAt(line_, "unexpected '", rest_.substr(0, FirstCharacter(rest_).bytes), "'");
    Emit(LexemeType::kSymbol, 1);
  }

  // Single underscores may stand between digits.
  size_t EndOfDigits(size_t at) const {
    while (absl::ascii_isdigit(Peek(at)) || (Peek(at) == '_' && absl::ascii_isdigit(Peek(at + 1))))
      ++at;
    return at;
  }

  void ReadNumber() {
    const size_t whole = EndOfDigits(0);
    size_t end = whole;
    if (Previous() != '.') {  // In a.0.1, both numbers are subscripts.
      if (Peek(end) == '.' && absl::ascii_isdigit(Peek(end + 1))) end = EndOfDigits(end + 1);
      if (Peek(end) == 'e' || Peek(end) == 'E') {
        const size_t exponent = end + (Peek(end + 1) == '-' || Peek(end + 1) == '+' ? 2 : 1);
        if (absl::ascii_isdigit(Peek(exponent))) end = EndOfDigits(exponent);
      }
    }
    Emit(end == whole ? LexemeType::kInteger : LexemeType::kFloat, end);
    std::erase(lexemes_.back().text, '_');
  }

  void ReadString() {
    const char quote = Peek();
    Lexeme string = {LexemeType::kString, "", line_};
    Skip(1);
    while (Peek() != quote) {
      if (rest_.empty()) RefuseAt(string.line, "a string is never closed");
      if (SkipIf("\\")) {
        ReadEscape(string.text);
      } else {
        string.text += Peek();
        Skip(1);
      }
    }
    Skip(1);
    lexemes_.push_back(std::move(string));
  }

  // Reads what follows a backslash, by Python's rules.
  void ReadEscape(std::string& text) {
    constexpr std::string_view kLetters = "\\'\"abfnrtv", kMeanings = "\\'\"\a\b\f\n\r\t\v";
    if (SkipIf("\n")) return;
    if (SkipIf("x")) return ReadCodePoint(16, 2, 2, text);
    if (SkipIf("u")) return ReadCodePoint(16, 4, 4, text);
    if (SkipIf("U")) return ReadCodePoint(16, 8, 8, text);
    if (Peek() >= '0' && Peek() <= '7') return ReadCodePoint(8, 1, 3, text);
    if (Peek() == 'N') RefuseAt(line_, "Scull does not know the escape '\\N'");
    if (const size_t at = kLetters.find(Peek()); at != std::string_view::npos) {
      text += kMeanings[at];
      Skip(1);
    } else {
      text += '\\';
    }
  }

  void ReadCodePoint(int base, size_t fewest_digits, size_t most_digits, std::string& text) {
    const std::string_view digits = rest_.substr(0, most_digits);
    uint32_t point = 0;
    const char* end =
        std::from_chars(digits.data(), digits.data() + digits.size(), point, base).ptr;
    const size_t length = end - digits.data();
    const bool is_surrogate = point >= 0xD800 && point <= 0xDFFF;
    if (length < fewest_digits || is_surrogate || point > 0x10FFFF)
      RefuseAt(line_, "an escape in a string spells no character");
    AppendUtf8(point, text);
    Skip(length);
  }

  const std::string source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> Lex(std::string_view source) { return Lexer(source).Run(); }

}  // namespace scull::jinja
