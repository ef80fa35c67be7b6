#include "scull/io/formats/huggingface/model/folder_model.h"

#include <algorithm>

#include "scull/framework/ir/editor.h"
#include "scull/io/bytes/errors.h"
#include "scull/io/formats/huggingface/decoders/folder_language.h"
#include "scull/io/formats/huggingface/folder_tokenizer.h"
#include "scull/io/formats/huggingface/model/folder_building.h"
#include "scull/io/formats/huggingface/trained/trained_folder.h"
#include "scull/io/tensor_file.h"
#include "scull/operators/quantization/weight_blocks.h"
#include "scull/operators/standard_ops.h"

namespace scull {
namespace {

using Strings = std::vector<std::string>;
using VarMap = std::map<std::string, Var>;

constexpr int64_t kUsualImageSide = 224;

// What transformers saves beside the weights, but makes again when it loads them.
bool IsBuffer(const std::string& name) {
  return MatchesAnyPattern(
      name, {"*position_ids", "*token_type_ids", "*.num_batches_tracked", "*.rotary_emb.inv_freq",
             "h.*.attn.bias", "h.*.attn.masked_bias"});
}

// The names of the stored matrices that nothing reads but products, as their weights.
std::set<std::string> MatricesOfProducts(const Graph& graph) {
  std::set<std::string> matrices, read_otherwise;
  for (const Node& node : graph.nodes) {
    if (StoredMatrixBehind(graph, node.outputs[0])) continue;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (const std::optional<StoredMatrix> matrix = StoredMatrixBehind(graph, node.inputs[i]))
        (node.op.type == "matmul" && i == 1 ? matrices : read_otherwise).insert(matrix->name);
    }
  }
  std::erase_if(matrices, [&](const std::string& name) { return read_otherwise.contains(name); });
  return matrices;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const ModelSource>> FolderModel::Of(Folder folder, int weight_bits) {
  const TaskHead head = {folder.traits.task};
  const auto shared = std::make_shared<Folder>(std::move(folder));
  SCULL_ASSIGN_OR_RETURN(const auto model, Create(shared, head));
  if (weight_bits == 0) return model;

  // Only building the model has shown which matrices are those of linear layers.
  WeightStore store;
  bool is_any_frozen = !shared->blocks.empty();
  for (const std::string& name : model->linear_matrices_) {
    const auto matrix = shared->body_weights.find(name);
    if (matrix == shared->body_weights.end() || !shared->Freezes(name, /*is_of_body=*/true))
      continue;
    is_any_frozen = true;
    if (!FitsBlocks(matrix->second)) continue;
    SCULL_ASSIGN_OR_RETURN(
        shared->blocks[name],
        WithContext(ToBlocks(matrix->second, weight_bits, store, SourceOf(matrix->second)),
                    Text(shared->files.folder, ": the weight '", name, "'")));
    shared->body_weights.erase(matrix);
  }
  if (is_any_frozen) return Create(shared, head);
  return InvalidArgument("weight_bits is for frozen linear layers, and none is frozen");
}

absl::StatusOr<std::shared_ptr<const ModelSource>> FolderModel::WithTrained(
    const TensorMap& weights, const std::optional<LoraOptions>& lora) const {
  TensorMap own = weights;
  std::erase_if(own, [&](const auto& weight) {
    return !IsLoraWeight(weight.first) && !state_names_.contains(MatrixNameOf(weight.first));
  });
  if (own.empty()) {
    return InvalidArgument("none of the trained weights is the model's, which has names such as '",
                           *state_names_.rbegin(), "'");
  }
  Folder folder = *parts_.folder;
  folder.freeze = {"*"};
  folder.trains_adapter = false;
  if (lora && !folder.lora) folder.lora = {*lora};
  std::erase_if(folder.head_weights,
                [&](const auto& weight) { return parts_.Replaces(weight.first); });
  std::erase_if(folder.head_adapter,
                [&](const auto& weight) { return parts_.Replaces(weight.first); });
  SCULL_RETURN_IF_ERROR(TakeTrainedWeights(own, parts_.BodyPrefix(), folder));
  TaskHead head = parts_.head;
  folder.traits.task = head.task;
  if (head.new_outputs > 0 && head.task != Task::kSegmentation)
    folder.traits.class_names = NumberedLabels(std::exchange(head.new_outputs, 0));
  return Create(std::make_shared<const Folder>(std::move(folder)), head);
}

absl::StatusOr<std::shared_ptr<const ModelSource>> FolderModel::WithHead(
    const TaskHead& head) const {
  return Create(parts_.folder, head);
}

absl::StatusOr<std::shared_ptr<const FolderModel>> FolderModel::Create(
    const std::shared_ptr<const Folder>& folder, const TaskHead& head) {
  const std::shared_ptr<FolderModel> model(new FolderModel(folder, head));
  SCULL_RETURN_IF_ERROR(model->SettleHead());
  SCULL_RETURN_IF_ERROR(WithContext(model->BuildOnTrial(), model->parts_.folder->files.folder));
  return model;
}

absl::Status FolderModel::SettleHead() {
  const Architecture& architecture = parts_.folder->architecture;
  const Task task = parts_.head.task;
  const bool needs_text = task == Task::kTokenClassification || task == Task::kEmbedding;
  if (parts_.traits.takes_images ? needs_text : task == Task::kSegmentation) {
    return InvalidArgument("a model of ", parts_.traits.takes_images ? "images" : "text",
                           " cannot do the task ", task);
  }
  parts_.traits.generates = task == Task::kGeneration;
  const bool is_decoder = !architecture.generating_class.empty();
  if (parts_.has_logits() && is_decoder != parts_.traits.generates) {
    return InvalidArgument(is_decoder ? "a decoder" : "a model that is no decoder",
                           " cannot do the task ", task);
  }
  if (parts_.head.new_outputs < 0 ||
      (parts_.head.new_outputs > 0 && (!parts_.has_logits() || parts_.traits.generates)))
    return InvalidArgument("the task ", task, " cannot have ", parts_.head.new_outputs,
                           " new outputs");
  if (parts_.has_logits() && parts_.head.new_outputs == 0 && task != parts_.traits.task)
    return InvalidArgument("the folder has no head for ", task, ", so it needs a new one");

  if (task == Task::kClassification) parts_.traits.last_layer = architecture.last_layer;
  if (task == Task::kTokenClassification) parts_.traits.last_layer = "classifier";
  outputs_ = {task == Task::kFeatures ? kHiddenOutput
              : parts_.has_logits()   ? kLogitsOutput
                                      : kEmbeddingOutput};
  if (task == Task::kEmbedding) {
    SCULL_ASSIGN_OR_RETURN(parts_.pooling, SentencePooling::Read(parts_.folder->files));
    if (!parts_.head.pooling.empty()) parts_.pooling.mode = parts_.head.pooling;
    SCULL_RETURN_IF_ERROR(parts_.pooling.CheckMode());
  }
  if (parts_.traits.takes_images) return {};
  SCULL_ASSIGN_OR_RETURN(
      parts_.traits.usual_tokens,
      ReadMostTokens(parts_.folder->files, architecture, task == Task::kEmbedding));
  return {};
}

absl::Status FolderModel::BuildOnTrial() {
  Builder builder(StandardOps());
  const auto at = builder.At("its files do not agree");
  const std::string input = inputs()[0];
  const Type type = *InputType(input);
  FolderBuilding building(parts_, {{input, builder.Input(input, type.dtype, type.shape)}}, builder);
  hidden_rank_ = building.ValueOf(kHiddenOutput).rank();
  building.ValueOf(outputs_[0]);
  SCULL_RETURN_IF_ERROR(builder.status());
  report_ = {.format = "Hugging Face",
             .is_stored_in_bfloat16 = parts_.folder->is_stored_in_bfloat16};
  if (!building.new_weights.empty())
    report_.notes.push_back(Text("new weights for this task: ", NameList(building.new_weights, 4)));
  report_.weights = building.listed;
  for (const std::string& name : MatricesOfProducts(Editor(builder).graph())) {
    if (name.starts_with(parts_.BodyPrefix()) && !name.starts_with(parts_.BodyPrefix() + "pooler."))
      linear_matrices_.insert(name.substr(parts_.BodyPrefix().size()));
  }
  if (parts_.folder->architecture.pooler && !parts_.has_logits()) {
    building.ValueOf(kPoolerOutput);
    SCULL_RETURN_IF_ERROR(builder.status());
    for (size_t i = report_.weights.size(); i < building.listed.size(); ++i) {
      const std::string& name = building.listed[i].name;
      SCULL_ASSIGN_OR_RETURN(spare_weights_[name],
                             WidenHalves(parts_.folder->body_weights.at(name)));
    }
    if (parts_.head.task == Task::kFeatures && building.new_weights.empty())
      outputs_.emplace_back(kPoolerOutput);
  }
  state_names_.insert(building.new_weights.begin(), building.new_weights.end());
  for (const ImportedWeight& weight : building.listed) state_names_.insert(weight.name);
  for (const auto& [name, weight] : parts_.Adapter()) {
    if (builder.Find(name)) {
      using Use = ImportedWeight::Use;
      report_.weights.push_back(
          {.name = name,
           .type = builder.Find(name).type(),
           .use = parts_.folder->trains_adapter ? Use::kTrainable : Use::kFrozen});
    } else if (!name.starts_with(parts_.BodyPrefix() + "pooler.")) {
      return InvalidArgument("the adapter's '", name, "' is for no linear layer of the model");
    }
  }
  for (const std::string& pattern : parts_.folder->freeze) {
    const auto matches = [&](const auto& weight) {
      return MatchesPattern(weight.first, pattern) ||
             MatchesPattern(Text(parts_.folder->architecture.body_name, ".", weight.first),
                            pattern);
    };
    if (std::ranges::none_of(parts_.folder->body_weights, matches) &&
        std::ranges::none_of(parts_.folder->blocks, matches) &&
        std::ranges::none_of(parts_.folder->head_weights, matches)) {
      return InvalidArgument("the pattern '", pattern,
                             "' matches no weight; they have names such as '",
                             building.listed.back().name, "'");
    }
  }
  return CheckUnusedWeights(building.used);
}

// A weight of the body that nothing reads shows that config.json is another model's.
absl::Status FolderModel::CheckUnusedWeights(const std::set<std::string>& used) {
  Strings unused, left_out;
  for (const auto& [name, weight] : parts_.folder->body_weights) {
    if (used.contains(name) || IsBuffer(name) || name.starts_with("pooler.")) continue;
    if (MatchesAnyPattern(name, parts_.folder->architecture.unused_weights)) {
      SCULL_ASSIGN_OR_RETURN(spare_weights_[parts_.BodyPrefix() + name], WidenHalves(weight));
    } else if (parts_.head.task != Task::kSegmentation) {
      unused.push_back(name);
    }
  }
  if (!unused.empty()) {
    return InvalidArgument(
        "its files do not agree: config.json has no place for the stored weights ",
        NameList(unused, kNamesInReport));
  }
  for (const auto& [name, weight] : parts_.folder->head_weights) {
    // A weight that a new one of the same name replaces is reported with the new ones.
    if (!used.contains(name) && !IsBuffer(name) && !state_names_.contains(name))
      left_out.push_back(name);
  }
  if (!left_out.empty())
    report_.notes.push_back(Text("left out: ", NameList(left_out, kNamesInReport)));
  return {};
}

Strings FolderModel::inputs() const {
  if (parts_.traits.takes_images) return {kPixelsInput};
  Strings names = {kTokenIdsField, kAttentionMaskField};
  if (parts_.folder->architecture.has_token_types) names.emplace_back(kTokenTypesField);
  return names;
}

std::optional<Type> FolderModel::InputType(const std::string& input) const {
  if (std::ranges::count(inputs(), input) == 0) return std::nullopt;
  if (!parts_.traits.takes_images) return Type{DType::kInt64, {"batch", "length"}};
  const ImageOptions image =
      parts_.traits.image.value_or(ImageOptions{kUsualImageSide, kUsualImageSide});
  return Type{DType::kFloat32,
              {"batch", parts_.folder->architecture.image_channels, image.height, image.width}};
}

absl::StatusOr<Strings> FolderModel::InputsFor(const Strings& values) const {
  Strings known = outputs_;
  known.emplace_back(kHiddenOutput);
  if (parts_.head.task == Task::kClassification || parts_.traits.takes_images)
    known.emplace_back(kSummaryValue);
  if (!parts_.traits.takes_images) known.emplace_back(kEmbeddingOutput);
  for (const std::string& name : values) {
    if (std::ranges::count(known, name) == 0)
      return InvalidArgument("the model has no tensor '", name, "'", DidYouMean(name, known));
  }
  return inputs();
}

bool FolderModel::IsOptional(const std::string& input) const {
  return input == kAttentionMaskField || input == kTokenTypesField;
}

std::optional<int64_t> FolderModel::VocabularySize(const std::string&) const {
  if (parts_.traits.takes_images) return std::nullopt;
  return parts_.folder->architecture.vocabulary_size;
}

int64_t FolderModel::LongestText(const std::string&, int64_t most) const {
  return std::min(most, parts_.folder->architecture.most_tokens);
}

absl::StatusOr<std::string> FolderModel::LastLayerInput() const {
  if (parts_.head.task == Task::kClassification) return kSummaryValue;
  return InvalidArgument("the model has no classifier");
}

ChannelAxis FolderModel::ChannelAxisOf(const std::string& value) const {
  const bool is_image =
      value == kLogitsOutput ? parts_.head.task == Task::kSegmentation : hidden_rank_ == 4;
  return is_image ? ChannelAxis::kFirst : ChannelAxis::kLast;
}

absl::StatusOr<Language> FolderModel::ReadLanguage() const {
  return parts_.traits.generates ? scull::ReadLanguage(*parts_.folder)
                                 : ModelSource::ReadLanguage();
}

DecoderOutputs FolderModel::BuildDecoder(const DecoderInputs& inputs) const {
  if (!parts_.traits.generates) return ModelSource::BuildDecoder(inputs);
  VarMap given = {{kTokenIdsField, inputs.input_ids}};
  if (inputs.attention_mask) given[kAttentionMaskField] = inputs.attention_mask;
  if (inputs.position_ids) given[kPositionsInput] = inputs.position_ids;
  return FolderBuilding(parts_, given, inputs.input_ids.builder(), inputs.attend).Decoder();
}

VarMap FolderModel::Build(const VarMap& inputs, const Strings& wanted) const {
  Builder builder = (inputs.empty() ? Var() : inputs.begin()->second).builder();
  const absl::StatusOr<Strings> known = InputsFor(wanted);
  if (!known.ok()) builder.Fail(known.status());
  const Strings own = this->inputs();
  for (const auto& [name, given] : inputs) {
    if (std::ranges::count(own, name) == 0)
      builder.Fail(Text("the model has no input '", name, "'", DidYouMean(name, own)));
  }
  if (!inputs.contains(own[0])) builder.Fail(Text("the model's input '", own[0], "' is not given"));

  Editor editor(builder);
  const size_t first_node = editor.graph().nodes.size();
  VarMap values;
  FolderBuilding building(parts_, inputs, builder);
  for (const std::string& name : wanted)
    values[name] = builder.status().ok() ? building.ValueOf(name) : builder.Fail(builder.status());
  // The body also lays out its maps of features, which only one head reads.
  editor.KeepOnlyIfNeeded(first_node);
  for (auto& [name, value] : values) value = builder.Op("identity", {value});
  return values;
}

}  // namespace scull
