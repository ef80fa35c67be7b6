#include "scull/io/formats/huggingface/folder.h"

#include "absl/strings/numbers.h"
#include "scull/io/formats/huggingface/export/export_record.h"
#include "scull/io/formats/huggingface/folder_tokenizer.h"
#include "scull/io/formats/huggingface/folder_weights.h"
#include "scull/io/formats/huggingface/image_settings.h"
#include "scull/io/formats/huggingface/json_file.h"
#include "scull/io/hub/hub.h"

namespace scull {
namespace {

using Json = nlohmann::json;

// The keys that any config.json may have.
void ReadCommonSettings(ModelSettings& config) {
  for (const char* key : {"is_decoder", "add_cross_attention", "is_encoder_decoder"})
    config.Require(key, "false");
  config.Require("pruned_heads", "{}");
  // Notes on where the model came from.
  config.Ignore({"transformers_version", "finetuning_task", "tokenizer_class", "name_or_path",
                 "label2id", "torch_dtype", "dtype", "task_specific_params", "prefix", "language",
                 "sentence_transformers", "sbert_ce_default_activation_function"});
  // How transformers computes the same results, and which of them it returns.
  config.Ignore({"use_cache", "output_past", "output_attentions", "output_hidden_states",
                 "return_dict", "torchscript", "use_bfloat16", "tf_legacy_loss", "xla_device",
                 "gradient_checkpointing", "chunk_size_feed_forward", "attn_implementation",
                 "out_features", "out_indices", "stage_names", "cross_attention_hidden_size",
                 "tie_encoder_decoder"});
  // These are for generating text, and for heads that predict tokens.
  config.Ignore({"tie_word_embeddings",
                 "bos_token_id",
                 "eos_token_id",
                 "eos_token_ids",
                 "sep_token_id",
                 "pad_token_id",
                 "decoder_start_token_id",
                 "max_length",
                 "min_length",
                 "do_sample",
                 "early_stopping",
                 "num_beams",
                 "num_beam_groups",
                 "diversity_penalty",
                 "temperature",
                 "top_k",
                 "top_p",
                 "typical_p",
                 "repetition_penalty",
                 "length_penalty",
                 "no_repeat_ngram_size",
                 "encoder_no_repeat_ngram_size",
                 "num_return_sequences",
                 "output_scores",
                 "return_dict_in_generate",
                 "remove_invalid_values"});
}

absl::StatusOr<Architecture> ReadArchitecture(ModelSettings& config, const Architectures& own) {
  Architectures known = own;
  known.insert(StandardArchitectures().begin(), StandardArchitectures().end());
  const auto reader = known.find(config.String("model_type", ""));
  if (reader == known.end()) {
    config.Refuse("model_type", Text("and Scull has ", NameList(NamesOf(known), known.size())));
    return absl::UnimplementedError(config.status().message());
  }
  Architecture architecture = reader->second(config);
  if (architecture.body && (architecture.summary || !architecture.generating_class.empty()))
    return architecture;
  return InvalidArgument("the architecture '", reader->first, "' needs a body and a summary");
}

Task ReadTask(ModelSettings& config, const FolderFiles& files, const Architecture& architecture) {
  const std::string classes = config.Json("architectures");
  for (const char* ending : {"ForSequenceClassification\"", "ForImageClassification\""}) {
    if (classes.find(ending) != std::string::npos) return Task::kClassification;
  }
  if (classes.find("ForTokenClassification\"") != std::string::npos)
    return Task::kTokenClassification;
  if (files.Has(kModulesFile)) return Task::kEmbedding;
  const bool names_body =
      classes.find(Text("\"", architecture.class_name, "Model\"")) != std::string::npos;
  return architecture.generating_class.empty() || names_body ? Task::kFeatures : Task::kGeneration;
}

std::vector<std::string> ReadClassNames(ModelSettings& config) {
  const Json names = Json::parse(config.Json("id2label"));
  const int64_t count = config.Size("num_labels", config.Size("_num_labels", 2));
  std::vector<std::string> classes(names.is_null() ? std::min<size_t>(count, kMaxClasses)
                                                   : names.size());
  for (size_t id = 0; id < classes.size(); ++id) {
    classes[id] = Text("LABEL_", id);
    if (names.is_null()) continue;
    if (!names.contains(Text(id))) {
      config.Refuse("id2label", Text("which has no name for the output ", id));
      break;
    }
    const Json& name = names[Text(id)];
    classes[id] = name.is_string() ? name.get<std::string>() : name.dump();
  }
  return classes;
}

std::vector<std::string> ReadTextColumns(ModelSettings& config) {
  const Json names = Json::parse(config.Json(kTextColumnsSetting));
  if (names.is_array() && (names.size() == 1 || names.size() == 2) &&
      std::all_of(names.begin(), names.end(), [](const Json& name) { return name.is_string(); }))
    return names.get<std::vector<std::string>>();
  if (!names.is_null()) config.Refuse(kTextColumnsSetting, "but must list one or two names");
  return {"text"};
}

absl::StatusOr<ImageOptions> ReadImage(const FolderFiles& files, const Architecture& architecture) {
  if (!files.Has(kImageConfigFile)) {
    return absl::NotFoundError(
        Text(files.folder, " has no ", kImageConfigFile, " to say how its images are prepared"));
  }
  SCULL_ASSIGN_OR_RETURN(const ModelSettings config, files.Settings(kImageConfigFile));
  return ReadImageSettings(config, architecture.image_processor, architecture.image_channels);
}

// A model that was saved with no head has no prefix on the names of its body.
void Divide(TensorMap weights, Folder& folder) {
  const std::string prefix = folder.architecture.body_name + ".";
  const auto first = weights.lower_bound(prefix);
  const bool has_prefix = first != weights.end() && first->first.starts_with(prefix);
  for (auto& [name, weight] : weights) {
    if (!has_prefix) {
      folder.body_weights[name] = std::move(weight);
    } else if (name.starts_with(prefix)) {
      folder.body_weights[name.substr(prefix.size())] = std::move(weight);
    } else {
      folder.head_weights[name] = std::move(weight);
    }
  }
}

// Some folders store a tied head all the same. As in transformers, one that differs is not tied.
void SettleTiedHead(Folder& folder) {
  const auto head = folder.head_weights.find(kHeadWeight);
  if (!folder.architecture.ties_head || head == folder.head_weights.end()) return;
  folder.architecture.ties_head = std::ranges::any_of(folder.body_weights, [&](const auto& weight) {
    const bool is_equal = weight.second == head->second;
    weight.second.Evict();
    head->second.Evict();
    return is_equal;
  });
  if (folder.architecture.ties_head) folder.head_weights.erase(head);
}

absl::Status WidenWeights(const ImportOptions& options, Folder& folder) {
  const bool is_decoder = !folder.architecture.generating_class.empty();
  const bool keeps_types = options.keeps_stored_types || options.weight_bits != 0 || is_decoder;
  WeightStore store;
  for (TensorMap* weights : {&folder.body_weights, &folder.head_weights}) {
    for (auto& [name, weight] : *weights) {
      // A classifier is small, and LoRA lets it train even if it is frozen.
      const bool is_of_body = weights == &folder.body_weights;
      if (keeps_types && (is_of_body || is_decoder) && IsHalf(weight.dtype()) &&
          weight.rank() == 2 && folder.Freezes(name, is_of_body))
        continue;
      SCULL_ASSIGN_OR_RETURN(weight, AsFloat32(weight, store));
    }
  }
  return {};
}

}  // namespace

bool Folder::Freezes(const std::string& weight, bool is_of_body) const {
  if (trains_adapter && saved_with_adapter.contains(weight)) return false;
  return std::ranges::any_of(freeze, [&](const std::string& pattern) {
    return MatchesPattern(weight, pattern) ||
           (is_of_body && MatchesPattern(Text(architecture.body_name, ".", weight), pattern));
  });
}

absl::StatusOr<Folder> Folder::Read(const std::string& path, const ImportOptions& options,
                                    FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(FolderFiles texts, FolderFiles::Read(path, files));
  return From(std::move(texts), options, [&] { return ReadFolderWeights(path, files); });
}

absl::StatusOr<Folder> Folder::From(FolderFiles files, const ImportOptions& options,
                                    const std::function<absl::StatusOr<FolderWeights>()>& weights) {
  if (!options.weights.empty() || !options.train.empty() || !options.untie.empty() ||
      options.parameters) {
    return InvalidArgument(
        "'weights', 'train', 'untie' and 'parameters' are not for a Hugging Face "
        "model, which says itself what its parameters are");
  }
  Folder folder{.files = std::move(files), .freeze = options.freeze};
  const std::string path = folder.files.folder;
  folder.files.ignored_settings = options.ignored_settings;
  SCULL_ASSIGN_OR_RETURN(ModelSettings config, folder.files.Settings(kConfigFile));
  SCULL_ASSIGN_OR_RETURN(folder.architecture, ReadArchitecture(config, options.architectures));
  ReadCommonSettings(config);
  const Architecture& architecture = folder.architecture;
  FolderTraits& traits = folder.traits;
  traits.task = ReadTask(config, folder.files, architecture);
  traits.class_names = folder.labels = ReadClassNames(config);
  traits.is_multi_label = config.String("problem_type", "") == "multi_label_classification";
  traits.is_regression = config.String("problem_type", "") == "regression";
  traits.text_columns = ReadTextColumns(config);
  traits.width = architecture.width;
  traits.takes_images = architecture.image_channels > 0;
  folder.initial_deviation = config.Number("initializer_range", folder.initial_deviation);
  SCULL_RETURN_IF_ERROR(config.Finish());

  if (traits.takes_images) {
    traits.image = ReadImage(folder.files, architecture);
    traits.tokenizer = InvalidArgument(path, " is a model of images, and not of text");
  } else {
    traits.tokenizer = ReadFolderTokenizer(folder.files, architecture);
    traits.image = InvalidArgument(path, " is a model of text, and not of images");
  }
  SCULL_ASSIGN_OR_RETURN(FolderWeights read, weights());
  folder.is_stored_in_bfloat16 = read.is_stored_in_bfloat16;
  Divide(std::move(read.tensors), folder);
  SettleTiedHead(folder);
  SCULL_RETURN_IF_ERROR(WidenWeights(options, folder));
  // Some bodies are published under the config.json of the model that they were taken from.
  const bool claims_head =
      traits.task == Task::kClassification || traits.task == Task::kTokenClassification;
  if (claims_head && folder.head_weights.empty())
    traits.task = folder.files.Has(kModulesFile) ? Task::kEmbedding : Task::kFeatures;
  if (traits.task != Task::kClassification && traits.task != Task::kTokenClassification)
    traits.class_names.clear();
  return folder;
}

absl::StatusOr<std::string> LocalPathOf(const std::string& path, const ImportOptions& options) {
  if (!IsHubName(path)) return path;
  HubOptions hub = HubOptions::FromEnvironment();
  hub.on_progress = options.on_download;
  return FetchHubModel(path, hub);
}

std::string ClassFor(Task task, const Architecture& architecture) {
  const std::string& name = architecture.class_name;
  if (task == Task::kSegmentation) return "";
  if (task == Task::kGeneration) return architecture.generating_class;
  if (task == Task::kTokenClassification) return name + "ForTokenClassification";
  if (task != Task::kClassification) return name + "Model";
  return name +
         (architecture.image_channels > 0 ? "ForImageClassification" : "ForSequenceClassification");
}

}  // namespace scull
