// A layer takes its settings as one options struct. SCULL_OPTIONS lists the fields of that struct
// once, and C++ callers, configs and the reference page all follow from that list.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "scull/framework/builder.h"

namespace scull {

// NOLINTBEGIN(google-explicit-constructor): options are written as plain values.

// One size for every spatial axis, or one for each: `.kernel = 3` or `.kernel = {3, 5}`.
class Sizes {
 public:
  Sizes() = default;
  template <std::integral T>
  Sizes(T size) : values_{static_cast<int64_t>(size)} {}
  Sizes(std::initializer_list<int64_t> sizes) : values_(sizes) {}
  Sizes(Ints sizes) : values_(std::move(sizes)) {}

  const Ints& values() const { return values_; }
  // A single size repeated `rank` times; any other list as it is.
  Ints ForRank(size_t rank) const { return values_.size() == 1 ? Ints(rank, values_[0]) : values_; }

 private:
  Ints values_;
};

// A learning rate: a constant, or ops that compute it from the number of finished updates. Both the
// step and the result are float64 scalars.
class Schedule {
 public:
  using Function = std::function<Var(const Var& step)>;

  Schedule(double rate = 0) : constant_(rate) {}
  explicit Schedule(Function function) : function_(std::move(function)) {}

  // Empty unless the rate is a constant.
  std::optional<double> constant() const {
    return function_ ? std::nullopt : std::optional(constant_);
  }
  Var operator()(const Var& step) const {
    return function_ ? function_(step) : step.builder().Scalar(constant_, DType::kFloat64);
  }

 private:
  double constant_ = 0;
  Function function_;
};

// NOLINTEND(google-explicit-constructor)

// One field of an options struct, pointing into that struct. More alternatives may be added.
struct OptionField {
  using Pointer = std::variant<bool*, int64_t*, double*, std::string*, std::optional<int64_t>*,
                               std::optional<double>*, Sizes*, Ints*, std::vector<double>*, DType*,
                               Schedule*, Initializer*>;
  const char* name;
  const char* doc;
  Pointer value;
};

// The value as a config would spell it; "" for one that is not set or is a function.
std::string ToString(const OptionField::Pointer& value);

// For whatever takes no options.
struct NoOptions {
  static std::vector<OptionField> Fields() { return {}; }
};

// Unless `ok`, fails the builder with "`option` is `value`, expected `expected`". Returns `ok`.
template <typename T>
bool CheckOption(Builder builder, bool ok, const char* option, const T& value,
                 const std::string& expected) {
  if (!ok) builder.Fail(Text(option, " is ", value, ", expected ", expected));
  return ok;
}

// As CheckOption, for a number that must be finite and 0 or more.
bool CheckNonNegative(const Builder& builder, const char* option, double value);

}  // namespace scull

// Declares up to 16 members, each as (type, name, default, "doc"), and Fields(), which lists them:
//
//   struct ScaleOptions {
//     SCULL_OPTIONS((double, factor, 1, "What to multiply by."));
//   };
#define SCULL_OPTIONS(...)                                           \
  SCULL_INTERNAL_EACH(SCULL_INTERNAL_MEMBER, __VA_ARGS__)            \
  std::vector<::scull::OptionField> Fields() {                       \
    return {SCULL_INTERNAL_EACH(SCULL_INTERNAL_FIELD, __VA_ARGS__)}; \
  }                                                                  \
  static_assert(true, "takes the semicolon")

// The preprocessor has no loops. EACH applies a macro to its first argument and leaves a call for
// the rest unexpanded, and each rescan then expands one more such call.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SCULL_INTERNAL_MEMBER(type, name, initial, doc) type name = initial;
#define SCULL_INTERNAL_FIELD(type, name, initial, doc) {#name, doc, &name},
#define SCULL_INTERNAL_EACH(macro, ...) \
  SCULL_INTERNAL_RESCAN16(SCULL_INTERNAL_NEXT(macro, __VA_ARGS__))
#define SCULL_INTERNAL_NEXT(macro, first, ...) \
  macro first __VA_OPT__(SCULL_INTERNAL_AGAIN SCULL_INTERNAL_CALL(macro, __VA_ARGS__))
#define SCULL_INTERNAL_AGAIN() SCULL_INTERNAL_NEXT
#define SCULL_INTERNAL_CALL ()
#define SCULL_INTERNAL_RESCAN16(...) \
  SCULL_INTERNAL_RESCAN4(            \
      SCULL_INTERNAL_RESCAN4(SCULL_INTERNAL_RESCAN4(SCULL_INTERNAL_RESCAN4(__VA_ARGS__))))
#define SCULL_INTERNAL_RESCAN4(...) \
  SCULL_INTERNAL_RESCAN(SCULL_INTERNAL_RESCAN(SCULL_INTERNAL_RESCAN(__VA_ARGS__)))
#define SCULL_INTERNAL_RESCAN(...) __VA_ARGS__
// NOLINTEND(bugprone-macro-parentheses)
