// A ModelSource is what the copies of an ImportedModel share: an ImportedNet (imported_net.h) or a
// FolderModel (huggingface/folder_model.h). imported_model.h says what each method does.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/framework/builder.h"
#include "scull/io/formats/decoder.h"
#include "scull/io/formats/import/import_options.h"
#include "scull/io/formats/import/import_report.h"
#include "scull/io/formats/input_traits.h"
#include "scull/io/formats/language.h"
#include "scull/io/formats/task_head.h"
#include "scull/io/inference_model.h"
#include "scull/operators/lora.h"

namespace scull {

class ModelSource {
 public:
  virtual ~ModelSource() = default;

  virtual std::vector<std::string> inputs() const = 0;
  virtual const std::vector<std::string>& outputs() const = 0;
  virtual std::optional<Type> InputType(const std::string& input) const = 0;
  virtual absl::StatusOr<std::vector<std::string>> InputsFor(
      const std::vector<std::string>& values) const = 0;
  virtual bool UsesDefault(const std::string& /*input*/) const { return false; }
  virtual bool IsOptional(const std::string& /*input*/) const { return false; }
  virtual bool IsPretrained() const { return true; }
  virtual ModelInfo StoredInfo() const = 0;

  virtual ImageTraits AsImage(const std::string& input) const = 0;
  virtual std::optional<int64_t> VocabularySize(const std::string& input) const = 0;
  virtual int64_t LongestText(const std::string& input, int64_t most) const = 0;

  virtual const std::string& MainOutput() const = 0;
  virtual std::string FinalActivation() const { return ""; }
  virtual absl::StatusOr<std::string> LastLayerInput() const = 0;
  virtual absl::StatusOr<std::string> HeadInput() const = 0;
  virtual absl::StatusOr<std::string> LastFeatureMap() const { return HeadInput(); }
  virtual ChannelAxis ChannelAxisOf(const std::string& value) const = 0;

  // `wanted` is not empty.
  virtual std::map<std::string, Var> Build(const std::map<std::string, Var>& inputs,
                                           const std::vector<std::string>& wanted) const = 0;
  virtual DecoderOutputs BuildDecoder(const DecoderInputs& inputs) const {
    const Var failed = inputs.input_ids.builder().Fail(NoDecoder());
    return {failed, failed};
  }
  virtual absl::StatusOr<Language> ReadLanguage() const { return NoDecoder(); }
  virtual absl::StatusOr<InferenceModel> ToInferenceModel(const TensorMap& example) const = 0;
  virtual std::vector<std::string> ParametersIn(const TensorMap& /*state*/) const { return {}; }
  virtual ImportReport report() const = 0;

  virtual const FolderTraits* folder() const { return nullptr; }
  virtual absl::StatusOr<std::shared_ptr<const ModelSource>> WithHead(const TaskHead&) const {
    return InvalidArgument("only a Hugging Face model has a choice of tasks");
  }
  virtual absl::StatusOr<std::shared_ptr<const ModelSource>> WithTrained(
      const TensorMap& /*weights*/, const std::optional<LoraOptions>& /*lora*/) const {
    return InvalidArgument(
        "only a Hugging Face model can take trained weights in place of its own");
  }

 private:
  static absl::Status NoDecoder() {
    return InvalidArgument("the model does not generate text; only a Hugging Face decoder does");
  }
};

}  // namespace scull
