// A FolderModel is an ImportedModel that came from a Hugging Face folder: its body, with one head.
//
// Building it calls the architecture's functions, and answers each request for a weight with the
// folder's. One trial build when it is made shows that the weights and config.json agree.
#pragma once

#include <memory>
#include <set>

#include "scull/io/formats/huggingface/folder.h"
#include "scull/io/formats/huggingface/model/sentence_pooling.h"
#include "scull/io/formats/import/model_source.h"

namespace scull {

inline constexpr char kPixelsInput[] = "pixel_values";
inline constexpr char kHiddenOutput[] = "last_hidden_state";
inline constexpr char kPoolerOutput[] = "pooler_output";
// What a classifier's last layer reads.
inline constexpr char kSummaryValue[] = "summary";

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
  const FolderTraits* folder() const override { return &traits_; }

  // These two are in folder_inference.cc.
  ModelInfo StoredInfo() const override;
  absl::StatusOr<InferenceModel> ToInferenceModel(const TensorMap& example) const override;

 private:
  class Building;

  FolderModel(std::shared_ptr<const Folder> folder, TaskHead head)
      : folder_(std::move(folder)), head_(std::move(head)), traits_(folder_->traits) {}

  static absl::StatusOr<std::shared_ptr<const FolderModel>> Create(
      std::shared_ptr<const Folder> folder, const TaskHead& head);
  absl::Status SettleHead();
  // Builds the model once, to fill in the report and to find the weights that it leaves unused.
  absl::Status BuildOnTrial();
  absl::Status CheckUnusedWeights(const std::set<std::string>& used);
  // The folder's adapter for this head, under the names that its matrices have in the model.
  TensorMap Adapter() const;
  // Whether this head leaves out the folder's own weight of that name, which is not the body's.
  bool Replaces(const std::string& name) const;
  // What the names of the body's weights start with.
  std::string BodyPrefix() const {
    return has_logits() ? folder_->architecture.body_name + "." : "";
  }

  bool has_logits() const {
    return head_.task != Task::kFeatures && head_.task != Task::kEmbedding;
  }

  std::shared_ptr<const Folder> folder_;
  TaskHead head_;
  FolderTraits traits_;
  SentencePooling pooling_;
  Strings outputs_;
  ImportReport report_;
  int hidden_rank_ = 0;
  // Those of the body's weights that transformers' class has, but that this model does not read.
  TensorMap spare_weights_;
  std::set<std::string> state_names_;      // Of all the model's weights, stored or new.
  std::set<std::string> linear_matrices_;  // The body's that only products read, as in the Folder.
};

}  // namespace scull
