// Writes a model's adapter as a PEFT folder (trained/peft_folder.h).
#include <set>

#include "absl/strings/str_split.h"
#include "scull/framework/ir/graph.h"
#include "scull/io/formats/huggingface/export/export_record.h"
#include "scull/io/formats/huggingface/export/folder_contents.h"
#include "scull/io/formats/huggingface/json_file.h"
#include "scull/io/formats/huggingface/model_settings.h"
#include "scull/io/formats/huggingface/trained/module_names.h"
#include "scull/io/formats/huggingface/trained/peft_folder.h"
#include "scull/io/formats/huggingface_export.h"

namespace scull {
namespace {

using Json = nlohmann::json;
using Names = std::set<std::string>;

std::string LastPart(const std::string& name) { return name.substr(name.rfind('.') + 1); }

Names AdaptedLayers(const std::vector<std::string>& weights) {
  Names layers;
  for (const std::string& name : weights) {
    if (name.ends_with(kLoraAEnding)) layers.insert(name.substr(0, name.rfind(kLoraAEnding)));
  }
  return layers;
}

// PEFT takes either a layer's whole name or its last part, which is shorter if it serves for all.
Names TargetModules(const Names& weights) {
  const Names adapted = AdaptedLayers({weights.begin(), weights.end()});
  Names shared_with_others, targets;
  for (const std::string& name : weights) {
    for (size_t dot = name.find('.'); dot != name.npos; dot = name.find('.', dot + 1)) {
      if (!adapted.contains(name.substr(0, dot)))
        shared_with_others.insert(LastPart(name.substr(0, dot)));
    }
  }
  for (const std::string& layer : adapted)
    targets.insert(shared_with_others.contains(LastPart(layer)) ? layer : LastPart(layer));
  return targets;
}

// The modules that are saved whole: the classifier, which is all that is outside the body, and any
// layer of the body that has trained.
absl::StatusOr<Names> ModulesToSave(const Program& program, const Names& adapted, Task task) {
  const auto first_part = [](const std::string& name) { return name.substr(0, name.find('.')); };
  const bool has_classifier = task == Task::kClassification || task == Task::kTokenClassification;
  Names modules;
  for (const VarDesc& state : program.VarsOfKind(VarKind::kState)) {
    if (IsLoraWeight(state.name)) continue;
    const std::string layer = state.name.substr(0, state.name.rfind('.'));
    const std::string top = first_part(state.name);
    if (has_classifier && top.ends_with("classifier") && !adapted.contains(layer)) {
      modules.insert(top);
    } else if (state.trainable) {
      if (std::ranges::any_of(adapted, [&](const std::string& other) {
            return other == layer || other.starts_with(layer + ".");
          })) {
        return InvalidArgument("'", state.name,
                               "' has trained beside an adapter, which PEFT cannot ",
                               "hold; write the merged model instead");
      }
      modules.insert(layer);
    }
  }
  return modules;
}

// Whether the adapted weights are [inputs, outputs], as GPT-2's are.
absl::StatusOr<bool> HasInputsFirst(const Program& program) {
  SCULL_ASSIGN_OR_RETURN(const Graph graph,
                         Graph::FromBlock(program.desc().block, program.registry()));
  for (const Node& node : graph.nodes) {
    if (const std::optional<AdaptedProduct> use = AdaptedProductAt(graph, node.outputs[0]))
      return !graph.ProducerOf(use->product)->op.attrs.Flag("transpose_b");
  }
  return false;
}

Json AdapterConfigJson(const LoraRecord& lora) {
  const double alpha = lora.options.Alpha();
  Json config = {
      {"peft_type", "LORA"},   {"base_model_name_or_path", lora.base}, {"r", lora.options.rank},
      {"lora_alpha", alpha},   {"lora_dropout", lora.options.dropout}, {"bias", "none"},
      {"inference_mode", true}};
  // Some readers take only a whole number.
  if (alpha < INT32_MAX && alpha == static_cast<int32_t>(alpha))
    config["lora_alpha"] = static_cast<int32_t>(alpha);
  if (lora.base.starts_with("hf:")) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(lora.base.substr(3), absl::MaxSplits('@', 1));
    config["base_model_name_or_path"] = parts.first;
    if (!parts.second.empty()) config["revision"] = parts.second;
  }
  return config;
}

absl::Status WriteAdapterFolder(const std::string& folder, const InferenceModel& model,
                                FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(InferenceModel prepared, PrepareForInference(model));
  SCULL_ASSIGN_OR_RETURN(const std::optional<LoraRecord> lora, RecordedLora(model.info));
  const Names adapted = AdaptedLayers(NamesOf(prepared.weights));
  if (adapted.empty() && lora)
    return InvalidArgument("its LoRA adapter is quantised to int8; convert the float model");
  if (adapted.empty())
    return InvalidArgument("the model has no adapter; it was not trained with LoRA");
  if (!lora)
    return InvalidArgument("the model does not say its adapter's settings; see RecordLora");
  SCULL_ASSIGN_OR_RETURN(FolderContents whole, FolderContents::Of(prepared));
  SCULL_ASSIGN_OR_RETURN(const Task task, ParseTask(prepared.info.metadata[FolderKey(kTaskEntry)]));
  SCULL_ASSIGN_OR_RETURN(const Names saved, ModulesToSave(prepared.program, adapted, task));

  SCULL_ASSIGN_OR_RETURN(ModelSettings settings,
                         ModelSettings::Parse(whole.texts[kConfigFile], kConfigFile));
  const std::string model_type = settings.String("model_type", "");

  FolderContents contents{.texts = whole.texts};
  Names by_module;
  for (const auto& [name, weight] : whole.weights) {
    if (model_type == "dinov2" && IsLoraWeight(name) && MatchesPattern(name, "*.weights_in.*")) {
      return InvalidArgument("transformers divides the layer of '", name, "' in two; leave it out ",
                             "of the targets, or write the merged model instead");
    }
    by_module.insert(ModuleName(model_type, name));
    const auto holds = [&name = name](const std::string& module) {
      return name.starts_with(module + ".");
    };
    const auto trained = prepared.weights.find(name);
    if (IsLoraWeight(name) || std::ranges::any_of(saved, holds)) {
      contents.weights[kPeftPrefix + ModuleName(model_type, name)] = weight;
    } else if (trained != prepared.weights.end() && trained->second.dims() != weight.dims()) {
      return InvalidArgument("it was trained on images of another size than its base takes, which ",
                             "changes '", name, "'; write the merged model instead");
    }
  }
  Json config = AdapterConfigJson(*lora);
  config["target_modules"] = TargetModules(by_module);
  if (!saved.empty()) config["modules_to_save"] = saved;
  SCULL_ASSIGN_OR_RETURN(config["fan_in_fan_out"], HasInputsFirst(prepared.program));
  const bool takes_images = !prepared.info.metadata[FolderKey(kImageProcessorEntry)].empty();
  const std::string task_type = PeftTaskType(task, takes_images);
  if (!task_type.empty()) config["task_type"] = task_type;
  contents.texts[kAdapterConfigFile] = FileText(config);
  // With a config.json, the folder would pass for a whole model.
  const std::string trained_config = contents.texts.extract(kConfigFile).mapped();
  return WriteFolder(folder, contents, kAdapterWeightsFile, {{kTrainedConfigKey, trained_config}},
                     files);
}

}  // namespace

absl::Status ExportPeft(const std::string& folder, const InferenceModel& model, FileSystem& files) {
  return WithContext(WriteAdapterFolder(folder, model, files), Text("cannot write ", folder));
}

}  // namespace scull
