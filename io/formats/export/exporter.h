// An Exporter turns a program into an ONNX graph, one op at a time.
//
// It starts from the program's outputs and exports each value when it is first needed, by the rule
// for its op. A rule works on Vars. It may emit an ONNX node, which gives Vars that stand for the
// node's outputs, and it may build other Scull ops, which are added to a copy of the program and
// exported in their turn. It can mix the two freely, as in Where(x < 0, op.As("Neg", {x}), x).
//
// If an op has no rule, or its rule declines, its decomposition is exported instead. So only the
// primitives need rules, and the others have one only where ONNX has a better form. The rules are
// in the *_rules.cc files, and patterns.cc finds ONNX ops that a program holds as several of its
// own.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "scull/framework/ir/body.h"
#include "scull/framework/ir/editor.h"
#include "scull/framework/op_def.h"
#include "scull/framework/primitives.h"
#include "scull/io/formats/export/onnx_graph.h"

namespace scull::exporting {

// A variable of the program, and its name in the file.
struct Binding {
  std::string var, name;
};

class Exporter {
 public:
  // `program` must write no state, `weights` must hold all of its state, and `inputs` must list all
  // that the outputs need. The result has no metadata.
  static absl::StatusOr<OnnxContents> Run(const Program& program, const TensorMap& weights,
                                          int opset, const std::vector<Binding>& inputs,
                                          const std::vector<Binding>& outputs);

  int opset() const { return opset_; }

  // Writes one ONNX node, whose outputs have these types. An optional input may be absent.
  Vars Emit(const std::string& type, const Types& results, const Vars& inputs,
            const Attrs& attrs = {}, std::vector<OnnxGraph> bodies = {});
  // The subgraph that `function` builds from arguments of these types, for the attribute `name`.
  OnnxGraph Body(const std::string& name, const Types& arguments, const BodyFunction& function);
  // The value of a symbolic size as an int64 scalar, read from the shape of an input.
  Var Symbol(const std::string& symbol);

 private:
  Exporter(Graph graph, int opset) : editor_(std::move(graph)), opset_(opset) {}

  // The name of the ONNX value that holds `var`. Exports what is missing for that.
  std::string NameOf(const Var& var);
  Names NamesOf(const Vars& vars);
  // Exports one value, whose op's inputs have their names.
  void Export(int id);
  // A Var for a value that already has a name in the ONNX graph.
  Var StandFor(const Port& value);

  Editor editor_;
  int opset_;
  GraphAssembler assembler_;
  Vars inputs_;
  std::unordered_map<int, std::string> names_;  // The ONNX name of each exported value.
  std::unordered_map<int, Vars> results_;       // What each node's rule has given so far.
  std::string label_;                           // Starts the names of nodes.
  int depth_ = 0;                               // How many rules and decompositions are under way.
};

// One use of an op, as its rule sees it.
class OpUse : public OpContext {
 public:
  OpUse(Exporter& exporter, const OpContext& op, std::string type, size_t wanted)
      : OpContext(op), exporter_(exporter), type_(std::move(type)), wanted_(wanted) {}

  Exporter& exporter() const { return exporter_; }
  int opset() const { return exporter_.opset(); }
  const std::string& type() const { return type_; }
  const Type& result() const { return output_types()[0]; }
  // The output that is needed now. The rule is asked again for one that it leaves off the end.
  size_t wanted() const { return wanted_; }

  Var Emit(const std::string& type, const Type& result, const Vars& inputs,
           const Attrs& attrs = {}) const {
    return exporter_.Emit(type, {result}, inputs, attrs)[0];
  }
  // As Emit, with the type of the op's first output.
  Var As(const std::string& type, const Vars& inputs, const Attrs& attrs = {}) const {
    return Emit(type, result(), inputs, attrs);
  }

  // An ONNX reduction, with the attributes of one of Scull's.
  Var Reduce(const std::string& type, const Type& result, const Var& x, const Attrs& attrs) const;

  // A size as an int64 scalar, and several as a list. Symbols are read from the inputs' shapes.
  Var Size(const Dim& size) const;
  Var Sizes(const Shape& sizes) const;
  Var List(const Ints& values) const;
  Var Zeros(const Type& type) const;

 private:
  Exporter& exporter_;
  std::string type_;
  size_t wanted_;
};

// The element types that a rule takes, which are those that ONNX Runtime has kernels for.
enum class Takes : uint8_t {
  kAll,
  // Floats, int32 and int64. Other types are cast to int64 and back.
  kWide,
  // As kWide, but the cast keeps the order of uint64 values.
  kOrdered,
  // Only these types; the op's decomposition serves the others.
  kFloats,
  kFloat32,
};

struct Rule {
  Takes takes;
  // Returns the op's first outputs, or none to decline.
  Vars (*build)(const OpUse& op);
};
using Rules = std::map<std::string, Rule>;

Rules ElementWiseRules();
Rules StructureRules();
Rules ControlRules();
Rules ReductionRules();
Rules LayerRules();
Rules RecurrentRules();

// The op on int64, with its result cast back.
Vars Widened(const OpUse& op, Takes takes = Takes::kWide);

// The one ONNX node for several ops that end in `op`, or an absent Var.
Var Fused(const OpUse& op);

// The value of a constant or of a constant size, perhaps after a cast.
std::optional<Tensor> KnownValue(const Var& var);
// As KnownValue, for a scalar.
std::optional<double> KnownNumber(const Var& var);

}  // namespace scull::exporting
