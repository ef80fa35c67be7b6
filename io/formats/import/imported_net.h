// An ImportedNet is an ImportedModel that came from an ONNX, Caffe or Caffe2 file. It passes
// through three forms:
//
//   1. A reader (readers.h) turns the file into a Net (net.h): plain data, whose ops are ONNX's.
//   2. SettleWeights (weights/weight_uses.h) decides which weights train, and gives a SettledNet.
//   3. A Translation (translation.h) builds the nodes in a Builder, each by its rule (rule.h).
//
// Load does the first two once. The third is done for each Build, because the ops depend on the
// shapes of the caller's inputs. The methods below are in import_build.cc and import_inference.cc,
// and the files in traits/ answer questions about the net without building it.
#pragma once

#include <algorithm>
#include <mutex>

#include "scull/io/formats/import/model_source.h"
#include "scull/io/formats/import/translation.h"
#include "scull/io/inference_model.h"
#include "scull/io/tensors/blocks.h"

namespace scull {

using TypeMap = std::map<std::string, Type>;

struct ImportedNet final : ModelSource {
  static absl::StatusOr<std::shared_ptr<const ImportedNet>> Load(const std::string& path,
                                                                 const ImportOptions& options,
                                                                 FileSystem& files);

  Strings inputs() const override;
  const Strings& outputs() const override;
  std::optional<Type> InputType(const std::string& input) const override;
  absl::StatusOr<Strings> InputsFor(const Strings& values) const override;
  bool UsesDefault(const std::string& input) const override;
  bool IsPretrained() const override;
  ModelInfo StoredInfo() const override;
  ImageTraits AsImage(const std::string& input) const override;
  std::optional<int64_t> VocabularySize(const std::string& input) const override;
  int64_t LongestText(const std::string& input, int64_t most) const override;
  const std::string& MainOutput() const override;
  std::string FinalActivation() const override;
  absl::StatusOr<std::string> LastLayerInput() const override;
  absl::StatusOr<std::string> HeadInput() const override;
  absl::StatusOr<std::string> LastFeatureMap() const override;
  ChannelAxis ChannelAxisOf(const std::string& value) const override;
  VarMap Build(const VarMap& inputs, const Strings& wanted) const override;
  absl::StatusOr<InferenceModel> ToInferenceModel(const TensorMap& example) const override;
  Strings ParametersIn(const TensorMap& state) const override;
  ImportReport report() const override;

  // Null if the net has no such input.
  const NetInput* FindInput(const std::string& name) const {
    const auto found = std::ranges::find(model.net.inputs, name, &NetInput::name);
    return found == model.net.inputs.end() ? nullptr : &*found;
  }

  // The size of that input's first axis, if the file fixes it.
  std::optional<Dim> FixedBatchOf(const std::string& name) const {
    const std::optional<Shape>& shape = FindInput(name)->shape;
    if (!shape || shape->empty() || !shape->front().is_constant() || shape->front() == 0)
      return std::nullopt;
    return shape->front();
  }

  // `given` in the input's element type and rank, or else a failure in the builder. Data may lack
  // or add axes of size 1, and images may have another size than the file's.
  static Var Conformed(const Var& given, const NetInput& input);
  // Calls CheckBatchIsFree (traits/free_batch.h), or gives its earlier answer.
  absl::Status CheckFree(const VarMap& inputs, const SymbolValues& file_batch,
                         const Strings& wanted) const;
  // Builds `wanted` from conformed inputs. If their batch size is not one that the file fixes, it
  // frees that size, and checks that this keeps the net's meaning.
  absl::StatusOr<VarMap> Translate(Builder builder, VarMap inputs, const Strings& wanted,
                                   TranslationOptions options) const;
  // Refuses to ignore a value that is given for an input whose default has become a weight.
  absl::Status CheckIsNoDefault(const std::string& name) const;

  // Refuses a net whose trained weights are not stored, unless `allow_untrained`.
  absl::Status CheckHasWeights() const;
  // The whole model, for inputs of these types. It fails unless the model can run on the shapes of
  // the example, which may be empty.
  absl::StatusOr<InferenceModel> ForInference(const TypeMap& types, const TensorMap& example) const;
  // As ForInference with the example's own types, but for any number of rows if the net allows
  // that.
  absl::StatusOr<InferenceModel> FittedTo(const TypeMap& types, const TensorMap& example) const;

  // These two are in frozen_layers.cc. The first fills in `head` and `blocks`.
  absl::Status SettleFrozenLayers(int weight_bits);
  // Until the guard goes, the builder's weights are as those two say.
  Builder::Guard SupplyFrozenLayers(const Builder& builder) const;

  std::string path, format;
  bool allow_untrained = false;
  SettledNet model;
  std::set<std::string> head;            // The frozen weights of the model's classifier.
  std::map<std::string, Blocks> blocks;  // By the name of the weight that they stand for.
  mutable std::mutex mutex;              // Guards the rest.
  mutable std::map<std::string, absl::Status> checked;  // The answers of CheckFree.
  mutable std::set<std::string> notes;                  // What building has added to the report.
};

}  // namespace scull
