// A Cursor is the parsers' place in a template's lexemes.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "scull/io/data/chat/jinja/parsing/lexer.h"
#include "scull/io/data/chat/jinja/refusal.h"

namespace scull::jinja {

class Cursor {
 public:
  explicit Cursor(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  // Beyond the end, every lexeme is the kEnd.
  const Lexeme& Peek(size_t ahead = 0) const {
    return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)];
  }
  int line() const { return Peek().line; }

  bool Sees(Lexeme::Type type) const { return Peek().type == type; }
  // `word` is a name or a symbol.
  bool Sees(std::string_view word, size_t ahead = 0) const {
    const Lexeme& lexeme = Peek(ahead);
    const bool is_word = lexeme.type == Lexeme::Type::kName || lexeme.type == Lexeme::Type::kSymbol;
    return is_word && lexeme.text == word;
  }
  bool SeesAnyOf(const std::vector<std::string_view>& words) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return Sees(word); });
  }

  const Lexeme& Take() {
    const Lexeme& taken = Peek();
    ++next_;
    return taken;
  }
  bool TakeIf(std::string_view word) {
    if (!Sees(word)) return false;
    Take();
    return true;
  }

  void Expect(std::string_view word) {
    if (!TakeIf(word)) RefuseAsNot(Text("'", word, "'"));
  }
  const std::string& Expect(Lexeme::Type type, std::string_view wanted) {
    if (!Sees(type)) RefuseAsNot(wanted);
    return Take().text;
  }
  const std::string& ExpectName() { return Expect(Lexeme::Type::kName, "a name"); }

  [[noreturn]] void RefuseAsNot(std::string_view wanted) const {
    if (Sees(Lexeme::Type::kEnd)) RefuseAt(line(), "expected ", wanted, ", but the template ends");
    RefuseAt(line(), "expected ", wanted, ", but found '", Peek().text, "'");
  }

 private:
  const std::vector<Lexeme> lexemes_;
  size_t next_ = 0;
};

}  // namespace scull::jinja
