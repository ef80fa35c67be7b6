// ReadSavedProgram makes a Network from a saved startup and main program, which may bring their own
// loss and optimizer.
#include <set>

#include "scull/estimator/config/context.h"
#include "scull/io/inference_model.h"
#include "scull/io/program_file.h"

namespace scull {
namespace {

absl::StatusOr<ProgramPair> LoadPair(const ConfigNode& node, const ConfigContext& context) {
  const OpRegistry& ops = context.typed.catalogue().ops;
  if (node.is_scalar()) return LoadProgramPair(node.text, ops, context.files);
  ProgramPair pair;
  SCULL_ASSIGN_OR_RETURN(pair.startup, LoadProgram(node["startup"].text, ops, context.files));
  SCULL_ASSIGN_OR_RETURN(pair.main, LoadProgram(node["main"].text, ops, context.files));
  return pair;
}

// The last value of the forward pass that is computed from the inputs without the label.
std::string LastPrediction(const Program& program, const std::string& label) {
  std::set<std::string> from_inputs, from_label = {label};
  for (const VarDesc& input : program.VarsOfKind(VarKind::kInput)) from_inputs.insert(input.name);
  std::string last;
  for (const OpDesc& op : program.ops()) {
    if (op.role != Role::kForward || op.train_only ||
        program.registry().Find(op.type)->writes_state())
      continue;
    const auto reads = [&](const std::set<std::string>& names) {
      return std::ranges::any_of(op.inputs, [&](const auto& name) { return names.contains(name); });
    };
    if (reads(from_label)) {
      from_label.insert(op.outputs.begin(), op.outputs.end());
    } else if (reads(from_inputs)) {
      from_inputs.insert(op.outputs.begin(), op.outputs.end());
      last = op.outputs[0];
    }
  }
  return last;
}

// The default signature, or else the first; an empty one if the program has none.
Signature MainSignature(const Program& program) {
  const std::vector<Signature>& all = program.desc().signatures;
  const auto found = std::ranges::find(all, std::string(kDefaultSignature), &Signature::name);
  if (found != all.end()) return *found;
  return all.empty() ? Signature{} : all[0];
}

absl::Status CheckVariable(const ConfigNode& node, const Program& program) {
  if (node.is_null() || program.FindVar(node.text) != nullptr) return {};
  return node.Error("the program has no variable '", node.text, "'",
                    DidYouMean(node.text, NamesOf(program.vars())));
}

bool UpdatesParameters(const Program& program) {
  return std::ranges::any_of(program.ops(), [&](const OpDesc& op) {
    return op.role == Role::kOptimize || program.FindVar(op.outputs[0])->trainable;
  });
}

// Raw data, such as uint8 pixels or labels, is widened to what the program takes.
Var ToInputType(const Var& field, DType wanted) {
  const bool widens = IsFloat(wanted) || (wanted == DType::kInt64 && !IsFloat(field.dtype()));
  return widens ? Cast(field, wanted) : field;
}

}  // namespace

absl::StatusOr<std::map<std::string, std::string>> MatchInputs(
    const std::vector<std::string>& inputs, const ConfigNode& node, ConfigContext& context) {
  std::map<std::string, std::string> field_of_input;
  std::string spare = context.OnlyInputField();
  if (std::ranges::count(inputs, spare) > 0) spare = "";
  for (const std::string& input : inputs) {
    const bool needs_pieces =
        context.preprocessing &&
        (input == kTokenIdsField || input == kAttentionMaskField || input == kTokenTypesField);
    if (context.FindField(input) != nullptr) {
      field_of_input[input] = input;
    } else if (!spare.empty() && !needs_pieces) {
      context.notes.push_back(Text("the field '", spare, "' for the input '", input, "'"));
      field_of_input[input] = std::exchange(spare, "");
    } else {
      return node.Error("the data has no field for the program's input '", input, "'",
                        needs_pieces ? "; set data.text.column and data.text.vocab"
                                     : DidYouMean(input, NamesOf(context.fields)));
    }
  }
  return field_of_input;
}

absl::StatusOr<Network> ReadSavedProgram(ConfigNode& model, ConfigContext& context) {
  const ConfigNode source = model["program"];
  SCULL_RETURN_IF_ERROR(source.CheckKeys({"startup", "main"}));
  if (source.children.size() == 1) return source.Error("needs both 'startup' and 'main'");
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, source.Blame(LoadPair(source, context)));
  const Program& main = programs.main;
  SCULL_ASSIGN_OR_RETURN(const auto field_of_input,
                         MatchInputs(NamesOf(main.VarsOfKind(VarKind::kInput)), source, context));

  Signature signature;
  if (model["output"].is_null()) {
    signature = MainSignature(main);
    if (signature.outputs.empty()) {
      const std::string last = LastPrediction(main, context.label);
      if (last.empty()) return source.Error("cannot tell the program's output; set model.output");
      context.Infer(model.Child("output"), last, "the last value that does not need the label");
    }
  }
  SCULL_RETURN_IF_ERROR(CheckVariable(model["output"], main));
  SCULL_RETURN_IF_ERROR(CheckVariable(model["loss"], main));
  for (const ConfigNode& node : context.named_values) {
    if (context.FindField(node.text) == nullptr) SCULL_RETURN_IF_ERROR(CheckVariable(node, main));
  }
  if (!model["blocks"].is_null()) return model["blocks"].Error("needs model.layers");
  const std::string output =
      signature.outputs.empty() ? model["output"].text : signature.outputs[0].second;
  const std::string loss = model["loss"].is_null() ? main.desc().loss : model["loss"].text;

  Network network{.has_loss = !loss.empty(), .updates_parameters = UpdatesParameters(main)};
  if (network.updates_parameters && !network.has_loss) {
    return source.Error("the program updates its parameters but records no loss; set model.loss");
  }
  for (const auto& [input, field] : field_of_input)
    network.declared_shapes[field] = main.FindVar(input)->type.shape;
  network.build = [=, where = source.Where()](const Features& in, Mode,
                                              const std::set<std::string>& names) {
    Builder builder = in.builder();
    const auto at = builder.At(where);
    std::map<std::string, Var> inputs;
    for (const auto& [input, field] : field_of_input) {
      inputs[input] = ToInputType(in[field], programs.main.FindVar(input)->type.dtype);
    }
    std::map<std::string, Var> vars = builder.Append(programs, inputs);
    Network::Values values{.loss = vars[loss]};
    for (const std::string& name : names) {
      const bool is_field = name != kMainOutput && in.contains(name);
      values.named[name] = is_field ? in[name] : vars[name == kMainOutput ? output : name];
    }
    for (const auto& [name, var] : signature.outputs) values.predictions[name] = vars[var];
    return values;
  };
  return network;
}

}  // namespace scull
