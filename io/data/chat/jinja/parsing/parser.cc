#include "scull/io/data/chat/jinja/parsing/parser.h"

#include <utility>

#include "scull/io/data/chat/jinja/budget.h"
#include "scull/io/data/chat/jinja/parsing/cursor.h"
#include "scull/io/data/chat/jinja/parsing/expression_parser.h"
#include "scull/io/data/text/unicode.h"

namespace scull::jinja {
namespace {

using StatementType = Statement::Type;
using Names = std::vector<std::string_view>;

class Parser {
 public:
  explicit Parser(std::string_view source) : cursor_(Lex(source)), expressions_(cursor_) {}

  // Reads statements up to a tag that one of `ends` names, and leaves the cursor at that name.
  // Without `ends`, it reads to the end of the template.
  Block Statements(const Names& ends) {
    const int first_line = cursor_.line();
    const Level level(nesting_, kMostNesting, first_line);
    Block block;
    while (!cursor_.Sees(Lexeme::Type::kEnd)) {
      const Lexeme& first = cursor_.Take();
      Statement statement = {.line = first.line};
      if (first.type == Lexeme::Type::kText) {
        statement.value.constant = Value::String(first.text);
      } else if (first.type == Lexeme::Type::kPrintStart) {
        statement.value = expressions_.OneOrTuple();
        cursor_.Expect(Lexeme::Type::kPrintEnd, "'}}'");
      } else if (cursor_.SeesAnyOf(ends)) {
        return block;
      } else {
        ReadTag(statement);
        cursor_.Expect(Lexeme::Type::kTagEnd, "'%}'");
      }
      block.push_back(std::move(statement));
    }
    if (!ends.empty()) RefuseAt(first_line, "the block has no '", ends.back(), "'");
    return block;
  }

 private:
  // Reads a whole statement, but for the %} of its last tag.
  void ReadTag(Statement& statement) {
    const std::string& name = cursor_.ExpectName();
    if (name == "if") return ReadIf(statement);
    if (name == "for") return ReadFor(statement);
    if (name == "set") return ReadSet(statement);
    if (name == "macro") return ReadMacro(statement);
    if (name == "filter" || name == "generation") {
      statement.type = StatementType::kPrintBlock;
      statement.value =
          name == "filter" ? Filters(expressions_.Filter(PrintedBody())) : PrintedBody();
      statement.body = CapturedBody("end" + name);
    } else if (name == "break" || name == "continue") {
      if (!is_in_loop_) RefuseAt(statement.line, "'", name, "' is not directly inside a loop");
      statement.type = name == "break" ? StatementType::kBreak : StatementType::kContinue;
    } else if (name.starts_with("end") || name == "else" || name == "elif") {
      RefuseAt(statement.line, "unexpected '", name, "'");
    } else {
      RefuseAt(statement.line, "Scull does not know the tag '", name, "'");
    }
  }

  // Closes the tag that opens a body, and reads that body.
  Block Body(const Names& ends) {
    cursor_.TakeIf(":");
    cursor_.Expect(Lexeme::Type::kTagEnd, "'%}'");
    return Statements(ends);
  }

  // A body whose output becomes a value. It cannot break out of a loop around it.
  Block CapturedBody(std::string_view end) {
    const bool was_in_loop = std::exchange(is_in_loop_, false);
    Block body = Body({end});
    is_in_loop_ = was_in_loop;
    cursor_.Expect(end);
    return body;
  }

  Expression PrintedBody() const {
    return {.type = Expression::Type::kVariable, .line = cursor_.line(), .name = kPrintedBody};
  }

  Expression Filters(Expression value) {
    while (cursor_.TakeIf("|")) value = expressions_.Filter(std::move(value));
    return value;
  }

  void ReadIf(Statement& statement) {
    statement.type = StatementType::kIf;
    do {
      Expression condition = expressions_.OneOrTuple(/*has_inline_if=*/false);
      statement.branches.push_back({std::move(condition), Body({"elif", "else", "endif"})});
    } while (cursor_.TakeIf("elif"));
    if (cursor_.TakeIf("else")) statement.otherwise = Body({"endif"});
    cursor_.Expect("endif");
  }

  void ReadFor(Statement& statement) {
    statement.type = StatementType::kFor;
    statement.target = expressions_.Target();
    cursor_.Expect("in");
    statement.value = expressions_.OneOrTuple(/*has_inline_if=*/false);
    if (cursor_.TakeIf("if")) statement.condition = expressions_.One();
    if (cursor_.Sees("recursive"))
      RefuseAt(cursor_.line(), "Scull does not know 'recursive' loops");
    const bool was_in_loop = std::exchange(is_in_loop_, true);
    statement.body = Body({"else", "endfor"});
    is_in_loop_ = was_in_loop;
    if (cursor_.TakeIf("else")) statement.otherwise = Body({"endfor"});
    cursor_.Expect("endfor");
  }

  void ReadSet(Statement& statement) {
    statement.target = expressions_.Target();
    if (cursor_.TakeIf("=")) {
      statement.type = StatementType::kSet;
      statement.value = expressions_.OneOrTuple();
    } else {
      statement.type = StatementType::kSetBlock;
      statement.value = Filters(PrintedBody());
      statement.body = CapturedBody("endset");
    }
  }

  void ReadMacro(Statement& statement) {
    statement.type = StatementType::kMacro;
    statement.target = {
        .type = Expression::Type::kVariable, .line = statement.line, .name = cursor_.ExpectName()};
    cursor_.Expect("(");
    while (!cursor_.Sees(")")) {
      Parameter parameter = {cursor_.ExpectName()};
      if (cursor_.TakeIf("=")) parameter.fallback = expressions_.One();
      statement.parameters.push_back(std::move(parameter));
      if (!cursor_.TakeIf(",")) break;
    }
    cursor_.Expect(")");
    statement.body = CapturedBody("endmacro");
  }

  Cursor cursor_;
  ExpressionParser expressions_;
  int nesting_ = 0;
  bool is_in_loop_ = false;
};

}  // namespace

Block Parse(std::string_view source) {
  if (source.size() > kMostSourceBytes)
    Refuse("the chat template has ", source.size(), " bytes, and may have ", kMostSourceBytes);
  if (ValidUtf8Length(source) < source.size()) Refuse("the chat template is not UTF-8");
  return Parser(source).Statements({});
}

}  // namespace scull::jinja
