// A parsed template: a tree of statements and expressions. It never changes, so threads share it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/io/data/chat/jinja/value.h"

namespace scull::jinja {

struct Expression {
  // Each comment lists the operands.
  enum class Type {
    kConstant,
    kVariable,
    kList,         // The items.
    kTuple,        // The items.
    kDict,         // Keys and values in turn.
    kAttribute,    // The owner.
    kItem,         // The owner and the key.
    kSlice,        // The owner, start, stop and step.
    kCall,         // The function, and then the arguments.
    kFilter,       // The value, and then the arguments.
    kTest,         // The value, and then the arguments.
    kNot,          // One.
    kSign,         // One.
    kArithmetic,   // Two.
    kAnd,          // Two.
    kOr,           // Two.
    kComparison,   // Two or more, as in a < b < c.
    kConditional,  // The value, the condition, and the value after `else` if there is one.
  };

  Type type = Type::kConstant;
  int line = 0;
  std::string name;  // Of the variable, attribute, filter or test; or the operator's symbol.
  std::vector<Expression> operands;
  // The names of the last arguments of a call, filter or test; or the symbols of a comparison.
  std::vector<std::string> labels;
  Value constant;
  int height = 1;  // Of the tree from here down.
};

struct Statement;
using Block = std::vector<Statement>;

struct Branch {
  Expression condition;
  Block body;
};

struct Parameter {
  std::string name;
  std::optional<Expression> fallback;
};

// The variable by which the `value` of a statement reads what its body has printed. A template
// cannot spell this name.
inline constexpr char kPrintedBody[] = "(body)";

struct Statement {
  enum class Type {
    kPrint,       // Prints `value`. Plain text is a constant.
    kPrintBlock,  // Runs `body`, and prints `value`: the tags `filter` and `generation`.
    kSet,         // Assigns `value` to `target`.
    kSetBlock,    // Runs `body`, and assigns `value` to `target`.
    kIf,          // Runs the first of `branches` that holds, or else `otherwise`.
    kFor,         // Runs `body` with `target` as each item of `value` that meets `condition`.
    kMacro,       // Defines `target` as a function of `parameters` that runs `body`.
    kBreak,
    kContinue,
  };

  Type type = Type::kPrint;
  int line = 0;
  Expression target;  // A variable, a tuple of targets, or a namespace's attribute.
  Expression value;
  std::optional<Expression> condition;
  std::vector<Branch> branches;
  std::vector<Parameter> parameters;
  Block body, otherwise;
};

}  // namespace scull::jinja
