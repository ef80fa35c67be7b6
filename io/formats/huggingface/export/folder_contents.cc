// Makes the files of a Hugging Face folder from the record in a model's metadata (export_record.h),
// and from what training has changed: the weights, the labels and the preprocessing.
#include "scull/io/formats/huggingface/export/folder_contents.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "scull/io/data/preprocessing.h"
#include "scull/io/formats/huggingface/export/export_record.h"
#include "scull/io/formats/huggingface/folder_files.h"
#include "scull/io/formats/huggingface/image_settings.h"
#include "scull/io/formats/huggingface/json_file.h"
#include "scull/io/formats/huggingface/patch_positions.h"
#include "scull/io/safetensors.h"
#include "scull/operators/quantization/weight_blocks.h"

namespace scull {
namespace {

using Json = nlohmann::json;

class Exporter {
 public:
  explicit Exporter(const InferenceModel& model) : model_(model) {}

  absl::Status Run() {
    SCULL_RETURN_IF_ERROR(ReadRecord());
    SCULL_RETURN_IF_ERROR(AddWeights());
    SCULL_RETURN_IF_ERROR(RestoreUnits());
    for (const Column& column : preprocessing_.features) {
      SCULL_RETURN_IF_ERROR(column.type == ColumnType::kImage ? DescribeImages(column)
                                                              : DescribeText(column));
    }
    SCULL_RETURN_IF_ERROR(CompleteTokenizer());
    return DescribeModel();
  }

  std::map<std::string, std::string> texts;  // By the file's name.
  TensorMap weights;

 private:
  std::string Entry(const std::string& name) const {
    const auto found = model_.info.metadata.find(FolderKey(name));
    return found == model_.info.metadata.end() ? "" : found->second;
  }

  absl::StatusOr<Json> ObjectIn(const std::string& file) const {
    SCULL_ASSIGN_OR_RETURN(Json json,
                           ParseJsonFile(texts.contains(file) ? texts.at(file) : "{}", file));
    if (json.is_object()) return json;
    return InvalidArgument("the model's ", file, " is not a JSON object");
  }

  absl::Status ReadRecord() {
    SCULL_ASSIGN_OR_RETURN(texts, RecordedTexts(model_.info));
    // A decoder keeps its tokeniser and its settings, however its training data was laid out.
    if (Entry(kTaskEntry) == ToString(Task::kGeneration)) return {};
    const auto stored = model_.info.metadata.find(kPreprocessingKey);
    if (stored == model_.info.metadata.end()) return {};
    SCULL_ASSIGN_OR_RETURN(preprocessing_, ParsePreprocessing(stored->second));
    return {};
  }

  absl::Status AddWeights() {
    for (const auto& [name, weight] : model_.weights) {
      if (name.starts_with("scull.")) continue;
      if (weight.dtype() != DType::kFloat32 && !IsHalf(weight.dtype()) &&
          !name.ends_with(kCodesEnding))
        return InvalidArgument("its weight '", name, "' is quantised; convert the float model");
      weights[name] = weight;
      // PyTorch's batch norm counts its steps, though nothing reads the count.
      if (absl::string_view layer = name; absl::ConsumeSuffix(&layer, "running_mean")) {
        SCULL_ASSIGN_OR_RETURN(weights[Text(layer, "num_batches_tracked")],
                               Tensor::Zeros(DType::kInt64, {}));
      }
    }
    const std::string prefix = FolderKey(kSpareWeightEntry);
    for (const auto& [key, text] : model_.info.metadata) {
      if (!key.starts_with(prefix) || weights.contains(key.substr(prefix.size()))) continue;
      SCULL_ASSIGN_OR_RETURN(weights[key.substr(prefix.size())], WeightFromText(text));
    }
    return {};
  }

  // Training predicts standardised numbers. The last layer takes on their scale and their offset.
  absl::Status RestoreUnits() {
    const std::vector<Column>& labels = preprocessing_.labels;
    const std::string layer = Entry(kLastLayerEntry);
    if (!PredictsNumbers() || layer.empty()) return {};
    Tensor& weight = weights[layer + ".weight"];
    Tensor& bias = weights[layer + ".bias"];
    if (weight.rank() != 2 || weight.dims()[0] != std::ssize(labels) ||
        bias.size() != std::ssize(labels))
      return InvalidArgument("its last layer does not have an output for each label");
    weight = weight.Clone();
    bias = bias.Clone();
    const int64_t inputs = weight.dims()[1];
    for (int64_t output = 0; output < std::ssize(labels); ++output) {
      for (const NumberValue& value : labels[output].values) {
        for (const Transform& transform : value.transforms) {
          for (float& factor : weight.mutable_data<float>().subspan(output * inputs, inputs))
            factor = static_cast<float>(factor * transform.scale);
          float& offset = bias.mutable_data<float>()[output];
          offset = static_cast<float>(offset * transform.scale + transform.offset + value.origin);
        }
      }
    }
    return {};
  }

  bool PredictsNumbers() const {
    return !preprocessing_.labels.empty() && preprocessing_.labels[0].type == ColumnType::kNumber;
  }

  absl::Status DescribeText(const Column& text) {
    if (text.tokenizer.json.empty())
      return InvalidArgument("it was trained with a vocab.txt in place of its own tokeniser");
    texts[kTokenizerFile] = text.tokenizer.json;
    for (const auto& [file, key] : {std::pair{kTokenizerConfigFile, "model_max_length"},
                                    std::pair{kSentenceConfigFile, "max_seq_length"}}) {
      if (file == kSentenceConfigFile && !texts.contains(file)) continue;
      SCULL_ASSIGN_OR_RETURN(Json config, ObjectIn(file));
      config[key] = text.max_length;
      texts[file] = FileText(config);
    }
    SCULL_ASSIGN_OR_RETURN(Json config, ObjectIn(kConfigFile));
    std::vector<std::string> columns = text.partners;
    columns.insert(columns.begin(), text.name);
    config[kTextColumnsSetting] = columns;
    // An embedding is of any one text.
    if (text.text_layout == kTextsApart) config.erase(kTextColumnsSetting);
    texts[kConfigFile] = FileText(config);
    return {};
  }

  // Scull leaves the usual values out of what it makes from vocab.txt and added_tokens.json, but
  // Hugging Face's library insists on them.
  absl::Status CompleteTokenizer() {
    SCULL_ASSIGN_OR_RETURN(Json tokenizer, ObjectIn(kTokenizerFile));
    bool is_changed = false;
    const auto fill = [&](Json& part, const Json& usual) {
      for (const auto& [key, value] : usual.items()) is_changed |= part.emplace(key, value).second;
    };
    const auto fill_stage = [&](const char* stage, const char* type, const Json& usual) {
      const auto part = tokenizer.find(stage);
      if (part != tokenizer.end() && part->is_object() && part->value("type", Json()) == type)
        fill(*part, usual);
    };
    fill_stage("normalizer", "BertNormalizer",
               {{"clean_text", true}, {"handle_chinese_chars", true}, {"lowercase", true}});
    fill_stage("model", "WordPiece",
               {{"continuing_subword_prefix", "##"}, {"max_input_chars_per_word", 100}});
    fill_stage("decoder", "WordPiece", {{"prefix", "##"}, {"cleanup", true}});
    if (const auto added = tokenizer.find("added_tokens"); added != tokenizer.end()) {
      for (Json& token : *added) {
        if (!token.is_object()) continue;
        fill(token,
             {{"special", false}, {"single_word", false}, {"lstrip", false}, {"rstrip", false}});
        fill(token, {{"normalized", token["special"] != true}});
      }
    }
    if (is_changed) texts[kTokenizerFile] = tokenizer.dump();
    return {};
  }

  // transformers' ViT takes only images of the size in its config. The folder gets the job's size,
  // and the positions as the job interpolated them.
  absl::Status ResizeVit(const ImageOptions& image) {
    SCULL_ASSIGN_OR_RETURN(ModelSettings settings,
                           ModelSettings::Parse(texts[kConfigFile], kConfigFile));
    if (settings.String("model_type", "") != "vit") return {};
    const Ints patch = settings.Sizes("patch_size", {16}),
               size = settings.Sizes("image_size", {224});
    SCULL_RETURN_IF_ERROR(settings.status());
    if (size.front() == image.height && size.back() == image.width) return {};
    const PatchGrid from{size.front() / patch.front(), size.back() / patch.back()};
    const PatchGrid to{image.height / patch.front(), image.width / patch.back()};
    for (auto& [name, weight] : weights) {
      if (!name.ends_with("embeddings.position_embeddings")) continue;
      SCULL_ASSIGN_OR_RETURN(weight, ResampledPositions(weight, from, to));
    }
    SCULL_ASSIGN_OR_RETURN(Json config, ObjectIn(kConfigFile));
    config["image_size"] =
        image.height == image.width ? Json(image.height) : Json{image.height, image.width};
    texts[kConfigFile] = FileText(config);
    return {};
  }

  absl::Status DescribeImages(const Column& images) {
    SCULL_RETURN_IF_ERROR(ResizeVit(images.image));
    const absl::StatusOr<ModelSettings> config =
        ModelSettings::Parse(Entry(kImageConfigFile), kImageConfigFile);
    const absl::StatusOr<ImageOptions> original =
        config.ok() ? ReadImageSettings(*config, Entry(kImageProcessorEntry), images.image.channels)
                    : config.status();
    if (original.ok() && PrepareAlike(*original, images.image)) return {};
    SCULL_ASSIGN_OR_RETURN(texts[kImageConfigFile], ImageSettingsText(images.image));
    return {};
  }

  // The name of each of that many outputs. One score for two classes is that of the second.
  std::vector<std::string> OutputNames(size_t count) const {
    std::vector<std::string> names =
        PredictsNumbers() ? NamesOf(preprocessing_.labels) : model_.info.class_names;
    if (count == 1 && names.size() == 2) names.erase(names.begin());
    if (names.size() != count) names.clear();
    while (names.size() < count) names.push_back(Text("LABEL_", names.size()));
    return names;
  }

  absl::Status DescribeModel() {
    SCULL_ASSIGN_OR_RETURN(Json config, ObjectIn(kConfigFile));
    config.erase("torch_dtype");
    const auto bias = weights.find(Entry(kLastLayerEntry) + ".bias");
    const bool has_labels = !preprocessing_.labels.empty() || !model_.info.class_names.empty();
    if (bias != weights.end() && (has_labels || !config.contains("id2label"))) {
      const std::vector<std::string> names = OutputNames(bias->second.size());
      config["id2label"] = config["label2id"] = Json::object();
      for (size_t id = 0; id < names.size(); ++id) {
        config["id2label"][Text(id)] = names[id];
        config["label2id"][names[id]] = id;
      }
    }
    if (Entry(kTaskEntry) == ToString(Task::kClassification)) {
      SCULL_ASSIGN_OR_RETURN(const Signature signature, ChooseSignature(model_.program, ""));
      for (const auto& [output, var] : signature.outputs) {
        if (output == "probabilities") config["problem_type"] = "single_label_classification";
        if (output == "probability") config["problem_type"] = "multi_label_classification";
      }
      if (PredictsNumbers()) config["problem_type"] = "regression";
    }
    texts[kConfigFile] = FileText(config);
    return {};
  }

  const InferenceModel& model_;
  Preprocessing preprocessing_;
};

absl::Status CheckDestination(const std::string& folder, const FolderContents& contents,
                              const std::string& weights_file, FileSystem& files) {
  const absl::StatusOr<std::vector<std::string>> names = files.List(folder);
  if (absl::IsNotFound(names.status())) return {};
  SCULL_RETURN_IF_ERROR(names.status());
  const auto listing = ListSafetensors(JoinPath(folder, weights_file), files);
  const bool is_own = listing.ok() && listing->format_version > 0;
  const std::string pooling_folder = ParentPath(kPoolingFile);
  for (const std::string& name : *names) {
    const bool is_known =
        name == weights_file || contents.texts.contains(name) ||
        std::ranges::count(TextFileNames(), name) > 0 ||
        (name == pooling_folder && files.List(JoinPath(folder, name)).value_or(*names).size() == 1);
    if (is_own && is_known) continue;
    return absl::FailedPreconditionError(
        Text("it holds ", name, ", which Scull did not write there; name a new folder"));
  }
  return {};
}

}  // namespace

absl::StatusOr<FolderContents> FolderContents::Of(const InferenceModel& model) {
  Exporter exporter(model);
  SCULL_RETURN_IF_ERROR(exporter.Run());
  return FolderContents{std::move(exporter.texts), std::move(exporter.weights)};
}

absl::StatusOr<std::map<std::string, std::string>> RecordedTexts(const ModelInfo& info) {
  const auto entry = [&](const std::string& name) {
    const auto found = info.metadata.find(FolderKey(name));
    return found == info.metadata.end() ? "" : found->second;
  };
  if (entry(kTaskEntry) == ToString(Task::kSegmentation))
    return InvalidArgument("transformers has no such head for segmentation; write ONNX instead");
  if (entry(kConfigFile).empty()) {
    return InvalidArgument(
        "the model is not a Hugging Face model with its own kind of head and no other layers, so "
        "transformers has no class for it; write ONNX instead");
  }
  std::map<std::string, std::string> texts;
  for (const std::string& name : TextFileNames()) {
    if (std::string text = entry(name); !text.empty()) texts[name] = std::move(text);
  }
  return texts;
}

absl::Status WriteFolder(const std::string& folder, const FolderContents& contents,
                         const std::string& weights_file, const Metadata& metadata,
                         FileSystem& files) {
  SCULL_RETURN_IF_ERROR(CheckDestination(folder, contents, weights_file, files));
  const auto fill = [&](const std::string& staging) -> absl::Status {
    for (const auto& [name, text] : contents.texts) {
      const std::string path = JoinPath(staging, name);
      SCULL_RETURN_IF_ERROR(files.MakeDirectories(ParentPath(path)));
      SCULL_RETURN_IF_ERROR(WriteFileAtomically(path, text, files));
    }
    Metadata all = metadata;
    all["format"] = "pt";
    return WriteSafetensors(JoinPath(staging, weights_file), contents.weights, all, files);
  };
  return ReplaceDirectoryAtomically(folder, fill, files);
}

}  // namespace scull
