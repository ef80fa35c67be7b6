// A Rule builds one ONNX op from Scull's ops. It is a function that gets the node as a NodeUse,
// with its inputs as Vars, and returns the outputs:
//
//   RuleResult Choose(const NodeUse& use) {
//     const Vars operands = use.Matched(use.inputs());
//     return Vars{Where(operands[0], operands[1], operands[2])};
//   }
//
// The rules are in rules/, by family. To support another op, write its function there and add a
// line to the table at the end of that file. A rule builds only the forward computation; gradients
// come from Scull's own ops.
//
// Sizes need care in two ways. They may be symbolic, so two that the file means to be equal may not
// look so. And the file may have been written for one batch size, which the importer then "frees"
// by putting a symbol in its place: a size in the file that is 8 may stand for that symbol.
#pragma once

#include <optional>
#include <string>

#include "scull/framework/primitives.h"
#include "scull/io/formats/import/translation_state.h"

namespace scull {

// One node as its rule sees it. None of its inputs is poisoned.
class NodeUse {
 public:
  NodeUse(TranslationState& translation, const NetNode& node, Vars inputs)
      : translation_(translation), node_(node), inputs_(std::move(inputs)) {}

  Builder builder() const { return translation_.builder; }
  const std::string& type() const { return node_.type; }
  int opset() const { return node_.opset; }

  // A Var is absent where an optional input is left out.
  const Vars& inputs() const { return inputs_; }
  Var x(size_t index = 0) const { return index < inputs_.size() ? inputs_[index] : Var(); }
  // The same node with other inputs, for a rule that builds on another.
  NodeUse On(Vars inputs) const { return {translation_, node_, std::move(inputs)}; }
  size_t output_count() const { return node_.outputs.size(); }
  // Whether the node gives that output a name.
  bool wants(size_t output) const {
    return output < output_count() && !node_.outputs[output].empty();
  }

  bool has(const std::string& name) const { return node_.attrs.contains(name); }
  // An attribute, or `otherwise` if it is left out. One of another kind also fails the builder.
  template <typename T>
  T Get(const std::string& name, const T& otherwise) const {
    if (const T* value = FindAttr<T>(node_, name)) return *value;
    if (has(name)) builder().Fail(Text("the attribute '", name, "' is of the wrong kind"));
    return otherwise;
  }
  int64_t Int(const std::string& name, int64_t otherwise = 0) const { return Get(name, otherwise); }
  bool Flag(const std::string& name, bool otherwise = false) const {
    return Int(name, otherwise ? 1 : 0) != 0;
  }
  double Float(const std::string& name, double otherwise = 0) const { return Get(name, otherwise); }
  std::string String(const std::string& name, const std::string& otherwise = "") const {
    return Get(name, otherwise);
  }
  Ints IntList(const std::string& name, const Ints& otherwise = {}) const {
    return Get(name, otherwise);
  }
  Floats FloatList(const std::string& name) const { return Get(name, Floats()); }

  // The elements of an input that must be known before any run, because it decides a shape. Each
  // is Unimplemented if the input depends on data. Sizes may hold symbols; the others may not.
  absl::StatusOr<Tensor> Known(size_t input) const;
  absl::StatusOr<Ints> KnownInts(size_t input) const;
  absl::StatusOr<Shape> Sizes(size_t input) const;
  // The input if it is given, and otherwise the attribute that older opsets have in its place.
  absl::StatusOr<Ints> IntsFrom(size_t input, const std::string& attribute) const;
  // The elements of `value` if they are the same in every run, whatever is fed or trained. A rule
  // uses this to build something simpler.
  std::optional<Tensor> IfConstant(const Var& value) const {
    return translation_.known.IfConstant(value);
  }
  // As IfConstant, for a few whole numbers, which may hold symbols.
  std::optional<Shape> IfSizes(const Var& value) const;
  bool IsState(const Var& value) const;

  // `size` as it was in the file, before the batch axis was freed.
  Dim AtFileBatch(const Dim& size) const;
  // `written` is a size from the file. If it is what `actual` comes to at the file's batch size, it
  // is taken to mean `actual`, which is returned. Otherwise it is returned as it is.
  Dim Freed(const Dim& written, const Dim& actual) const;

  // Reshapes the operands so that Scull can broadcast them against each other. Where only a run can
  // show that two sizes are equal, such as two symbols, a run in which they differ is refused.
  Vars Matched(Vars operands) const;
  // x with `size` on `axis`. A run in which its own size there differs is refused.
  static Var WithSize(const Var& x, int axis, const Dim& size);
  // As WithSize, but a tensor that the file made for its own batch is repeated for the freed one.
  Var Fitted(const Var& x, int axis, const Dim& size) const;

  // Returns x. It is for a node that keeps a symbolic axis which ONNX would squeeze away at size 1.
  // If that could change a result, a run in which the axis has size 1 is refused.
  Var AssumingNotOne(const Var& x, int axis) const;

  // The slices of x along an axis of constant size. All callers share one op, so that the gradient
  // joins the slices' gradients instead of adding up a whole tensor for each.
  const Vars& Unstacked(const Var& x, int axis) const;

  // The body in the attribute `name`, or an error.
  absl::StatusOr<const Net*> Body(const std::string& name) const;
  // Builds a body in the current builder, on these inputs, and returns its outputs.
  absl::StatusOr<Vars> Build(const Net& body, const Vars& inputs) const;
  // Builds one value of a body, which must need none of the body's inputs.
  Var BuildPart(const Net& body, const std::string& value) const;
  // As Build with no inputs, except that an InvalidArgument, such as shapes that do not fit, is
  // returned and not left in the builder.
  absl::StatusOr<Vars> TryToBuild(const Net& body) const;

  // Adds a sentence to the import report, which lists it once however often it is given.
  void Note(const std::string& message) const { translation_.notes.insert(message); }

 private:
  // The elements of an input that decides a shape; Unimplemented if they depend on data. If they
  // follow from an input of the example, every run must feed that input the same values.
  absl::StatusOr<const KnownValue*> Require(size_t input) const;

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
