#include "scull/io/data/chat/jinja/evaluator.h"

#include <memory>

#include "scull/io/data/chat/jinja/access.h"
#include "scull/io/data/chat/jinja/budget.h"
#include "scull/io/data/chat/jinja/builtins/filters.h"
#include "scull/io/data/chat/jinja/builtins/functions.h"
#include "scull/io/data/chat/jinja/builtins/predicates.h"
#include "scull/io/data/chat/jinja/objects.h"
#include "scull/io/data/chat/jinja/operators.h"
#include "scull/io/data/chat/jinja/printing.h"
#include "scull/io/data/chat/jinja/refusal.h"
#include "scull/io/data/chat/jinja/sequences.h"

namespace scull::jinja {
namespace {

// The template, each round of a loop, each call of a macro and each captured body has a scope. A
// `set` writes to the innermost one, and an `if` has none of its own.
struct Scope {
  const std::shared_ptr<Scope> outer;
  Variables variables;
};
using ScopePtr = std::shared_ptr<Scope>;

ScopePtr Inside(const ScopePtr& outer) { return std::make_shared<Scope>(Scope{outer}); }

Value LookUp(const std::string& name, const Scope& innermost) {
  for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer.get()) {
    if (const auto found = scope->variables.find(name); found != scope->variables.end())
      return found->second;
  }
  return Value::Undefined(Text("'", name, "' is undefined"));
}

void Assign(const Expression& target, const Value& value, Scope& scope) {
  Spend(1);
  if (target.type == Expression::Type::kVariable) {
    scope.variables[target.name] = value;
  } else if (target.type == Expression::Type::kAttribute) {
    const Value owner = LookUp(target.operands[0].name, scope);
    auto* const space = dynamic_cast<Namespace*>(&owner.object());
    if (space == nullptr) owner.RefuseAsNot("a namespace");
    space->Set(target.name, value);
  } else {
    const Items items = ItemsOf(value);
    if (items.size() != target.operands.size())
      Refuse("expected ", target.operands.size(), " values to unpack, but got ", items.size());
    for (size_t i = 0; i < items.size(); ++i) Assign(target.operands[i], items[i], scope);
  }
}

// How a statement ends.
enum class Flow { kOnward, kBreak, kContinue };

class Evaluator {
 public:
  // Namespaces may hold each other, in a ring or in a chain of any length. Emptying them all first
  // frees a ring, and keeps the destruction of a chain from recursing.
  ~Evaluator() {
    for (const auto& space : namespaces_) space->Clear();
  }

  std::string Render(const Block& statements, const Variables& variables) {
    const ScopePtr scope = Inside(nullptr);
    scope->variables = variables;
    scope->variables.insert(
        {{"dict", Value::OfFunction(MakeDict)},
         {"namespace", Value::OfFunction([this](const Arguments& a) { return MakeNamespace(a); })},
         {"raise_exception", Value::OfFunction(RaiseException)},
         {"range", Value::OfFunction(Range)}});
    std::string out;
    Run(statements, scope, out);
    return out;
  }

 private:
  // Does `work` as one step and one level deeper, and gives its faults `line` if they have none.
  auto AtLine(int line, const auto& work) {
    const Level level(depth_, kMostDepth, line);
    try {
      Spend(1);
      return work();
    } catch (Refusal& refusal) {
      if (refusal.line == 0) refusal.line = line;
      throw;
    }
  }

  Flow Run(const Block& block, const ScopePtr& scope, std::string& out) {
    for (const Statement& statement : block) {
      const Flow flow = AtLine(statement.line, [&] { return RunOne(statement, scope, out); });
      if (flow != Flow::kOnward) return flow;
    }
    return Flow::kOnward;
  }

  Flow RunOne(const Statement& statement, const ScopePtr& scope, std::string& out) {
    using Type = Statement::Type;
    switch (statement.type) {
      case Type::kPrint:
        Append(out, Printed(Evaluate(statement.value, *scope)));
        break;
      case Type::kPrintBlock:
        Append(out, Printed(Capture(statement, scope)));
        break;
      case Type::kSet:
        Assign(statement.target, Evaluate(statement.value, *scope), *scope);
        break;
      case Type::kSetBlock:
        Assign(statement.target, Capture(statement, scope), *scope);
        break;
      case Type::kIf:
        for (const auto& [condition, body] : statement.branches) {
          if (Evaluate(condition, *scope).is_true()) return Run(body, scope, out);
        }
        return Run(statement.otherwise, scope, out);
      case Type::kFor:
        return RunLoop(statement, scope, out);
      case Type::kMacro:
        Assign(statement.target, MakeMacro(statement, scope), *scope);
        break;
      case Type::kBreak:
        return Flow::kBreak;
      case Type::kContinue:
        return Flow::kContinue;
    }
    return Flow::kOnward;
  }

  // The statement's value, given what its body prints.
  Value Capture(const Statement& statement, const ScopePtr& outer) {
    const ScopePtr scope = Inside(outer);
    std::string printed;
    Run(statement.body, scope, printed);
    scope->variables[kPrintedBody] = Value::String(std::move(printed));
    return Evaluate(statement.value, *scope);
  }

  Flow RunLoop(const Statement& statement, const ScopePtr& outer, std::string& out) {
    const auto scope_of = [&](const Value& item) {
      ScopePtr scope = Inside(outer);
      Assign(statement.target, item, *scope);
      return scope;
    };
    Loop::Condition condition;
    if (statement.condition) {
      condition = [&](const Value& item) {
        return Evaluate(*statement.condition, *scope_of(item)).is_true();
      };
    }
    const Value walked = Evaluate(statement.value, *outer);
    const auto loop = std::make_shared<Loop>(ItemsOf(walked), std::move(condition));
    const Value loop_variable = Value::OfObject(loop, &walked);
    // Jinja runs the `else` unless some round has reached the end of the body.
    bool has_finished_round = false;
    while (const std::optional<Value> item = loop->Next()) {
      const ScopePtr scope = scope_of(*item);
      scope->variables["loop"] = loop_variable;
      const Flow flow = Run(statement.body, scope, out);
      if (flow == Flow::kBreak) break;
      if (flow == Flow::kOnward) has_finished_round = true;
    }
    loop->Close();
    return has_finished_round ? Flow::kOnward : Run(statement.otherwise, Inside(outer), out);
  }

  // A macro sees the scope that defines it. That scope holds the macro, so the link back is weak.
  Value MakeMacro(const Statement& macro, const ScopePtr& scope) {
    return Value::OfFunction([this, &macro, home = std::weak_ptr(scope)](const Arguments& given) {
      if (home.expired()) Refuse("the macro '", macro.target.name, "' has outlived its scope");
      return CallMacro(macro, given, Inside(home.lock()));
    });
  }

  Value CallMacro(const Statement& macro, const Arguments& arguments, const ScopePtr& scope) {
    std::vector<std::string_view> names;
    for (const Parameter& parameter : macro.parameters) names.push_back(parameter.name);
    const Items given = arguments.Bind(macro.target.name, names);
    for (size_t i = 0; i < given.size(); ++i) {
      const Parameter& parameter = macro.parameters[i];
      // An argument that was passed stays, even if it is undefined.
      bool is_passed = i < arguments.positional.size();
      for (const auto& named : arguments.named) is_passed |= named.first == parameter.name;
      const Value value =
          is_passed || !parameter.fallback ? given[i] : Evaluate(*parameter.fallback, *scope);
      scope->variables[parameter.name] = value;
    }
    std::string printed;
    Run(macro.body, scope, printed);
    return Value::String(std::move(printed));
  }

  Value MakeNamespace(const Arguments& arguments) {
    const Value attributes = MakeDict(arguments);
    const auto space = namespaces_.emplace_back(std::make_shared<Namespace>());
    for (const auto& [name, value] : attributes.entries()) space->Set(name.text(), value);
    return Value::OfObject(space);
  }

  Value Evaluate(const Expression& node, const Scope& scope) {
    return AtLine(node.line, [&] { return EvaluateNode(node, scope); });
  }

  Value EvaluateNode(const Expression& node, const Scope& scope) {
    using Type = Expression::Type;
    if (node.type == Type::kConstant) return node.constant;
    if (node.type == Type::kVariable) return LookUp(node.name, scope);
    if (node.type == Type::kList) return Value::List(Operands(node, scope));
    if (node.type == Type::kTuple) return Value::List(Operands(node, scope), Kind::kTuple);
    if (node.type == Type::kDict) return DictOf(Operands(node, scope));
    if (node.type == Type::kConditional) return Conditional(node, scope);
    return Operate(node, Evaluate(node.operands[0], scope), scope);
  }

  // Evaluates a node whose first operand is always needed, and is `first`.
  Value Operate(const Expression& node, const Value& first, const Scope& scope) {
    using Type = Expression::Type;
    const auto second = [&] { return Evaluate(node.operands[1], scope); };
    switch (node.type) {
      case Type::kAttribute:
        return AttributeOf(first, node.name);
      case Type::kItem:
        return ItemOf(first, second());
      case Type::kSlice: {
        const Items bounds = Operands(node, scope, 1);
        return Slice(first, bounds[0], bounds[1], bounds[2]);
      }
      case Type::kCall:
        return first.function()(ArgumentsOf(node, scope));
      case Type::kFilter:
        return ApplyFilter(first, node.name, ArgumentsOf(node, scope));
      case Type::kTest:
        return Value::Bool(Passes(first, node.name, ArgumentsOf(node, scope)));
      case Type::kNot:
        return Value::Bool(!first.is_true());
      case Type::kSign:
        return WithSign(node.name, first);
      case Type::kArithmetic:
        return Calculate(node.name, first, second());
      case Type::kAnd:
        return first.is_true() ? second() : first;
      case Type::kOr:
        return first.is_true() ? first : second();
      default:
        return Value::Bool(ComparisonsHold(node, first, scope));
    }
  }

  Items Operands(const Expression& node, const Scope& scope, size_t skipped = 0) {
    Items values;
    for (size_t i = skipped; i < node.operands.size(); ++i)
      values.push_back(Evaluate(node.operands[i], scope));
    return values;
  }

  Arguments ArgumentsOf(const Expression& call, const Scope& scope) {
    Arguments arguments = {Operands(call, scope, 1)};
    const size_t unnamed = arguments.positional.size() - call.labels.size();
    for (size_t i = 0; i < call.labels.size(); ++i)
      arguments.named.emplace_back(call.labels[i], arguments.positional[unnamed + i]);
    arguments.positional.resize(unnamed);
    return arguments;
  }

  static Value DictOf(const Items& keys_and_values) {
    Entries entries;
    for (size_t i = 0; i < keys_and_values.size(); i += 2)
      SetEntry(entries, keys_and_values[i], keys_and_values[i + 1]);
    return Value::Dict(std::move(entries));
  }

  Value Conditional(const Expression& node, const Scope& scope) {
    if (Evaluate(node.operands[1], scope).is_true()) return Evaluate(node.operands[0], scope);
    if (node.operands.size() == 3) return Evaluate(node.operands[2], scope);
    return Value::Undefined("an inline 'if' is false, and has no 'else'");
  }

  bool ComparisonsHold(const Expression& chain, Value left, const Scope& scope) {
    for (size_t i = 0; i < chain.labels.size(); ++i) {
      Value right = Evaluate(chain.operands[i + 1], scope);
      if (!Compare(chain.labels[i], left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  std::vector<std::shared_ptr<Namespace>> namespaces_;
  int depth_ = 0;
};

}  // namespace

std::string Render(const Block& statements, const Variables& variables, int64_t most_steps) {
  const Budget budget(most_steps);
  return Evaluator().Render(statements, variables);
}

}  // namespace scull::jinja
