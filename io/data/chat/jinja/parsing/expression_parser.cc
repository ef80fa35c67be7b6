#include "scull/io/data/chat/jinja/parsing/expression_parser.h"

#include <charconv>

#include "scull/io/data/chat/jinja/budget.h"

namespace scull::jinja {
namespace {

using ExpressionType = Expression::Type;

// A long chain such as a + b + c makes a tall tree, though parsing it does not recurse.
void AddOperand(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMostDepth)
    RefuseAt(parent.line, "it nests more than ", kMostDepth, " levels deep");
  parent.operands.push_back(std::move(operand));
}

// A node of `type` whose first operand is `first`.
Expression Around(Expression first, ExpressionType type, int line, const std::string& name = "") {
  Expression node = {.type = type, .line = line, .name = name};
  AddOperand(node, std::move(first));
  return node;
}

Expression Constant(Value value, int line) { return {.line = line, .constant = std::move(value)}; }

Expression Named(const Lexeme& name) {
  const std::string& text = name.text;
  if (text == "true" || text == "True") return Constant(Value::Bool(true), name.line);
  if (text == "false" || text == "False") return Constant(Value::Bool(false), name.line);
  if (text == "none" || text == "None") return Constant(Value(), name.line);
  return {.type = ExpressionType::kVariable, .line = name.line, .name = text};
}

template <typename Number>
Number NumberLiteral(const Lexeme& lexeme) {
  const std::string& text = lexeme.text;
  Number number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc())
    RefuseAt(lexeme.line, "the number ", text, " does not fit in 64 bits");
  return number;
}

}  // namespace

Expression ExpressionParser::One() {
  const Level level(nesting_, kMostNesting, cursor_.line());
  Expression value = Or();
  while (cursor_.Sees("if")) {
    value = Around(std::move(value), ExpressionType::kConditional, cursor_.Take().line);
    AddOperand(value, Or());
    if (cursor_.TakeIf("else")) AddOperand(value, One());
  }
  return value;
}

Expression ExpressionParser::OneOrTuple(bool has_inline_if) {
  Expression first = has_inline_if ? One() : Or();
  if (!cursor_.Sees(",")) return first;
  Expression tuple = Around(std::move(first), ExpressionType::kTuple, cursor_.line());
  while (cursor_.TakeIf(",")) {
    if (cursor_.Sees(")") || cursor_.Sees(Lexeme::Type::kTagEnd) ||
        cursor_.Sees(Lexeme::Type::kPrintEnd))
      break;
    AddOperand(tuple, has_inline_if ? One() : Or());
  }
  return tuple;
}

Expression ExpressionParser::Target() {
  const Level level(nesting_, kMostNesting, cursor_.line());
  Expression tuple = {.type = ExpressionType::kTuple, .line = cursor_.line()};
  do {
    if (cursor_.TakeIf("(")) {
      AddOperand(tuple, Target());
      cursor_.Expect(")");
      continue;
    }
    if (Named(cursor_.Peek()).type == ExpressionType::kConstant) cursor_.RefuseAsNot("a variable");
    Expression target = {
        .type = ExpressionType::kVariable, .line = tuple.line, .name = cursor_.ExpectName()};
    if (cursor_.TakeIf("."))
      target =
          Around(std::move(target), ExpressionType::kAttribute, tuple.line, cursor_.ExpectName());
    AddOperand(tuple, std::move(target));
  } while (cursor_.TakeIf(","));
  if (tuple.operands.size() == 1) return std::move(tuple.operands[0]);
  return tuple;
}

Expression ExpressionParser::Or() {
  Expression value = And();
  while (cursor_.Sees("or")) {
    value = Around(std::move(value), ExpressionType::kOr, cursor_.Take().line);
    AddOperand(value, And());
  }
  return value;
}

Expression ExpressionParser::And() {
  Expression value = Not();
  while (cursor_.Sees("and")) {
    value = Around(std::move(value), ExpressionType::kAnd, cursor_.Take().line);
    AddOperand(value, Not());
  }
  return value;
}

Expression ExpressionParser::Not() {
  if (!cursor_.Sees("not")) return Comparison();
  const int line = cursor_.Take().line;
  const Level level(nesting_, kMostNesting, line);
  return Around(Not(), ExpressionType::kNot, line);
}

Expression ExpressionParser::Comparison() {
  Expression chain = {.type = ExpressionType::kComparison, .line = cursor_.line()};
  Expression operand = Arithmetic(0);
  while (true) {
    if (cursor_.Sees("not") && cursor_.Sees("in", 1)) {
      cursor_.Take();
      cursor_.Take();
      chain.labels.emplace_back("not in");
    } else if (cursor_.SeesAnyOf({"==", "!=", "<", "<=", ">", ">=", "in"})) {
      chain.labels.push_back(cursor_.Take().text);
    } else {
      break;
    }
    AddOperand(chain, std::move(operand));
    operand = Arithmetic(0);
  }
  if (chain.labels.empty()) return operand;
  AddOperand(chain, std::move(operand));
  return chain;
}

Expression ExpressionParser::Arithmetic(size_t rank) {
  static const std::vector<std::string_view> kRanks[] = {
      {"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};
  if (rank == std::size(kRanks)) return Filtered();
  Expression value = Arithmetic(rank + 1);
  while (cursor_.SeesAnyOf(kRanks[rank])) {
    const Lexeme& symbol = cursor_.Take();
    value = Around(std::move(value), ExpressionType::kArithmetic, symbol.line, symbol.text);
    AddOperand(value, Arithmetic(rank + 1));
  }
  return value;
}

Expression ExpressionParser::Filtered() {
  Expression value = Signed();
  while (cursor_.SeesAnyOf({"|", "is"})) {
    const bool is_filter = cursor_.Take().text == "|";
    value = is_filter ? Filter(std::move(value)) : Test(std::move(value));
  }
  return value;
}

Expression ExpressionParser::Filter(Expression value) {
  const int line = cursor_.line();
  Expression filter = Around(std::move(value), ExpressionType::kFilter, line, cursor_.ExpectName());
  if (cursor_.TakeIf("(")) AddArguments(filter);
  return filter;
}

Expression ExpressionParser::Test(Expression value) {
  const int line = cursor_.line();
  const bool is_negated = cursor_.TakeIf("not");
  Expression test = Around(std::move(value), ExpressionType::kTest, line, cursor_.ExpectName());
  // One argument needs no brackets, as in `x is divisibleby 3`.
  const bool sees_argument =
      cursor_.Sees(Lexeme::Type::kString) || cursor_.Sees(Lexeme::Type::kInteger) ||
      cursor_.Sees(Lexeme::Type::kFloat) || cursor_.SeesAnyOf({"[", "{"}) ||
      (cursor_.Sees(Lexeme::Type::kName) && !cursor_.SeesAnyOf({"else", "or", "and"}));
  if (cursor_.TakeIf("(")) {
    AddArguments(test);
  } else if (sees_argument) {
    AddOperand(test, Suffixes(Primary()));
  }
  if (is_negated) return Around(std::move(test), ExpressionType::kNot, line);
  return test;
}

Expression ExpressionParser::Signed() {
  if (!cursor_.SeesAnyOf({"-", "+"})) return Suffixes(Primary());
  const Lexeme& sign = cursor_.Take();
  const Level level(nesting_, kMostNesting, sign.line);
  return Around(Signed(), ExpressionType::kSign, sign.line, sign.text);
}

Expression ExpressionParser::Suffixes(Expression value) {
  while (cursor_.SeesAnyOf({".", "[", "("})) {
    const Lexeme& symbol = cursor_.Take();
    if (symbol.text == "[") {
      value = Subscript(std::move(value));
    } else if (symbol.text == "(") {
      value = Around(std::move(value), ExpressionType::kCall, symbol.line);
      AddArguments(value);
    } else if (cursor_.Sees(Lexeme::Type::kInteger)) {
      value = Around(std::move(value), ExpressionType::kItem, symbol.line);
      AddOperand(value, Number());
    } else {
      value =
          Around(std::move(value), ExpressionType::kAttribute, symbol.line, cursor_.ExpectName());
    }
  }
  return value;
}

Expression ExpressionParser::Subscript(Expression owner) {
  Expression node = Around(std::move(owner), ExpressionType::kItem, cursor_.line());
  const auto bound = [&] { return cursor_.SeesAnyOf({":", "]"}) ? Expression() : One(); };
  AddOperand(node, cursor_.Sees(":") ? Expression() : One());
  if (cursor_.TakeIf(":")) {
    node.type = ExpressionType::kSlice;
    AddOperand(node, bound());
    AddOperand(node, cursor_.TakeIf(":") ? bound() : Expression());
  }
  cursor_.Expect("]");
  return node;
}

Expression ExpressionParser::Primary() {
  const int line = cursor_.line();
  if (cursor_.Sees(Lexeme::Type::kName)) return Named(cursor_.Take());
  if (cursor_.Sees(Lexeme::Type::kInteger) || cursor_.Sees(Lexeme::Type::kFloat)) return Number();
  if (cursor_.Sees(Lexeme::Type::kString)) {
    std::string text;
    while (cursor_.Sees(Lexeme::Type::kString)) text += cursor_.Take().text;
    return Constant(Value::String(std::move(text)), line);
  }
  if (cursor_.TakeIf("[")) return Collection(ExpressionType::kList, "]");
  if (cursor_.TakeIf("{")) return Collection(ExpressionType::kDict, "}");
  if (!cursor_.TakeIf("(")) cursor_.RefuseAsNot("an expression");
  if (cursor_.TakeIf(")")) return {.type = ExpressionType::kTuple, .line = line};
  Expression inner = OneOrTuple();
  cursor_.Expect(")");
  return inner;
}

Expression ExpressionParser::Number() {
  const Lexeme& lexeme = cursor_.Take();
  const bool is_whole = lexeme.type == Lexeme::Type::kInteger;
  return Constant(is_whole ? Value::Integer(NumberLiteral<int64_t>(lexeme))
                           : Value::Float(NumberLiteral<double>(lexeme)),
                  lexeme.line);
}

Expression ExpressionParser::Collection(ExpressionType type, std::string_view closing) {
  Expression node = {.type = type, .line = cursor_.line()};
  while (!cursor_.Sees(closing)) {
    AddOperand(node, One());
    if (type == ExpressionType::kDict) {
      cursor_.Expect(":");
      AddOperand(node, One());
    }
    if (!cursor_.TakeIf(",")) break;
  }
  cursor_.Expect(closing);
  return node;
}

void ExpressionParser::AddArguments(Expression& call) {
  while (!cursor_.Sees(")")) {
    if (cursor_.SeesAnyOf({"*", "**"}))
      RefuseAt(cursor_.line(), "Scull does not unpack arguments with '", cursor_.Peek().text, "'");
    if (cursor_.Sees("=", 1)) {
      call.labels.push_back(cursor_.ExpectName());
      cursor_.Take();
    } else if (!call.labels.empty()) {
      cursor_.RefuseAsNot("a named argument");
    }
    AddOperand(call, One());
    if (!cursor_.TakeIf(",")) break;
  }
  cursor_.Expect(")");
}

}  // namespace scull::jinja
