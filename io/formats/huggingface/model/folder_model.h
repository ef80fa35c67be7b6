// A FolderModel is an ImportedModel that came from a Hugging Face folder: its body, with one head.
//
// One trial build when it is made shows that the weights and config.json agree.
#pragma once

#include <memory>
#include <set>

#include "scull/io/formats/huggingface/model/model_parts.h"
#include "scull/io/formats/import/model_source.h"

namespace scull {

class FolderModel final : public ModelSource {
 public:
  using Strings = std::vector<std::string>;
  using VarMap = std::map<std::string, Var>;

  // With the folder's own head. `weight_bits` is as in ImportOptions.
  static absl::StatusOr<std::shared_ptr<const ModelSource>> Of(Folder folder, int weight_bits);
  absl::StatusOr<std::shared_ptr<const ModelSource>> WithTrained(
      const TensorMap& weights, const std::optional<LoraOptions>& lora) const override;
  absl::StatusOr<std::shared_ptr<const ModelSource>> WithHead(const TaskHead& head) const override;

  Strings inputs() const override;
  const Strings& outputs() const override { return outputs_; }
  std::optional<Type> InputType(const std::string& input) const override;
  absl::StatusOr<Strings> InputsFor(const Strings& values) const override;
  bool IsOptional(const std::string& input) const override;
  ImageTraits AsImage(const std::string&) const override {
    return {.channel_axis = ChannelAxis::kFirst, .is_bgr = false};
  }
  std::optional<int64_t> VocabularySize(const std::string&) const override;
  int64_t LongestText(const std::string&, int64_t most) const override;
  const std::string& MainOutput() const override { return outputs_[0]; }
  absl::StatusOr<std::string> LastLayerInput() const override;
  absl::StatusOr<std::string> HeadInput() const override { return kHiddenOutput; }
  ChannelAxis ChannelAxisOf(const std::string& value) const override;
  VarMap Build(const VarMap& inputs, const Strings& wanted) const override;
  DecoderOutputs BuildDecoder(const DecoderInputs& inputs) const override;
  absl::StatusOr<Language> ReadLanguage() const override;
  ImportReport report() const override { return report_; }
  const FolderTraits* folder() const override { return &parts_.traits; }

  // These two are in folder_inference.cc.
  ModelInfo StoredInfo() const override;
  absl::StatusOr<InferenceModel> ToInferenceModel(const TensorMap& example) const override;

 private:
  FolderModel(const std::shared_ptr<const Folder>& folder, TaskHead head)
      : parts_{.folder = folder, .head = std::move(head), .traits = folder->traits} {}

  static absl::StatusOr<std::shared_ptr<const FolderModel>> Create(
      const std::shared_ptr<const Folder>& folder, const TaskHead& head);
  absl::Status SettleHead();
  // Builds the model once, to fill in the report and to find the weights that it leaves unused.
  absl::Status BuildOnTrial();
  absl::Status CheckUnusedWeights(const std::set<std::string>& used);

  ModelParts parts_;
  Strings outputs_;
  ImportReport report_;
  int hidden_rank_ = 0;
  // Those of the body's weights that transformers' class has, but that this model does not read.
  TensorMap spare_weights_;
  std::set<std::string> state_names_;      // Of all the model's weights, stored or new.
  std::set<std::string> linear_matrices_;  // The body's that only products read, as in the Folder.
};

}  // namespace scull
