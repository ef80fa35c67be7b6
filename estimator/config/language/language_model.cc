// The model function of a language model's job; see language_job.h.
#include "scull/estimator/config/language/language_job.h"
#include "scull/estimator/config/model/frozen_base.h"
#include "scull/estimator/config/tasks/folder_task.h"
#include "scull/estimator/config/tasks/task_losses.h"
#include "scull/io/data/language/token_dataset.h"
#include "scull/operators/losses/next_token_loss.h"

namespace scull {
namespace {

// The export's signatures, with and without attention_mask. The default is one of the two.
constexpr char kUnmaskedSignature[] = "unmasked";

struct LanguageModel {
  ModelSpec operator()(const Features& data, Mode mode) const {
    const auto at = data.builder().At(where);
    if (mode == Mode::kPredict) return Predictions(data);
    // Training keeps the length of its data, for which it is quickest.
    const Features in = mode == Mode::kTrain ? data : WithAnyLength(data.builder(), data.fields());
    const auto given = [&](const char* name) { return in.contains(name) ? in[name] : Var(); };
    const DecoderInputs inputs{in[kTokenIdsField], given(kAttentionMaskField),
                               given(kPositionsInput)};
    const auto [features, weight] = Decoder(inputs);
    if (!data.builder().status().ok()) return {};
    ModelSpec spec{.loss =
                       NextTokenLoss(features, weight, Labels(inputs, given(kTokenLabelsField)))};
    if (mode == Mode::kEval) {
      spec.metrics[kPerplexityMetric] = Perplexity(spec.loss);
    } else if (data.builder().Parameters().empty()) {
      data.builder().Fail("model.freeze leaves nothing to train");
    } else {
      train(spec.loss);
    }
    return spec;
  }

  DecoderOutputs Decoder(const DecoderInputs& inputs) const {
    const auto adapted = LoraIfAny(inputs.input_ids.builder(), lora);
    return model.BuildDecoder(inputs);
  }

  ModelSpec Predictions(const Features& data) const {
    const Features in =
        WithAnyLength(data.builder(), {{kTokenIdsField, DType::kInt64, {kAnyLength}},
                                       {kAttentionMaskField, DType::kInt64, {kAnyLength}}});
    const auto logits = [&](const std::map<std::string, Var>& inputs) {
      const auto adapted = LoraIfAny(data.builder(), lora);
      return model.Build(inputs, {kLogitsOutput});
    };
    const auto unmasked = logits({{kTokenIdsField, in[kTokenIdsField]}});
    const auto masked = logits(
        {{kTokenIdsField, in[kTokenIdsField]}, {kAttentionMaskField, in[kAttentionMaskField]}});
    // Inputs that a signature does not need are ignored, so the default one must need the mask.
    return {.predictions = masked, .signatures = {{kUnmaskedSignature, unmasked}}};
  }

  static Features WithAnyLength(const Builder& builder, std::vector<Field> fields) {
    for (Field& field : fields) {
      if (field.row_dims.size() != 1) continue;
      field.row_dims = {kAnyLength};
      field.length_name = "length";
    }
    return {builder, std::move(fields)};
  }

  // The rule is that of CountTokens. `given` may be absent.
  static Var Labels(const DecoderInputs& inputs, const Var& given) {
    Var labels = Cast(given ? given : inputs.input_ids, DType::kInt64);
    if (inputs.position_ids) labels = Where(NotEqual(inputs.position_ids, 0), labels, kNoLabel);
    if (!inputs.attention_mask) return labels;
    const Var is_real = Cast(NotEqual(inputs.attention_mask, 0), DType::kInt64);
    const Var before = Iota(labels.builder(), {1, labels.dim(1)}, 1) - 1;
    return Where(is_real * GatherAlong(is_real, before, 1) > 0, labels, kNoLabel);
  }

  ImportedModel model;
  std::optional<LoraOptions> lora;
  std::string where;
  std::function<void(const Var& loss)> train;
};

absl::Status CheckModelKeys(const ConfigNode& config) {
  for (const char* key :
       {"output", "loss", "blocks", "fake_quant", "keep_float", "average_members", "stem", "fed",
        "head", "fit_head", "freeze_statistics", "keep_head", "pooling", "free_length"}) {
    if (const ConfigNode& node = config["model"][key]; !node.is_null())
      return node.Error("is not for a language model");
  }
  for (const ConfigNode* node : {&config["loss"], &config["data"]["label"]}) {
    if (!node->is_null())
      return node->Error("is not for a language model, which learns to predict each next token");
  }
  for (const ConfigNode& metric : config["metrics"].children) {
    if (metric.TypeName() != kPerplexityMetric)
      return metric.Error("a language model is judged by its loss and its perplexity alone");
  }
  return {};
}

absl::Status CheckFields(const ConfigNode& train, const ConfigContext& context) {
  const Field* ids = context.FindField(kTokenIdsField);
  if (ids == nullptr) {
    return train.Error("a language model needs the tensor '", kTokenIdsField, "'",
                       DidYouMean(kTokenIdsField, NamesOf(context.fields)));
  }
  if (ids->row_dims.size() != 1 || (!ids->has_any_length() && ids->row_dims[0] < 2)) {
    return train.Error("the rows of '", kTokenIdsField, "' are ", ids->row_dims,
                       ", expected 2 tokens or more on one axis");
  }
  for (const char* name :
       {kTokenIdsField, kAttentionMaskField, kTokenLabelsField, kPositionsInput}) {
    const Field* field = context.FindField(name);
    if (field == nullptr) continue;
    if (field->row_dims != ids->row_dims) {
      return train.Error("the rows of '", name, "' are ", field->row_dims, ", but those of '",
                         kTokenIdsField, "' are ", ids->row_dims);
    }
    if (!IsInteger(field->dtype) && field->name != kAttentionMaskField)
      return train.Error("'", name, "' is ", field->dtype, ", expected integers");
  }
  return {};
}

}  // namespace

bool TrainsLanguageModel(const ConfigNode& config, const ImportedModel& imported) {
  if (imported.folder() == nullptr || !imported.folder()->generates) return false;
  const ConfigNode& model = config["model"];
  if (!model["task"].is_null()) return model["task"].text == ToString(Task::kGeneration);
  return UsesOwnHead(model) && !HasLoss(config, IsEmbeddingLoss);
}

absl::StatusOr<ModelFunction> ReadLanguageModel(ConfigNode& config, ConfigContext& context) {
  SCULL_RETURN_IF_ERROR(CheckModelKeys(config));
  SCULL_RETURN_IF_ERROR(CheckFields(config["data"]["train"], context));
  config.Child("model").Child("task").Set(ToString(Task::kGeneration));
  const ConfigNode import = config["model"]["import"];
  LanguageModel model{*context.imported, context.lora, import.Where()};
  SCULL_ASSIGN_OR_RETURN(model.train, ReadTraining(config.Child("optimizer"), context));

  context.info = model.model.StoredInfo();
  std::map<std::string, std::string>& metadata = context.info.metadata;
  metadata[kNoRawDataKey] = "it is a language model; give it text with `scull generate`";
  for (const char* input : {kTokenIdsField, kAttentionMaskField}) {
    if (context.FindField(input) != nullptr) metadata[kImportedInputsKey] += PortLine(input, input);
  }
  metadata[kImportedOutputsKey] = PortLine(kLogitsOutput, kLogitsOutput);
  return model;
}

}  // namespace scull
