#include "scull/io/formats/huggingface/trained/peft_folder.h"

#include <cmath>

#include "scull/io/bytes/errors.h"
#include "scull/io/formats/huggingface/json_file.h"
#include "scull/io/formats/huggingface/trained/module_names.h"
#include "scull/io/formats/huggingface/trained/trained_folder.h"
#include "scull/io/safetensors.h"

namespace scull {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kMostTextBytes = 48 << 20;

struct AdapterConfig {
  LoraOptions lora;
  std::string base, revision, task_type;
};

// Each release of PEFT adds variants of LoRA, with a setting that turns them on. So a key that
// Scull does not know is refused only if it has a value.
void IgnoreWhatIsOff(const Json& json, ModelSettings& config) {
  for (const auto& [key, value] : json.items()) {
    if (value == false || value.empty()) config.Ignore({key});
  }
}

absl::StatusOr<AdapterConfig> ReadAdapterConfig(const std::string& path,
                                                const ImportOptions& options, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMostTextBytes, files));
  SCULL_ASSIGN_OR_RETURN(ModelSettings config, ModelSettings::Parse(text, path));
  SCULL_ASSIGN_OR_RETURN(const Json json, ParseJsonFile(text, path));
  if (config.String("peft_type", "LORA") != "LORA")
    config.Refuse("peft_type", "and Scull has LORA");
  if (config.Flag("use_dora", false)) config.Refuse("use_dora", "and Scull does not have DoRA");
  config.Require("bias", "\"none\"");
  // Other starts, such as PiSSA's, take the adapter's first value out of the base's weights.
  const Json start = Json::parse(config.Json("init_lora_weights"));
  if (start.is_string() && start != "gaussian" && start != "eva" && start != "orthogonal")
    config.Refuse("init_lora_weights", "which changes the base's weights; have PEFT convert it");
  IgnoreWhatIsOff(json, config);
  config.Ignore(options.ignored_settings);
  // The names of the weights show which layers these chose.
  config.Ignore({"target_modules", "exclude_modules", "layers_to_transform", "layers_pattern",
                 "modules_to_save", "fan_in_fan_out"});
  // These are notes, or count only with a setting that is refused.
  config.Ignore({"peft_version", "auto_mapping", "inference_mode", "megatron_core", "eva_config",
                 "qalora_group_size", "runtime_config"});

  AdapterConfig read{.lora = {.rank = config.Size("r", 8),
                              .alpha = config.Number("lora_alpha", 8),
                              .dropout = config.Rate("lora_dropout", 0)},
                     .base = config.String("base_model_name_or_path", ""),
                     .revision = config.String("revision", ""),
                     .task_type = config.String("task_type", "")};
  // This scales by alpha / sqrt(rank), as plain LoRA does with a larger alpha.
  if (config.Flag("use_rslora", false))
    read.lora.alpha = read.lora.Alpha() * std::sqrt(read.lora.rank);
  SCULL_RETURN_IF_ERROR(config.Finish());
  return read;
}

// The base as a path or "hf:NAME". A relative path is looked for from the adapter's folder first.
absl::StatusOr<std::string> FindBase(const std::string& folder, const AdapterConfig& config,
                                     FileSystem& files) {
  const auto is_model = [&](const std::string& path) {
    return files.Stat(JoinPath(path, kConfigFile)).ok() &&
           (files.Stat(JoinPath(path, kFolderWeightsFile)).ok() ||
            files.Stat(JoinPath(path, Text(kFolderWeightsFile, ".index.json"))).ok());
  };
  const std::string& base = config.base;
  for (const std::string& path : {JoinPath(folder, base), base, folder}) {
    if (!path.empty() && is_model(path)) return path;
  }
  if (base.empty() || base.starts_with('/') || base.starts_with('.') ||
      std::ranges::count(base, '/') > 1) {
    return absl::NotFoundError(
        Text(JoinPath(folder, kAdapterConfigFile), ": its base_model_name_or_path is '", base,
             "', where there is no model; set it to the base's folder, or to "
             "its name on the hub"));
  }
  return Text("hf:", base, config.revision.empty() ? "" : "@", config.revision);
}

// Under transformers' names.
absl::StatusOr<Safetensors> ReadAdapterWeights(const std::string& folder, FileSystem& files) {
  const std::string path = JoinPath(folder, kAdapterWeightsFile);
  if (!files.Stat(path).ok() && files.Stat(JoinPath(folder, "adapter_model.bin")).ok()) {
    return absl::UnimplementedError(
        Text(folder, " has only pickled weights, adapter_model.bin, which can run code when they ",
             "are read; save the adapter again with PEFT"));
  }
  SCULL_ASSIGN_OR_RETURN(Safetensors file, ReadSafetensors(path, Checksums::kIfPresent, files));
  WeightStore store;
  TensorMap named;
  for (const auto& [name, weight] : file.tensors) {
    if (!name.starts_with(kPeftPrefix))
      return InvalidArgument(path, ": the name '", name, "' does not start with ", kPeftPrefix);
    const bool is_foreign =
        name.find(".lora_") != name.npos || name.find(".base_layer.") != name.npos;
    if (MatchesPattern(name, "*.lm_head.lora_*") || (is_foreign && !IsLoraWeight(name))) {
      return absl::UnimplementedError(
          Text(path, " has '", name, "', but Scull adapts only linear layers, and never lm_head"));
    }
    SCULL_ASSIGN_OR_RETURN(named[name.substr(std::size(kPeftPrefix) - 1)],
                           AsFloat32(weight, store));
  }
  file.tensors = std::move(named);
  return file;
}

// The base's texts, with those in their place that training saved beside the adapter.
absl::StatusOr<FolderFiles> ReadTexts(const std::string& folder, const std::string& base,
                                      const Metadata& metadata, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(FolderFiles texts, FolderFiles::Read(base, files));
  for (const std::string& name : TextFileNames()) {
    absl::StatusOr<std::string> text = ReadFile(JoinPath(folder, name), kMostTextBytes, files);
    if (absl::IsNotFound(text.status())) continue;
    SCULL_ASSIGN_OR_RETURN(texts.texts[name], std::move(text));
  }
  if (metadata.contains(kTrainedConfigKey))
    texts.texts[kConfigFile] = metadata.at(kTrainedConfigKey);
  return texts;
}

// A base is often a bare body, whose task and classifier come with the adapter.
absl::Status SettleTask(const std::string& task_type, const TensorMap& weights, Folder& folder) {
  FolderTraits& traits = folder.traits;
  const bool labels_tokens = task_type == "TOKEN_CLS";
  const auto last =
      weights.find(Text(labels_tokens ? "classifier" : folder.architecture.last_layer, ".weight"));
  if (last != weights.end() && last->second.rank() == 2) {
    traits.task = labels_tokens ? Task::kTokenClassification : Task::kClassification;
    traits.class_names = folder.labels;
    if (std::ssize(traits.class_names) != last->second.dims()[0])
      traits.class_names = NumberedLabels(std::min<int64_t>(last->second.dims()[0], kMaxClasses));
  } else if (task_type == "FEATURE_EXTRACTION" && traits.task != Task::kEmbedding) {
    traits.task = Task::kFeatures;
  }
  if (task_type.empty() || task_type == PeftTaskType(traits.task, /*takes_images=*/false))
    return {};
  return InvalidArgument("its task_type is ", task_type,
                         ", for which neither it nor its base has a head that Scull knows");
}

absl::Status TakeAdapter(const TensorMap& by_module, Folder& folder) {
  SCULL_ASSIGN_OR_RETURN(ModelSettings config, folder.files.Settings(kConfigFile));
  const std::string model_type = config.String("model_type", "");
  TensorMap weights;
  for (const auto& [name, weight] : by_module) weights[StoredName(model_type, name)] = weight;
  std::string prefix = folder.architecture.body_name + ".";
  const auto is_prefixed = [&](const auto& weight) { return weight.first.starts_with(prefix); };
  const Task task = folder.traits.task;
  if ((task == Task::kFeatures || task == Task::kEmbedding || task == Task::kGeneration) &&
      std::ranges::none_of(weights, is_prefixed))
    prefix.clear();
  for (const auto& [name, weight] : weights) {
    if (IsLoraWeight(name)) continue;
    // PEFT gives such a layer a copy of its own, so the two would no longer be one.
    if (folder.architecture.ties_head && weight.rank() == 2 &&
        weight.dims()[0] == folder.architecture.vocabulary_size) {
      return absl::UnimplementedError(
          Text("its modules_to_save has '", name, "', which the base ties to another layer"));
    }
    folder.saved_with_adapter.insert(name.substr(name.starts_with(prefix) ? prefix.size() : 0));
  }
  return TakeTrainedWeights(weights, prefix, folder);
}

}  // namespace

std::string PeftTaskType(Task task, bool takes_images) {
  // Each of PEFT's tasks expects input_ids.
  if (takes_images) return "";
  if (task == Task::kGeneration) return "CAUSAL_LM";
  if (task == Task::kClassification) return "SEQ_CLS";
  return task == Task::kTokenClassification ? "TOKEN_CLS" : "FEATURE_EXTRACTION";
}

bool IsPeftFolder(const std::string& path, FileSystem& files) {
  return files.Stat(JoinPath(path, kAdapterConfigFile)).ok();
}

absl::StatusOr<Folder> ReadPeftFolder(const std::string& path, const ImportOptions& options,
                                      FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const AdapterConfig config,
                         ReadAdapterConfig(JoinPath(path, kAdapterConfigFile), options, files));
  SCULL_ASSIGN_OR_RETURN(const Safetensors adapter, ReadAdapterWeights(path, files));
  SCULL_ASSIGN_OR_RETURN(const std::string base, FindBase(path, config, files));
  const std::string context = Text("the base of ", path);
  SCULL_ASSIGN_OR_RETURN(const std::string local, WithContext(LocalPathOf(base, options), context));
  SCULL_ASSIGN_OR_RETURN(FolderFiles texts,
                         WithContext(ReadTexts(path, local, adapter.metadata, files), context));

  ImportOptions frozen = options;
  frozen.freeze.emplace_back("*");
  frozen.keeps_stored_types = true;
  const auto weights = [&]() -> absl::StatusOr<FolderWeights> {
    return ReadFolderWeights(local, files);
  };
  SCULL_ASSIGN_OR_RETURN(Folder folder,
                         WithContext(Folder::From(std::move(texts), frozen, weights), context));
  folder.files.folder = path;
  folder.lora = {config.lora, base};
  folder.trains_adapter = true;
  SCULL_RETURN_IF_ERROR(WithContext(SettleTask(config.task_type, adapter.tensors, folder), path));
  SCULL_RETURN_IF_ERROR(WithContext(TakeAdapter(adapter.tensors, folder), path));
  return folder;
}

}  // namespace scull
