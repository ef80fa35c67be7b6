// Parses expressions by recursive descent. From the loosest to the tightest, Jinja binds: if-else,
// or, and, not, comparisons, + and -, ~, * / // and %, **, filters and tests, signs, subscripts.
#pragma once

#include <string_view>
#include <vector>

#include "scull/io/data/chat/jinja/parsing/cursor.h"
#include "scull/io/data/chat/jinja/parsing/syntax.h"

namespace scull::jinja {

class ExpressionParser {
 public:
  explicit ExpressionParser(Cursor& cursor) : cursor_(cursor) {}

  Expression One();
  // One expression, or several with commas, which make a tuple. In the head of an `if` or a `for`
  // there is no inline `if`, so that the word can start the loop's condition.
  Expression OneOrTuple(bool has_inline_if = true);
  // What a `for` or a `set` assigns to.
  Expression Target();
  // `name(arguments)` as a filter of `value`.
  Expression Filter(Expression value);

 private:
  Expression Or();
  Expression And();
  Expression Not();
  Expression Comparison();
  // The operators that bind at least as tightly as the `rank`th loosest.
  Expression Arithmetic(size_t rank);
  Expression Filtered();
  Expression Test(Expression value);
  Expression Signed();
  // Applies the attributes, subscripts and calls that follow `value`.
  Expression Suffixes(Expression value);
  Expression Subscript(Expression owner);
  Expression Primary();
  Expression Number();
  Expression Collection(Expression::Type type, std::string_view closing);
  // Reads arguments up to the closing bracket, and adds them to `call`.
  void AddArguments(Expression& call);

  Cursor& cursor_;
  int nesting_ = 0;
};

}  // namespace scull::jinja
