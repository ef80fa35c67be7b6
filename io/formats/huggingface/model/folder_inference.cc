// Turns a FolderModel into a whole InferenceModel. Its default signature has transformers' inputs
// and outputs. Where the folder says how to prepare raw data, kRawSignature takes that.
#include "scull/executor/executor.h"
#include "scull/io/data/columns/column_kind.h"
#include "scull/io/data/preprocessing.h"
#include "scull/io/formats/huggingface/export/export_record.h"
#include "scull/io/formats/huggingface/json_file.h"
#include "scull/io/formats/huggingface/model/folder_model.h"
#include "scull/io/formats/imported_model.h"
#include "scull/operators/standard_ops.h"

namespace scull {
namespace {

using VarMap = std::map<std::string, Var>;

constexpr char kImageField[] = "image", kLabelColumn[] = "label";

bool GivesNumbers(const FolderTraits& folder) {
  return folder.is_regression || (folder.class_names.size() == 1 && !folder.is_multi_label);
}

absl::StatusOr<Preprocessing> PreprocessingOf(const FolderTraits& folder) {
  if (folder.generates)
    return InvalidArgument("it is a language model; give it text with `scull generate`");
  Preprocessing preprocessing;
  Column& input = preprocessing.features.emplace_back();
  if (folder.takes_images) {
    input = {.name = kPathColumn, .type = ColumnType::kImage, .field = kImageField};
    SCULL_ASSIGN_OR_RETURN(input.image, folder.image);
    preprocessing.kept = {kPathColumn};
  } else {
    input = {
        .name = folder.text_columns[0], .type = ColumnType::kWordPieces, .field = kTokenIdsField};
    if (folder.task == Task::kClassification)
      input.partners.assign(folder.text_columns.begin() + 1, folder.text_columns.end());
    SCULL_ASSIGN_OR_RETURN(input.tokenizer, folder.tokenizer);
    input.max_length = folder.usual_tokens;
    input.pads_to_batch = true;
  }
  Column label{.name = kLabelColumn, .field = kLabelColumn, .vocabulary = folder.class_names};
  if (folder.task == Task::kTokenClassification) {
    input.text_layout = kAsWords;
    label.type = ColumnType::kWordLabels;
    label.codes = label.vocabulary;
    preprocessing.labels = {label};
  } else if (folder.task == Task::kClassification && folder.is_multi_label) {
    label.type = ColumnType::kTags;
    label.separator = ";";
    preprocessing.labels = {label};
  }
  return preprocessing;
}

// The outputs that a model of this task would have if Scull had trained it.
VarMap PredictionsOf(const Var& output, const FolderTraits& folder) {
  if (folder.task == Task::kFeatures || folder.task == Task::kEmbedding)
    return {{folder.takes_images ? "embedding" : kEmbeddingOutput, output}};
  if (folder.task == Task::kClassification && GivesNumbers(folder)) return {{"prediction", output}};
  if (folder.is_multi_label) return {{kLogitsOutput, output}, {"probability", Sigmoid(output)}};
  return {{kLogitsOutput, output}, {"probabilities", Softmax(output)}, {"class", ArgMax(output)}};
}

Signature SignatureOf(const std::string& name, const VarMap& outputs) {
  Signature signature{name};
  for (const auto& [output, value] : outputs) signature.outputs.emplace_back(output, value.name());
  return signature;
}

}  // namespace

ModelInfo FolderModel::StoredInfo() const {
  ModelInfo info;
  if (parts_.has_logits() && parts_.head.new_outputs == 0 && !GivesNumbers(parts_.traits))
    info.class_names = parts_.traits.class_names;
  const auto record = [&](const std::string& name, const std::string& text) {
    info.metadata[FolderKey(name)] = text;
  };
  record(kTaskEntry, ToString(parts_.head.task));
  if (parts_.folder->lora)
    RecordLora(parts_.folder->lora->options, parts_.folder->lora->base, info);
  const std::string class_name = ClassFor(parts_.head.task, parts_.folder->architecture);
  if (class_name.empty()) return info;

  const std::map<std::string, std::string>& texts = parts_.folder->files.texts;
  nlohmann::json config = nlohmann::json::parse(texts.at(kConfigFile));
  config["architectures"] = {class_name};
  if (parts_.head.new_outputs > 0 || !parts_.has_logits()) {
    for (const char* key : {"id2label", "label2id", "num_labels", "_num_labels", "problem_type"})
      config.erase(key);
  }
  record(kConfigFile, FileText(config));
  record(kLastLayerEntry, parts_.traits.last_layer);
  record(kImageProcessorEntry, parts_.folder->architecture.image_processor);
  if (parts_.traits.generates && texts.contains(kChatTemplateFile))
    record(kChatTemplateFile, texts.at(kChatTemplateFile));
  for (const char* name :
       {kTokenizerConfigFile, kSpecialTokensFile, kImageConfigFile, kGenerationConfigFile}) {
    // Metadata must be UTF-8, which a file is if it parses.
    if (texts.contains(name) && ParseJsonFile(texts.at(name), name).ok())
      record(name, texts.at(name));
  }
  if (parts_.traits.tokenizer.ok()) record(kTokenizerFile, parts_.traits.tokenizer->json);
  if (parts_.head.task == Task::kEmbedding) {
    for (const auto& [name, text] : parts_.pooling.Files(parts_.traits.width)) record(name, text);
    record(kSentenceConfigFile, FileText({{"max_seq_length", parts_.traits.usual_tokens}}));
    if (texts.contains(kPromptsFile) && texts.contains(kModulesFile))
      record(kPromptsFile, texts.at(kPromptsFile));
  }
  for (const auto& [name, weight] : spare_weights_)
    record(kSpareWeightEntry + name, WeightAsText(weight));
  return info;
}

absl::StatusOr<InferenceModel> FolderModel::ToInferenceModel(const TensorMap& example) const {
  if (parts_.head.new_outputs > 0)
    return absl::FailedPreconditionError("the model's new head has not been trained");
  Builder builder(StandardOps());
  const auto at = builder.At(parts_.folder->files.folder);
  VarMap given;
  for (const std::string& name : inputs()) {
    Type type = *InputType(name);
    const auto shown = example.find(name);
    if (shown == example.end() && !example.empty() && IsOptional(name)) continue;
    if (shown != example.end() && parts_.traits.takes_images && shown->second.rank() == 4)
      std::ranges::copy(std::span(shown->second.dims()).subspan(2), type.shape.begin() + 2);
    given[name] = builder.Input(name, type.dtype, type.shape);
  }
  Strings wanted = outputs_;
  // A model with no head describes a raw row by one vector.
  if (parts_.head.task == Task::kFeatures)
    wanted.emplace_back(parts_.traits.takes_images ? kSummaryValue : kEmbeddingOutput);
  VarMap values = Build(given, wanted);
  Var for_raw = values[parts_.head.task == Task::kFeatures ? wanted.back() : outputs_[0]];
  if (parts_.head.task == Task::kFeatures) values.erase(wanted.back());
  std::vector<Signature> signatures = {SignatureOf(kDefaultSignature, values)};

  InferenceModel whole{.info = StoredInfo()};
  FolderTraits present = parts_.traits;
  present.task = parts_.head.task;
  const absl::StatusOr<Preprocessing> preprocessing = PreprocessingOf(present);
  if (preprocessing.ok()) {
    if (parts_.traits.takes_images) {
      const Column& column = preprocessing->features[0];
      const ImageOptions& image = column.image;
      const Var bytes = builder.Input(kImageField, DType::kUInt8,
                                      {"batch", image.channels, image.height, image.width});
      const Var pixels = KindOf(column.type).Prepared(bytes, {&column}, ColumnRole::kFeature);
      const std::string& name = parts_.head.task == Task::kFeatures ? wanted.back() : outputs_[0];
      for_raw = Build({{kPixelsInput, pixels}}, {name})[name];
    }
    signatures.push_back(SignatureOf(kRawSignature, PredictionsOf(for_raw, present)));
    whole.info.metadata[kPreprocessingKey] = ToJson(*preprocessing);
    whole.info.metadata.erase(FolderKey(kTokenizerFile));  // The preprocessing has it.
  } else {
    whole.info.metadata[kNoRawDataKey] = Text(preprocessing.status().message());
  }
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
  Scope state;
  SCULL_RETURN_IF_ERROR(Executor({.threads = 1}).Run(programs.startup, {}, {}, state).status());
  SCULL_ASSIGN_OR_RETURN(whole.weights, state.GetAll());
  SCULL_ASSIGN_OR_RETURN(whole.program, WithSignatures(programs.main, signatures));
  whole.info.metadata[kImportedInputsKey] = PortLines(inputs());
  whole.info.metadata[kImportedOutputsKey] = PortLines(outputs_);
  return PrepareForInference(whole);
}

}  // namespace scull
