// An OpDef holds everything about one type of op: its operands and attributes, the rule that gives
// its output types, its gradient, and its meaning as a decomposition into simpler ops.
// docs/reference/extending.md shows how to write one.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "scull/framework/builder.h"
#include "scull/framework/op_registry.h"
#include "scull/framework/primitives/scalar.h"
#include "scull/framework/types/attrs.h"

namespace scull {

// One use of an op, as its decomposition or test form sees it. Valid only during the call.
class OpContext {
 public:
  OpContext(Builder builder, const OpDesc& op, const Vars& inputs, const Types& outputs)
      : builder_(std::move(builder)), op_(op), inputs_(inputs), outputs_(outputs) {}

  Builder builder() const { return builder_; }
  const Attrs& attrs() const { return op_.attrs; }
  const Vars& inputs() const { return inputs_; }
  // Absent if that optional input was not given.
  Var x(size_t index = 0) const { return index < inputs_.size() ? inputs_[index] : Var(); }
  const Types& output_types() const { return outputs_; }

 private:
  Builder builder_;
  const OpDesc& op_;
  const Vars& inputs_;
  const Types& outputs_;
};

// One use of an op, as its gradient rule sees it.
class GradContext : public OpContext {
 public:
  GradContext(const OpContext& op, const Vars& outputs, const Vars& gradients,
              const std::vector<bool>& needed)
      : OpContext(op), outputs_(outputs), gradients_(gradients), needed_(needed) {}

  Var y(size_t index = 0) const { return index < outputs_.size() ? outputs_[index] : Var(); }
  // The gradient of an output; zeros if the loss does not depend on it.
  Var dy(size_t index = 0) const;
  bool has_dy(size_t index) const { return index < gradients_.size() && gradients_[index]; }
  // Whether an input's gradient will be used. A rule may ignore this.
  bool needs(size_t index) const { return index < needed_.size() && needed_[index]; }

 private:
  const Vars& outputs_;
  const Vars& gradients_;
  const std::vector<bool>& needed_;
};

// An op is either a primitive, which every device implements, or has a decomposition into simpler
// ops, which a device may still choose to run whole.
class OpDef {
 public:
  // Gives the outputs' types, or says what is wrong. Scull adds the op and its operands to the
  // error.
  using ShapeRule = std::function<absl::StatusOr<Types>(const Types& inputs, const Attrs& attrs)>;
  // Gives a gradient for each input, absent or left off the end where there is none. One that has
  // the broadcast shape is summed down to its input's, and those that nothing needs are dropped.
  using GradientRule = std::function<Vars(const GradContext&)>;
  // Builds the outputs from other ops.
  using Rewrite = std::function<Vars(const OpContext&)>;

  static constexpr int kAnyNumber = 1 << 20;

  // The op starts with one input and one output. Each setter below returns the op, for chaining.
  explicit OpDef(std::string type) : type_(std::move(type)) {}

  OpDef& Inputs(int count) { return Inputs(count, count); }
  OpDef& Inputs(int least, int most);
  // With kAnyNumber the shape rule decides how many there are, but there is at least one.
  OpDef& Outputs(int count);
  OpDef& RequiredAttr(std::string name, AttrKind kind);
  OpDef& OptionalAttr(std::string name, Attr default_value);

  OpDef& Infers(ShapeRule rule);
  OpDef& Gradient(GradientRule rule);
  // The outputs count as constants in the backward pass.
  OpDef& StopsGradient();
  OpDef& Decomposes(Rewrite rule);
  // What CloneForTest puts in the op's place.
  OpDef& TestForm(Rewrite rule);
  // One scalar instruction over broadcast operands. Sets the input count and the shape rule.
  OpDef& ElementWise(Scalar instruction);

  const std::string& type() const { return type_; }
  int least_outputs() const { return outputs_ == kAnyNumber ? 1 : outputs_; }
  const GradientRule& gradient() const { return gradient_; }
  bool stops_gradient() const { return stops_gradient_; }
  const Rewrite& decomposition() const { return decomposition_; }
  const Rewrite& test_form() const { return test_form_; }
  std::optional<Scalar> instruction() const { return instruction_; }
  bool writes_state() const { return type_ == "assign" || type_ == "assign_rows"; }

  // Refuses a definition that lacks a name, a shape rule or a meaning.
  absl::Status CheckComplete() const;
  // Refuses unknown, missing and ill-typed attributes, and adds the defaults.
  absl::StatusOr<Attrs> CompleteAttrs(const Attrs& given) const;
  // Checks the number of inputs and applies the shape rule to completed attributes.
  absl::StatusOr<Types> Infer(const Types& inputs, const Attrs& attrs) const;

 private:
  friend OpDef Primitive(std::string type);

  struct AttrDef {
    std::string name;
    AttrKind kind;
    std::optional<Attr> default_value;
  };

  std::string type_;
  int least_inputs_ = 1;
  int most_inputs_ = 1;
  int outputs_ = 1;
  std::vector<AttrDef> attrs_;
  ShapeRule shape_rule_;
  GradientRule gradient_;
  Rewrite decomposition_;
  Rewrite test_form_;
  std::optional<Scalar> instruction_;
  bool stops_gradient_ = false;
  bool primitive_ = false;
};

// Shape rules and checks that many ops share.

// One output, of the first input's type.
absl::StatusOr<Types> SameAsInput(const Types& inputs, const Attrs& attrs);
// As SameAsInput, for floats only.
absl::StatusOr<Types> SameAsFloatInput(const Types& inputs, const Attrs& attrs);
// Checks that `type` is exactly `expected`; `what` names the operand in the error.
absl::Status ExpectType(const std::string& what, const Type& type, const Type& expected);

}  // namespace scull
