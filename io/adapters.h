// What becomes of a LoRA adapter (operators/lora.h) once it is trained: an export notes its
// settings, and a converter merges it into the weights that it stands beside.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scull/io/inference_model.h"
#include "scull/operators/lora.h"

namespace scull {

// Notes what a PEFT folder must say of the adapter. `base` is the model that was imported, as a
// path or "hf:NAME". A note that `info` has already stays, as that of an imported adapter must.
void RecordLora(const LoraOptions& options, const std::string& base, ModelInfo& info);

struct LoraRecord {
  LoraOptions options;  // Without the targets, which the weights' names show.
  std::string base;     // An absolute path, "hf:NAME", or "".
};
// No value if nothing was recorded; DataLoss if the record is malformed.
absl::StatusOr<std::optional<LoraRecord>> RecordedLora(const ModelInfo& info);

// A model with plain weights: each adapter is added to its layer's weight, and blocks are expanded.
// The weights are made one at a time, as they are asked for.
//
// Those that change are float32 and keep their names. If something else also reads an adapted
// weight, that stays as it is, and the sum is a second weight whose name ends in ".merged".
class MergedModel {
 public:
  static absl::StatusOr<MergedModel> Of(const InferenceModel& model);

  const Program& program() const { return program_; }
  std::vector<std::string> WeightNames() const;
  absl::StatusOr<Tensor> Weight(const std::string& name) const;

 private:
  // How a changed weight is made from the source's.
  struct Recipe {
    std::string base;
    std::optional<AdaptedProduct> adapter;
    bool has_outputs_first = true;  // Whether it has the shape of B A, and not of its transpose.
  };

  MergedModel() = default;
  absl::StatusOr<Tensor> BaseWeight(const std::string& name) const;

  Program program_;
  TensorMap source_;
  std::map<std::string, Recipe> recipes_;
};

// The same, with all of its weights made. A model with no adapter and no blocks stays as it is.
absl::StatusOr<InferenceModel> MergeAdapters(const InferenceModel& model);

}  // namespace scull
