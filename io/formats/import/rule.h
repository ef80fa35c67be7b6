// How one ONNX op becomes Scull's ops. The rules are in rules/, by family.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/framework/primitives.h"
#include "scull/io/formats/import/translation_state.h"

namespace scull {

// One node as its rule sees it. The inputs that it has are never poisoned.
class NodeUse {
 public:
  NodeUse(TranslationState& translation, const NetNode& node, Vars inputs)
      : translation_(translation), node_(node), inputs_(std::move(inputs)) {}

  Builder builder() const;
  const std::string& type() const { return node_.type; }
  int opset() const { return node_.opset; }

  // Absent where an optional input is left out.
  const Vars& inputs() const { return inputs_; }
  Var x(size_t index = 0) const { return index < inputs_.size() ? inputs_[index] : Var(); }
  // The same node with other inputs, for a rule that builds on another.
  NodeUse On(Vars inputs) const { return {translation_, node_, std::move(inputs)}; }
  size_t output_count() const { return node_.outputs.size(); }
  bool wants(size_t output) const {
    return output < output_count() && !node_.outputs[output].empty();
  }

  // An attribute of another kind fails the builder, and reads as left out.
  bool has(const std::string& name) const { return node_.attrs.contains(name); }
  int64_t Int(const std::string& name, int64_t otherwise = 0) const;
  bool Flag(const std::string& name, bool otherwise = false) const {
    return Int(name, otherwise ? 1 : 0) != 0;
  }
  double Float(const std::string& name, double otherwise = 0) const;
  std::string String(const std::string& name, const std::string& otherwise = "") const;
  Ints IntList(const std::string& name, const Ints& otherwise = {}) const;
  Floats FloatList(const std::string& name) const;
  Strings StringList(const std::string& name) const;
  Tensor TensorOf(const std::string& name, const Tensor& otherwise = {}) const;

  // The elements of an input that must be known before any run, because it decides a shape. Each
  // is Unimplemented if the input depends on data. Sizes may hold symbols; the others may not.
  absl::StatusOr<Tensor> Known(size_t input) const;
  absl::StatusOr<Ints> KnownInts(size_t input) const;
  absl::StatusOr<Shape> Sizes(size_t input) const;
  // The input if it is given, and otherwise the attribute that older opsets have in its place.
  absl::StatusOr<Ints> IntsFrom(size_t input, const std::string& attribute) const;
  // For a shortcut: empty unless `value` is the same in every run, whatever is fed or trained.
  std::optional<Tensor> IfConstant(const Var& value) const;
  // Likewise for a few whole numbers, which may hold symbols.
  std::optional<Shape> IfSizes(const Var& value) const;
  bool IsState(const Var& value) const;

  // `size` as it was in the file, before the batch axis was freed.
  Dim AtFileBatch(const Dim& size) const;
  // `actual` if `written`, a size from the file, is only that at the file's batch; else `written`.
  Dim Freed(const Dim& written, const Dim& actual) const;

  // The operands with sizes that Scull can broadcast, though none is broadcast yet. Where only a
  // run can show that two sizes are equal, such as two symbols, a run that differs is refused.
  Vars Matched(Vars operands) const;
  // x with `size` on `axis`, in the same way.
  static Var WithSize(const Var& x, int axis, const Dim& size);
  // As WithSize, but a tensor that the file made for its own batch is repeated for the freed one.
  Var Fitted(const Var& x, int axis, const Dim& size) const;

  // x, for a node that keeps a symbolic axis although the file would drop it at size 1. Where that
  // could change a result, that size is refused.
  Var AssumingNotOne(const Var& x, int axis) const;

  // The slices of x along an axis of constant size. All callers share one op, so that the gradient
  // joins the slices' gradients instead of adding up a whole tensor for each.
  const Vars& Unstacked(const Var& x, int axis) const;

  // The net in the attribute `name`, or an error.
  absl::StatusOr<const Net*> Body(const std::string& name) const;
  // Builds it here, on these inputs, and gives its outputs.
  absl::StatusOr<Vars> Build(const Net& body, const Vars& inputs) const;
  // Builds one of its values, which must need none of its inputs.
  Var BuildPart(const Net& body, const std::string& value) const;
  // As Build with no inputs, except that an InvalidArgument, such as shapes that do not fit, is
  // returned and not left in the builder.
  absl::StatusOr<Vars> TryToBuild(const Net& body) const;

  // For the import report, which lists it once however often it is given.
  void Note(const std::string& message) const;

 private:
  template <typename T>
  T Get(const std::string& name, const T& otherwise) const;

  TranslationState& translation_;
  const NetNode& node_;
  Vars inputs_;
};

// The outputs, in order; those that the node does not want may be absent or left off the end.
// The caller names the node in an error, whether it is returned or is left in the builder.
using RuleResult = absl::StatusOr<Vars>;

struct Rule {
  const char* type;
  // The first `least_inputs` must be given.
  int least_inputs, most_inputs;
  // Every attribute of any opset that the rule honours, separated by spaces. Others are refused.
  const char* attributes;
  RuleResult (*build)(const NodeUse& use);
};

}  // namespace scull
