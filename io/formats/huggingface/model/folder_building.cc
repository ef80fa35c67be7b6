#include "scull/io/formats/huggingface/model/folder_building.h"

#include "scull/framework/ir/editor.h"
#include "scull/framework/ir/parameter_marks.h"
#include "scull/io/formats/huggingface/blocks.h"
#include "scull/io/formats/huggingface/decoders/row_attention.h"
#include "scull/io/formats/huggingface/model/segmentation_head.h"
#include "scull/io/tensor_file.h"
#include "scull/operators/quantization/weight_blocks.h"

namespace scull {
namespace {

// The named input in the type that the body takes, or an empty Var if it is not given.
Var GivenInput(const FolderBuilding::VarMap& inputs, const std::string& name) {
  if (!inputs.contains(name)) return {};
  const Var& x = inputs.at(name);
  const bool is_image = name == kPixelsInput;
  if (x.rank() == (is_image ? 4 : 2) &&
      (is_image || name == kAttentionMaskField || !IsFloat(x.dtype())))
    return name == kAttentionMaskField ? x : Cast(x, is_image ? DType::kFloat32 : DType::kInt64);
  return x.builder().Fail(
      Text("the model's input '", name, "' is ",
           is_image ? "float32[batch, channels, height, width]" : "int64[batch, length]",
           ", but it is given ", x.type()));
}

}  // namespace

FolderBuilding::FolderBuilding(const ModelParts& parts, const VarMap& inputs, Builder builder,
                               const Attend& attend)
    : parts_(parts),
      folder_(*parts.folder),
      architecture_(folder_.architecture),
      builder_(std::move(builder)),
      outer_scope_(Editor(builder_).scope()),
      supplying_(Editor(builder_).SupplyState(std::bind_front(&FolderBuilding::Supply, this))),
      adapting_(folder_.lora ? StoredLora(builder_, folder_.lora->options, parts.Adapter(),
                                          folder_.trains_adapter)
                             : Builder::Guard([] {})),
      inputs_{GivenInput(inputs, kTokenIdsField), GivenInput(inputs, kAttentionMaskField),
              GivenInput(inputs, kTokenTypesField), GivenInput(inputs, kPixelsInput)} {
  if (!architecture_.generating_class.empty())
    PrepareDecoder(GivenInput(inputs, kPositionsInput), attend);
}

DecoderOutputs FolderBuilding::Decoder() {
  const Var hidden = ValueOf(kHiddenOutput);
  if (architecture_.ties_head || !hidden.ok())
    return {hidden, architecture_.ties_head ? body_->token_table : hidden};
  return {hidden,
          builder_.Parameter(kHeadWeight, {architecture_.vocabulary_size, architecture_.width},
                             NormalInit())};
}

Var FolderBuilding::ValueOf(const std::string& name) {
  if (!body_) {
    const auto in_body = InBody();
    must_be_stored_ = true;
    body_ = architecture_.body(inputs_);
  }
  const TaskHead& head = parts_.head;
  must_be_stored_ = parts_.has_logits() && head.new_outputs == 0;
  if (name == kHiddenOutput || !builder_.status().ok()) return body_->last_hidden_state;
  if (name == kPoolerOutput) return Pooled();
  if (name == kEmbeddingOutput)
    return parts_.pooling(body_->last_hidden_state, inputs_.attention_mask);
  if (name == kSummaryValue) return Summary();
  if (head.task == Task::kGeneration) {
    const auto [hidden, weight] = Decoder();
    const Var rows = Reshape(hidden, {hidden.dim(0) * hidden.dim(1), hidden.dim(2)});
    return Reshape(Matmul(rows, weight, {.transpose_b = true}),
                   {hidden.dim(0), hidden.dim(1), architecture_.vocabulary_size});
  }
  if (head.task == Task::kSegmentation) {
    return SegmentationHead(body_->feature_maps, inputs_.pixel_values, head.new_outputs,
                            head.dropout.value_or(0));
  }
  const bool labels_tokens = head.task == Task::kTokenClassification;
  const double dropout =
      labels_tokens ? architecture_.token_dropout : architecture_.summary_dropout;
  const Var features = labels_tokens ? body_->last_hidden_state : Summary();
  const int64_t outputs =
      head.new_outputs > 0 ? head.new_outputs : std::ssize(folder_.traits.class_names);
  return Linear(parts_.traits.last_layer, Dropout(features, head.dropout.value_or(dropout)),
                {.units = outputs});
}

void FolderBuilding::PrepareDecoder(const Var& positions, const Attend& attend) {
  inputs_.attend =
      attend ? attend : AttendWithinRows({inputs_.input_ids, inputs_.attention_mask, positions});
  const Var all = positions ? positions : PositionsOf(inputs_.input_ids);
  inputs_.position_ids = Checked(
      all, all < architecture_.most_tokens,
      Text("the text is longer than the model's ", architecture_.most_tokens, " positions"));
}

Builder::Guard FolderBuilding::InBody() {
  is_in_body_ = true;
  const std::shared_ptr<Builder::Guard> scope(
      new Builder::Guard(builder_.InScope(parts_.has_logits() ? architecture_.body_name : "")));
  return Builder::Guard([this, scope] { is_in_body_ = false; });
}

Var FolderBuilding::Pooled() {
  const auto in_body = InBody();
  return architecture_.pooler(body_->last_hidden_state);
}

Var FolderBuilding::Summary() {
  if (!summary_)
    summary_ = architecture_.summary({body_->last_hidden_state, [this] { return Pooled(); }});
  return summary_;
}

const Tensor* FolderBuilding::Stored(const std::string& name, const std::string& key) const {
  if (!is_in_body_ && parts_.Replaces(name)) return nullptr;
  const TensorMap& weights = is_in_body_ ? folder_.body_weights : folder_.head_weights;
  const auto found = weights.find(key);
  return found == weights.end() ? nullptr : &found->second;
}

Initializer FolderBuilding::FirstValue(const VarDesc& state, const Initializer& own) const {
  if (parts_.head.task == Task::kSegmentation) return own;
  if (state.name.ends_with(".bias")) return ConstantInit(0);
  return state.type.shape.size() == 2 ? NormalInit({.stddev = folder_.initial_deviation}) : own;
}

Var FolderBuilding::Supply(const VarDesc& state, const Initializer& own) {
  const std::string name = state.name.substr(outer_scope_.empty() ? 0 : outer_scope_.size() + 1);
  const bool has_prefix = is_in_body_ && parts_.has_logits();
  const std::string key = name.substr(has_prefix ? architecture_.body_name.size() + 1 : 0);
  const auto in_root = builder_.InRootScope();
  if (const auto blocks = folder_.blocks.find(key); is_in_body_ && blocks != folder_.blocks.end()) {
    if (!Fits(state, name, {DType::kFloat32, ToShape(blocks->second.dims())})) return Failed();
    List(state, name, key, ImportedWeight::Use::kQuantized);
    return DeclareBlocks(builder_, state.name, blocks->second);
  }
  const Tensor* stored = Stored(name, key);
  if (stored == nullptr && must_be_stored_)
    return builder_.Fail(
        Text("config.json calls for the weight '", name, "', which is not stored"));
  if (stored == nullptr) {
    new_weights.push_back(name);
  } else {
    const DType dtype = IsHalf(stored->dtype()) ? DType::kFloat32 : stored->dtype();
    if (!Fits(state, name, {dtype, ToShape(stored->dims())})) return Failed();
    const bool is_frozen = folder_.Freezes(key, is_in_body_);
    if (is_frozen) Editor(builder_).FreezeNext(state.name, !state.trainable);
    using Use = ImportedWeight::Use;
    const Use use = state.trainable ? Use::kTrainable : Use::kStatistic;
    List(state, name, key, is_frozen ? Use::kFrozen : use);
  }
  const Initializer first = stored == nullptr ? FirstValue(state, own) : TensorInit(*stored);
  const Ints dims = ToInts(state.type.shape);
  if (stored != nullptr && IsHalf(stored->dtype()))
    return Cast(builder_.State(state.name, dims, first, stored->dtype()), DType::kFloat32);
  if (!state.trainable) return builder_.State(state.name, dims, first, state.type.dtype);
  Var parameter = builder_.Parameter(state.name, dims, first, state.type.dtype);
  if (!is_in_body_ && !parts_.traits.generates) MarkAsHead(parameter);
  return parameter;
}

bool FolderBuilding::Fits(const VarDesc& state, const std::string& name, const Type& stored) {
  if (stored == state.type) return true;
  builder_.Fail(Text("the weight '", name, "' is stored as ", stored, ", but config.json makes it ",
                     state.type));
  return false;
}

Var FolderBuilding::Failed() { return builder_.Fail(builder_.status()); }

void FolderBuilding::List(const VarDesc& state, const std::string& name, const std::string& key,
                          ImportedWeight::Use use) {
  if (used.insert(key).second) listed.push_back({.name = name, .type = state.type, .use = use});
}

}  // namespace scull
