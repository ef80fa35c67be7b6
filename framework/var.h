// A Var is a handle to one value of a program under construction. It has a name and a type but no
// elements: functions over Vars compute nothing, and only append ops to their Builder.
#pragma once

#include <concepts>
#include <memory>
#include <source_location>
#include <string>
#include <variant>
#include <vector>

#include "scull/framework/types/type.h"

namespace scull {

class Builder;
class Draft;

// Cheap to copy, and keeps its builder alive.
//
// A default Var is absent. After an error, functions return poisoned Vars, which look like float32
// scalars and are safe to use; Builder::Build reports the error.
class Var {
 public:
  Var() = default;

  // False only for an absent Var.
  explicit operator bool() const { return draft_ != nullptr; }
  // Neither absent nor poisoned.
  bool ok() const { return id_ >= 0; }

  // The name to fetch it by.
  const std::string& name() const;
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  // Counts from the end if negative. An axis out of range is an error in the builder, and gives 1.
  Dim dim(int64_t axis) const;

  Builder builder() const;

 private:
  friend class Draft;
  friend class Arg;
  Var(std::shared_ptr<Draft> draft, int id) : draft_(std::move(draft)), id_(id) {}

  std::shared_ptr<Draft> draft_;
  int id_ = -1;
};

using Vars = std::vector<Var>;

// NOLINTBEGIN(google-explicit-constructor): converting at the call is their purpose.

// A Var as a function's parameter. While it lives, errors are blamed on the caller's source line,
// unless an outer call already has the blame.
class Arg : public Var {
 public:
  Arg(const Var& var, std::source_location caller = std::source_location::current());
  Arg(const Arg&) = delete;
  Arg& operator=(const Arg&) = delete;
  ~Arg();

 private:
  bool holds_blame_ = false;
};

// An Arg, or a number that takes the element type of the other operand.
class Operand : public Arg {
 public:
  using Number = std::variant<std::monostate, int64_t, double>;

  Operand(const Var& var, std::source_location caller = std::source_location::current())
      : Arg(var, caller) {}
  template <std::integral T>
  Operand(T number) : Arg(Var()), number_(static_cast<int64_t>(number)) {}
  template <std::floating_point T>
  Operand(T number) : Arg(Var()), number_(static_cast<double>(number)) {}

  const Number& number() const { return number_; }

 private:
  Number number_;
};

// NOLINTEND(google-explicit-constructor)

}  // namespace scull
