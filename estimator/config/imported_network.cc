// ReadImport: a model from another tool's file, with layers before it and a new head after it.
#include "scull/estimator/config/context.h"
#include "scull/estimator/config/head.h"
#include "scull/estimator/config/layer_block.h"
#include "scull/operators/activations.h"

namespace scull {
namespace {

using VarMap = std::map<std::string, Var>;

// A classifier that ends in a convolution gives [batch, classes, 1, 1].
Var AsScores(const Var& x) {
  return x.rank() == 4 && x.dim(2) == 1 && x.dim(3) == 1 ? Reshape(x, {x.dim(0), x.dim(1)}) : x;
}

struct ImportedNetwork {
  Network::Values operator()(const Features& in, Mode mode,
                             const std::set<std::string>& names) const {
    Builder builder = in.builder();
    const auto at = builder.At(where);
    VarMap inputs;
    for (const auto& [input, field] : field_of_input) inputs[input] = in[field];
    if (stem) inputs[stem_feeds] = stem(in, mode, {});
    VarMap tensors = model.Build(inputs, built);

    Network::Values values;
    const Var output = head ? head(in, mode, tensors[cut]) : AsScores(tensors[cut]);
    for (const std::string& name : names)
      values.named[name] = name == kMainOutput ? output
                           : in.contains(name) ? in[name]
                                               : AsScores(tensors[name]);
    for (const std::string& name : kept)
      values.kept[name] = head ? AsInFile(output) : tensors[name];
    return values;
  }

  // The head's output, laid out and ended as the layer that it replaces was.
  Var AsInFile(const Var& output) const {
    const Var x = head_has_classes && output.rank() == 3 ? Transpose(output, {0, 2, 1}) : output;
    const std::string activation = model.FinalActivation();
    if (activation.empty()) return x;
    if (activation == "sigmoid") return Sigmoid(x);
    const SoftmaxOptions classes{.axis = x.rank() > 3 ? 1 : -1};
    return activation == "softmax" ? Softmax(x, classes) : LogSoftmax(x, classes);
  }

  ImportedModel model;
  std::string where;
  std::map<std::string, std::string> field_of_input;
  LayerChain stem, head;  // May be empty.
  bool head_has_classes = false;
  std::string stem_feeds;
  std::string cut;
  std::vector<std::string> built;
  // The file's outputs that the export keeps. A head that replaces the file's takes its name.
  std::vector<std::string> kept;
};

// Which tensors to build, and which of the file's outputs stay.
absl::Status ReadCut(ConfigNode& section, ConfigContext& context, ImportedNetwork& network) {
  const std::vector<std::string>& outputs = network.model.outputs();
  const ConfigNode output = section["output"];
  if (section["head"].is_null()) {
    network.cut = output.is_null() ? outputs[0] : output.text;
    if (std::ranges::count(outputs, network.cut) > 0) network.built = network.kept = outputs;
    if (output.is_null() && outputs.size() > 1)
      context.Infer(section.Child("output"), outputs[0], "the first output");
    SCULL_RETURN_IF_ERROR(
        WithContext(network.model.InputsFor({network.cut}).status(), output.Where()));
  } else {
    if (!output.is_null()) return output.Error("with a head, name the tensor in model.head.from");
    ConfigNode& from = section.Child("head").Child("from");
    const absl::StatusOr<std::string> old_head_input = network.model.HeadInput();
    if (from.is_null()) {
      if (!old_head_input.ok())
        return from.Error("is needed, as ", old_head_input.status().message());
      const bool has_no_head = network.model.EndsInResidual();
      if (has_no_head && context.writes_template) {
        context.Infer(from, outputs[0], "the model has no head to replace");
      } else {
        context.Infer(from, *old_head_input, "what the model's last layer reads");
      }
      if (has_no_head && !context.writes_template) {
        context.warnings.push_back(
            Text("the model has no head to replace, so this cuts its last block in two; to keep it "
                 "whole, set ",
                 from.path, " to '", outputs[0], "'"));
      }
    }
    network.cut = from.text;
    if (old_head_input.ok() && *old_head_input == network.cut) network.kept = {outputs[0]};
    SCULL_RETURN_IF_ERROR(
        WithContext(network.model.InputsFor({network.cut}).status(), from.Where()));
  }
  network.built.push_back(network.cut);
  for (const ConfigNode& node : context.named_values) {
    if (context.FindField(node.text) != nullptr) continue;
    SCULL_RETURN_IF_ERROR(WithContext(network.model.InputsFor({node.text}).status(), node.Where()));
    network.built.push_back(node.text);
  }
  return {};
}

absl::Status ReadInputs(ConfigNode& section, ConfigContext& context, ImportedNetwork& network) {
  std::vector<std::string> inputs = *network.model.InputsFor(network.built);
  if (inputs.empty())
    return section["import"].Error("'", network.cut, "' does not depend on any input");
  std::string& ports = context.info.metadata[kImportedInputsKey];
  if (!section["stem"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(network.stem, ReadLayerChain(section.Child("stem"), section["blocks"],
                                                        "stem", false, context));
    network.stem_feeds = inputs[0];
    inputs.erase(inputs.begin());
    if (const std::string field = context.OnlyInputField(); !field.empty() && inputs.empty())
      ports += Text(field, "\t", network.stem_feeds, "\n");
  }
  SCULL_ASSIGN_OR_RETURN(network.field_of_input, MatchInputs(inputs, section["import"], context));
  for (const std::string& input : inputs)
    ports += Text(network.field_of_input[input], "\t", input, "\n");
  return {};
}

}  // namespace

absl::StatusOr<ImportedModel> LoadImport(const ConfigNode& section, FileSystem& files) {
  const ImportOptions options{section["weights"].text, section["freeze"].Texts(),
                              section["train"].Texts(), section["untie"].Texts()};
  absl::StatusOr<ImportedModel> model = ImportedModel::Load(section["import"].text, options, files);
  SCULL_RETURN_IF_ERROR(WithContext(model.status(), section["import"].Where()));
  return model;
}

absl::StatusOr<Network> ReadImport(ConfigNode& section, ConfigContext& context) {
  if (!section["loss"].is_null())
    return section["loss"].Error(
        "names a variable of model.program; an import takes the top-level 'loss'");
  const std::optional<ImportedModel>& model = context.imported;
  ImportedNetwork network{*model, section["import"].Where()};
  SCULL_RETURN_IF_ERROR(CheckBlocks(section.Child("blocks"), context.typed.catalogue()));
  SCULL_RETURN_IF_ERROR(ReadCut(section, context, network));
  SCULL_RETURN_IF_ERROR(ReadInputs(section, context, network));
  if (!section["head"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(network.head,
                           ReadHead(section.Child("head"), section["blocks"], context));
    network.head_has_classes = !section["head"]["classes"].is_null();
  }
  for (const std::string& name : network.kept)
    context.info.metadata[kImportedOutputsKey] += Text(name, "\t", name, "\n");

  Network result{.build = network, .may_end_in_activation = true};
  const Field* label = context.FindField(context.label);
  if (!network.head && network.cut == model->outputs()[0] &&
      model->FinalActivation() == "sigmoid" && label != nullptr) {
    const Builder trial(context.typed.catalogue().ops);
    const Var output =
        network(Features(trial, context.fields), Mode::kEval, {kMainOutput}).named[kMainOutput];
    SCULL_RETURN_IF_ERROR(trial.status());
    result.gives_probabilities =
        Product(output.shape()) == output.dim(0) * ElementCount(label->row_dims);
  }
  return result;
}

}  // namespace scull
