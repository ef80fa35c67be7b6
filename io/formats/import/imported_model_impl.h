// What the copies of an ImportedModel share.
#pragma once

#include <algorithm>
#include <mutex>

#include "scull/io/formats/import/translation.h"
#include "scull/io/inference_model.h"

namespace scull {

using TypeMap = std::map<std::string, Type>;

struct ImportedModelImpl {
  const NetInput* FindInput(const std::string& name) const {
    const auto found = std::ranges::find(model.net.inputs, name, &NetInput::name);
    return found == model.net.inputs.end() ? nullptr : &*found;
  }

  // The first size, if the file fixes it.
  std::optional<Dim> FixedBatchOf(const std::string& name) const {
    const std::optional<Shape>& shape = FindInput(name)->shape;
    if (!shape || shape->empty() || !shape->front().is_constant() || shape->front() == 0)
      return std::nullopt;
    return shape->front();
  }

  // Data may lack, or add, axes of size 1, and images may have another size than the file's.
  static Var Conformed(const Var& given, const NetInput& input);
  absl::Status CheckFree(const VarMap& inputs, const SymbolValues& file_batch,
                         const Strings& wanted);
  // Frees the batch axis where the inputs need that.
  absl::StatusOr<VarMap> Translate(Builder builder, VarMap inputs, const Strings& wanted,
                                   TranslationOptions options);
  // Refuses to ignore a value that is given for an input whose default has become a weight.
  absl::Status CheckIsNoDefault(const std::string& name) const;

  absl::Status CheckHasWeights() const;
  // Fails unless the model can run on the shapes of the example, which may be empty.
  absl::StatusOr<InferenceModel> ForInference(const TypeMap& types, const TensorMap& example);
  // With the example's shapes, but with any number of rows if the net allows that.
  absl::StatusOr<InferenceModel> FittedTo(const TypeMap& types, const TensorMap& example);

  std::string path, format;
  bool allow_untrained = false;
  SettledNet model;
  std::mutex mutex;  // Guards the rest.
  std::map<std::string, absl::Status> checked;
  std::set<std::string> notes;
};

}  // namespace scull
