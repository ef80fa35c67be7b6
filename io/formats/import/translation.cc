#include "scull/io/formats/import/translation.h"

#include "scull/framework/transforms.h"
#include "scull/io/formats/import/idioms.h"
#include "scull/io/formats/import/support.h"
#include "scull/io/formats/rules/families.h"
#include "scull/io/tensors/state_checks.h"
#include "scull/operators/nn/initializers.h"

namespace scull {

Translation::Translation(const SettledNet& net, Builder into, TranslationOptions settings)
    : TranslationState(net, std::move(into), std::move(settings)),
      scope_(Editor(builder).scope()) {}

absl::StatusOr<VarMap> Translation::Run(const VarMap& inputs, const Strings& wanted) {
  // An input of the example with more elements than this is data, and cannot decide a shape.
  constexpr int64_t kLargestShapeInput = 64;
  values = inputs;
  for (const auto& [name, tensor] : options.example) {
    const Var input = Find(name);
    for (int axis = 0; input && input.rank() == tensor.rank() && axis < input.rank(); ++axis) {
      if (const std::string symbol = input.dim(axis).symbol(); !symbol.empty())
        example_sizes[symbol] = tensor.dims()[axis];
    }
    if (input && tensor.size() <= kLargestShapeInput &&
        input.type() == Type{tensor.dtype(), ToShape(tensor.dims())})
      known.Set(input, {.tensor = tensor, .assumed = {name}});
  }
  Editor editor(builder);
  const size_t first_node = editor.graph().nodes.size();
  SCULL_ASSIGN_OR_RETURN(const Vars results, Build(model.net, wanted));
  // Shape arithmetic, and groups of ops that one op has replaced, leave the program.
  editor.KeepOnlyIfNeeded(first_node);
  VarMap outputs;
  for (size_t i = 0; i < wanted.size(); ++i)
    outputs[wanted[i]] = builder.Op("identity", {Guarded(results[i])});
  SCULL_RETURN_IF_ERROR(builder.status());
  return outputs;
}

absl::StatusOr<Vars> Translation::Build(const Net& net, const Strings& wanted) {
  const Needs needs = NeedsOf(net, wanted);
  if (const absl::Status status = CheckSupported(needs.nodes); !status.ok()) builder.Fail(status);
  SCULL_RETURN_IF_ERROR(builder.status());
  for (const NetNode* node : needs.nodes) {
    const std::string outer = Editor(builder).place();
    const auto at =
        builder.At(outer.empty() ? Describe(*node) : Text(outer, ": ", Describe(*node)));
    if (const absl::Status status = BuildNode(*node); !status.ok()) builder.Fail(status);
    SCULL_RETURN_IF_ERROR(builder.status());
  }
  Vars results;
  for (const std::string& name : wanted) results.push_back(ValueOf(name));
  SCULL_RETURN_IF_ERROR(builder.status());
  return results;
}

absl::Status Translation::BuildNode(const NetNode& node) {
  // What a body reads is declared out here, where later nodes can read it too.
  for (const std::string& name : ValuesRead(node)) ValueOf(name);
  SCULL_RETURN_IF_ERROR(builder.status());
  Vars inputs;
  for (const std::string& name : node.inputs) inputs.push_back(Find(name));
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();

  const auto in_root = builder.InRootScope();
  const auto in_model_scope = builder.InScope(scope_);
  Vars outputs;
  {
    const auto in_scope = builder.InScope(node.name);
    SCULL_ASSIGN_OR_RETURN(outputs, FindRule(node.type)->build(NodeUse(*this, node, inputs)));
    SCULL_RETURN_IF_ERROR(builder.status());
    if (const Var whole = outputs.size() == 1 ? AsWholeOp(node, *this) : Var()) outputs[0] = whole;
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= outputs.size() || !outputs[i])
      return Unsupported("its output ", i, ", '", node.outputs[i], "',");
    values[node.outputs[i]] = outputs[i];
  }
  return {};
}

Var Translation::ValueOf(const std::string& name) {
  if (Var built = Find(name)) return built;
  const auto stored = model.net.weights.find(name);
  if (stored == model.net.weights.end())
    return builder.Fail(Text("the input '", name, "' is not given"));
  const NetWeight& weight = stored->second;
  const ImportedWeight* listed = model.Find(name);
  const auto use = listed == nullptr ? ImportedWeight::Use::kConstant : listed->use;
  const bool is_constant = use == ImportedWeight::Use::kConstant && !weight.initializer;
  if (is_constant &&
      (weight.value.size() <= kLargestInProgram || !CheckFinite(name, weight.value).ok()))
    return values[name] = builder.Constant(weight.value);

  const absl::StatusOr<Ints> dims =
      weight.initializer ? weight.dims(Find(weight.sized_by).shape()) : weight.value.dims();
  if (!dims.ok()) return builder.Fail(dims.status());
  const Initializer initializer =
      weight.initializer ? weight.initializer : TensorInit(weight.value);
  const auto in_root = builder.InRootScope();
  const auto in_model_scope = builder.InScope(scope_);
  if (use == ImportedWeight::Use::kFrozen)
    Editor(builder).FreezeNext(name, model.statistics.contains(name));
  const Var state = use == ImportedWeight::Use::kTrainable
                        ? builder.Parameter(name, *dims, initializer, weight.value.dtype())
                        : builder.State(name, *dims, initializer, weight.value.dtype());
  if (is_constant) known.Set(state, {weight.value});
  return values[name] = state;
}

Var Translation::Guarded(Var output) {
  for (const std::string& name : assumed) {
    notes.insert(
        Text("the values of the input '", name, "' decide a shape, so the model takes only these"));
    const Var same = Equal(Find(name), builder.Constant(options.example.at(name)));
    output = Checked(
        output, ReduceMin(same),
        Text("the input '", name, "' decides a shape, and is not what the model was opened for"));
  }
  return output;
}

absl::StatusOr<Scope> FirstState(const SettledNet& model, const ProgramPair& programs) {
  Scope scope;
  Strings computed;
  for (const VarDesc& state : programs.main.VarsOfKind(VarKind::kState)) {
    const auto stored = model.net.weights.find(state.name);
    if (stored == model.net.weights.end() || stored->second.initializer) {
      computed.push_back(state.name);
    } else {
      scope.Set(state.name, stored->second.value);
    }
  }
  SCULL_ASSIGN_OR_RETURN(const Program startup, Prune(programs.startup, computed));
  SCULL_RETURN_IF_ERROR(Executor({.threads = 1}).Run(startup, {}, {}, scope).status());
  return scope;
}

}  // namespace scull
