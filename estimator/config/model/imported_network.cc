// ReadImport makes a Network from another tool's file. The config may put layers before it, which
// are its stem, and may cut it at a tensor and put a new head there.
#include "scull/estimator/config/context.h"
#include "scull/estimator/config/data/empty_cells.h"
#include "scull/estimator/config/model/frozen_base.h"
#include "scull/estimator/config/model/layer_block.h"
#include "scull/framework/ir/editor.h"
#include "scull/io/hub/hub.h"
#include "scull/operators/nn/activations.h"
#include "scull/operators/tensor/layer_inputs.h"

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
    const auto at = in.builder().At(where);
    VarMap tensors = Tensors(in, mode);
    Network::Values values;
    const Var output = head ? head(in, mode, tensors[cut]) : AsScores(tensors[cut]);
    for (const std::string& name : names) {
      if (name != kMainOutput)
        values.named[name] = in.contains(name) ? in[name] : AsScores(tensors[name]);
    }
    if (names.contains(kMainOutput)) values.named[kMainOutput] = output;
    for (const std::string& name : kept)
      values.kept[name] = head ? AsInFile(output) : tensors[name];
    return values;
  }

  // Builds the stem and the imported model, and gives the tensors that `built` names.
  VarMap Tensors(const Features& in, Mode mode) const {
    Builder builder = in.builder();
    const auto at = builder.At(where);
    VarMap inputs;
    for (const auto& [input, field] : field_of_input) {
      // Preprocessing has made floats of the pixels, and left their values as they are.
      inputs[input] = byte_inputs.contains(input) ? Cast(in[field], DType::kUInt8) : in[field];
      if (field == kFeaturesField && !stays_empty.empty()) {
        const Var is_raw = NotEqual(ListConstant(builder, stays_empty, DType::kInt64), 0);
        inputs[input] = Where(is_raw, in[kNumbersField], in[field]);
      }
    }
    if (stem) inputs[stem_feeds] = stem(in, mode, {});
    for (const std::string& name : frozen_statistics)
      Editor(builder).FreezeNext(name, /*is_statistic=*/true);
    const auto adapted = LoraIfAny(builder, lora);
    return model.Build(inputs, built);
  }

  // The head's output, laid out and ended as the layer that it replaces was.
  Var AsInFile(const Var& output) const {
    const bool is_last = classes_in_file == ChannelAxis::kUnknown
                             ? output.rank() <= 3
                             : classes_in_file == ChannelAxis::kLast;
    Var x = output;
    if (head_has_classes && is_last && x.rank() == 3 && !head_labels_words)
      x = Transpose(x, {0, 2, 1});
    if (head_has_classes && is_last && x.rank() == 4) x = Transpose(x, {0, 2, 3, 1});
    const std::string activation = model.FinalActivation();
    if (activation.empty()) return x;
    if (activation == "sigmoid") return Sigmoid(x);
    const SoftmaxOptions classes{.axis = is_last || x.rank() < 3 ? -1 : 1};
    return activation == "softmax" ? Softmax(x, classes) : LogSoftmax(x, classes);
  }

  ImportedModel model;
  std::string where;
  std::optional<LoraOptions> lora;
  std::map<std::string, std::string> field_of_input;
  std::set<std::string> byte_inputs;  // Those that take the pixels of image files as uint8.
  LayerChain stem, head;              // May be empty.
  // For each column of a table, 1 if its empty cells reach the model as NaN. Empty if none do.
  Ints stays_empty;
  std::vector<std::string> frozen_statistics;
  bool head_has_classes = false;
  bool head_labels_words = false;  // It then has its classes last already.
  // Where the output that the head replaces has its classes, if that is to be followed.
  ChannelAxis classes_in_file = ChannelAxis::kUnknown;
  std::string stem_feeds;  // The input of the model that gets the stem's output.
  std::string cut;  // The tensor that the head reads, or that is the output if there is no head.
  std::vector<std::string> built;  // The tensors of the file that anything reads.
  // The file's outputs that the export keeps. A head that replaces the file's takes its name.
  std::vector<std::string> kept;
};

bool HasLabelOfType(ColumnType type, const ConfigContext& context) {
  const Column* label = context.FindLabel(context.label);
  return label != nullptr && label->type == type;
}

// The tensor that a new head reads by default. Masks need one that has not been pooled.
absl::StatusOr<std::string> DefaultCut(const ConfigNode& section, const ConfigContext& context) {
  const ImportedModel& model = *context.imported;
  absl::StatusOr<std::string> cut = model.HeadInput();
  if (!HasLabelOfType(ColumnType::kMask, context)) return cut;
  const Shape shape =
      cut.ok() ? ShapeOfImported(*cut, section, context).value_or(Shape()) : Shape();
  return shape.size() == 4 && shape[2] != 1 ? cut : model.LastFeatureMap();
}

// Which tensors to build, and which of the file's outputs stay.
absl::Status ReadCut(ConfigNode& section, ConfigContext& context, ImportedNetwork& network) {
  const std::vector<std::string>& outputs = network.model.outputs();
  const std::string& main_output = network.model.MainOutput();
  const ConfigNode output = section["output"];
  if (section["head"].is_null()) {
    network.cut = output.is_null() ? main_output : output.text;
    if (std::ranges::count(outputs, network.cut) > 0) network.built = network.kept = outputs;
    if (output.is_null() && outputs.size() > 1)
      context.Infer(section.Child("output"), main_output, "the first output with scores");
    SCULL_RETURN_IF_ERROR(output.Blame(network.model.InputsFor({network.cut})).status());
  } else {
    if (!output.is_null()) return output.Error("with a head, name the tensor in model.head.from");
    ConfigNode& from = section.Child("head").Child("from");
    const absl::StatusOr<std::string> last_layer_input = network.model.LastLayerInput();
    const auto replaces_last_layer = [&](const std::string& cut) {
      return last_layer_input.ok() && *last_layer_input == cut;
    };
    if (from.is_null()) {
      const absl::StatusOr<std::string> cut = DefaultCut(section, context);
      if (!cut.ok()) return from.Error("is needed, as ", cut.status().message());
      context.Infer(from, *cut,
                    replaces_last_layer(*cut) ? "what the model's own head reads"
                    : HasLabelOfType(ColumnType::kMask, context)
                        ? "the model's last image of features"
                        : "the model has no head to replace");
    }
    network.cut = from.text;
    if (replaces_last_layer(network.cut)) network.kept = {main_output};
    SCULL_RETURN_IF_ERROR(from.Blame(network.model.InputsFor({network.cut})).status());
  }
  network.built.push_back(network.cut);
  for (const ConfigNode& node : context.named_values) {
    if (context.FindField(node.text) != nullptr) continue;
    SCULL_RETURN_IF_ERROR(node.Blame(network.model.InputsFor({node.text})).status());
    network.built.push_back(node.text);
  }
  return {};
}

std::vector<std::string> ImageFields(const ConfigContext& context) {
  if (!context.preprocessing) return {};
  std::vector<std::string> fields;
  for (const Column& column : context.preprocessing->features) {
    if (column.type == ColumnType::kImage) fields.push_back(column.field);
  }
  return fields;
}

// A model that takes only an image gets the table's image, whatever other columns it has.
absl::StatusOr<std::map<std::string, std::string>> FieldsFor(const std::vector<std::string>& inputs,
                                                             const ConfigNode& node,
                                                             ConfigContext& context) {
  const std::vector<std::string> images = ImageFields(context);
  if (inputs.size() == 1 && images.size() == 1 &&
      context.imported->InputType(inputs[0]).value_or(Type()).shape.size() == 4)
    return std::map<std::string, std::string>{{inputs[0], images[0]}};
  return MatchInputs(inputs, node, context);
}

absl::Status ReadInputs(ConfigNode& section, ConfigContext& context, ImportedNetwork& network) {
  std::vector<std::string> inputs = *network.model.InputsFor(network.built);
  std::erase_if(inputs, [&](const std::string& input) {
    return network.model.IsOptional(input) && context.FindField(input) == nullptr;
  });
  if (inputs.empty())
    return section["import"].Error("'", network.cut, "' does not depend on any input");
  // A line for each input, with the field that feeds it.
  std::string& ports = context.info.metadata[kImportedInputsKey];
  if (!section["stem"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(network.stem, ReadLayerChain(section.Child("stem"), section["blocks"],
                                                        "stem", false, context));
    network.stem_feeds = inputs[0];
    inputs.erase(inputs.begin());
    if (const std::string field = context.OnlyInputField(); !field.empty() && inputs.empty())
      ports += PortLine(field, network.stem_feeds);
  }
  SCULL_ASSIGN_OR_RETURN(network.field_of_input, FieldsFor(inputs, section["import"], context));
  for (const std::string& input : inputs) {
    const std::string& field = network.field_of_input[input];
    ports += PortLine(field, input);
    if (std::ranges::count(ImageFields(context), field) > 0 &&
        network.model.InputType(input).value_or(Type()).dtype == DType::kUInt8)
      network.byte_inputs.insert(input);
  }
  return {};
}

// A model that reads a table's numbers as they stand may have its own way to fill empty cells.
absl::Status LeaveEmptyCellsToModel(ConfigContext& context, ImportedNetwork& network) {
  if (!context.preprocessing || network.stem || network.field_of_input.size() != 1) return {};
  const auto& [input, field] = *network.field_of_input.begin();
  const std::vector<Column>& columns = context.preprocessing->features;
  const auto is_raw_number = [](const Column& column) {
    return column.field == kNumbersField && !column.standardised;
  };
  if (field != kFeaturesField || !std::ranges::all_of(columns, is_raw_number)) return {};
  SCULL_ASSIGN_OR_RETURN(const Ints tested, ColumnsTestedForNan(network.model, input, network.cut,
                                                                std::ssize(columns)));
  if (tested.empty()) return {};
  network.stays_empty.resize(columns.size());
  std::vector<std::string> names;
  for (const int64_t column : tested) {
    network.stays_empty[column] = 1;
    names.push_back(columns[column].name);
  }
  context.notes.push_back(
      Text("the imported model's own values for the empty cells of ", NameList(names, 20)));
  return {};
}

// A field must not be passed over because the input of its name has a stored default.
absl::Status CheckFed(const ConfigNode& fed, const ConfigContext& context) {
  const std::vector<std::string> inputs = context.imported->inputs();
  for (const ConfigNode& name : fed.children) {
    if (std::ranges::count(inputs, name.text) == 0)
      return name.Error("the model has no input '", name.text, "'", DidYouMean(name.text, inputs));
  }
  for (const Field& field : context.fields) {
    if (!fed.is_null() || !context.imported->UsesDefault(field.name)) continue;
    return fed.Error("is needed, as the model has a stored default for its input '", field.name,
                     "': [", field.name, "] feeds it the data's field, and [] keeps the default");
  }
  return {};
}

absl::Status ReadNewHead(ConfigNode& section, ConfigContext& context, ImportedNetwork& network) {
  const ImportedModel& model = network.model;
  SCULL_ASSIGN_OR_RETURN(const Shape features, ShapeOfImported(network.cut, section, context));
  SCULL_ASSIGN_OR_RETURN(network.head, ReadHead(section.Child("head"), section["blocks"], features,
                                                model.ChannelAxisOf(network.cut), context));
  const ConfigNode& head = section["head"];
  network.head_has_classes = !head["classes"].is_null();
  network.head_labels_words = HasLabelOfType(ColumnType::kWordLabels, context);
  if (network.head_has_classes) {
    const std::vector<ImportedWeight> weights = model.report().weights;
    const auto is_of_head = [](const ImportedWeight& weight) {
      return weight.name == "head.weight" || weight.name == "head.bias";
    };
    const bool is_taken = std::ranges::any_of(weights, is_of_head) && network.kept.empty();
    context.last_layer = is_taken ? "new_head" : "head";
  }
  if (network.head_has_classes && head["layout"].text.starts_with("channels"))
    network.classes_in_file = model.ChannelAxisOf(model.MainOutput());
  return {};
}

}  // namespace

absl::StatusOr<Shape> ShapeOfImported(const std::string& tensor, ConfigNode section,
                                      ConfigContext context) {
  ImportedNetwork network{*context.imported, section["import"].Where()};
  network.cut = tensor;
  network.built = {tensor};
  SCULL_RETURN_IF_ERROR(CheckBlocks(section.Child("blocks"), context.typed.catalogue()));
  SCULL_RETURN_IF_ERROR(ReadInputs(section, context, network));
  const Builder trial(context.typed.catalogue().ops);
  const Var value = network.Tensors(Features(trial, context.fields), Mode::kEval)[tensor];
  SCULL_RETURN_IF_ERROR(trial.status());
  return value.shape();
}

absl::StatusOr<ImportedModel> LoadImport(const ConfigNode& section, FileSystem& files,
                                         const JobOptions& job_options) {
  ImportOptions options{section["weights"].text, section["freeze"].Texts(),
                        section["train"].Texts(), section["untie"].Texts(), section["fed"].Texts()};
  if (!section["parameters"].is_null()) options.parameters = section["parameters"].Texts();
  options.ignored_settings = section["ignore_settings"].Texts();
  SCULL_RETURN_IF_ERROR(AddFrozenBase(section, options));
  options.architectures = job_options.architectures;
  options.on_download = job_options.on_download;
  const ConfigNode& import = section["import"];
  absl::StatusOr<ImportedModel> model = ImportedModel::Load(import.text, options, files);
  if (absl::IsNotFound(model.status()) && !IsHubName(import.text) &&
      !files.Stat(import.text).ok()) {
    model = absl::NotFoundError(Text(model.status().message(),
                                     "; for a model on the Hugging Face Hub, write hf:OWNER/NAME"));
  }
  return import.Blame(std::move(model));
}

absl::StatusOr<Network> ReadImport(ConfigNode& section, ConfigContext& context) {
  if (!section["loss"].is_null())
    return section["loss"].Error(
        "names a variable of model.program; an import takes the top-level 'loss'");
  const std::optional<ImportedModel>& model = context.imported;
  ImportedNetwork network{*model, section["import"].Where(), context.lora};
  SCULL_RETURN_IF_ERROR(CheckBlocks(section.Child("blocks"), context.typed.catalogue()));
  for (const ImportedWeight& weight : model->report().weights) {
    if (weight.use == ImportedWeight::Use::kStatistic &&
        section["freeze_statistics"].AsBool().value_or(false))
      network.frozen_statistics.push_back(weight.name);
  }
  SCULL_RETURN_IF_ERROR(CheckFed(section["fed"], context));
  SCULL_RETURN_IF_ERROR(ReadCut(section, context, network));
  SCULL_RETURN_IF_ERROR(ReadInputs(section, context, network));
  SCULL_RETURN_IF_ERROR(WithContext(LeaveEmptyCellsToModel(context, network), network.where));
  if (!section["head"].is_null()) SCULL_RETURN_IF_ERROR(ReadNewHead(section, context, network));
  for (const std::string& name : network.kept)
    context.info.metadata[kImportedOutputsKey] += PortLine(name, name);

  // With the list in its resolved config, a run goes on training the same tensors.
  if (section["parameters"].is_null() && !context.writes_template && model->folder() == nullptr)
    section.Child("parameters").AppendAll(model->report().parameters);

  Network result{.build = network, .may_end_in_activation = true};
  for (const auto& [input, field] : network.field_of_input)
    result.declared_shapes[field] = model->InputType(input).value_or(Type()).shape;
  const Field* label = context.FindField(context.label);
  if (!network.head && network.cut == model->MainOutput() &&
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
