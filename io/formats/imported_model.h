// ONNX, Caffe and Caffe2 models as ordinary programs. docs/import.md explains the rules.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/framework/builder.h"
#include "scull/io/inference_model.h"

namespace scull {

struct ImportOptions {
  // A Caffe net's caffemodel, or a Caffe2 predict net's init net.
  std::string weights;
  // Patterns, as in MatchesPattern, over the weights' names and aliases; each must match some.
  // `freeze` keeps weights and statistics as they are, `train` trains floats that look like
  // constants, and `untie` gives each reader of a weight its own copy.
  std::vector<std::string> freeze, train, untie;
  // An ONNX input may have a stored default. It stays an input if it is named here, and is a weight
  // otherwise. Other names are ignored.
  std::vector<std::string> fed;
  // Lets ToInferenceModel start the weights that are not stored as training would, for those who
  // only look at a net or time it.
  bool allow_untrained = false;
};

struct ImportedWeight {
  enum class Use : uint8_t { kTrainable, kFrozen, kStatistic, kConstant };

  std::string name;
  // After its first reader, such as "layer1.0.conv1.weight"; exporters often lose the real name.
  std::string alias;
  // No value until the model is built, in a net that comes without weights.
  std::optional<Type> type;
  Use use = Use::kConstant;
  // The nodes that share it, if it is learned and there are several.
  std::vector<std::string> tied;
  // The weight that the file stores in its place, if it is a copy of one.
  std::string copy_of;
};

// "trainable", "frozen", "statistic" or "constant".
std::string ToString(ImportedWeight::Use use);

struct ImportReport {
  std::string format;  // "ONNX", "Caffe" or "Caffe2".
  // The floats, in the order that they are read.
  std::vector<ImportedWeight> weights;
  // What was rewritten or left out.
  std::vector<std::string> notes;
};

// A few lines: the counts, the ties and the notes.
std::vector<std::string> Summary(const ImportReport& report);

// Immutable, cheap to copy and thread-safe, so a model function can capture it.
class ImportedModel {
 public:
  // Tells the format by content. A damaged file is DataLoss. An op that is not supported is refused
  // when a value that needs it is built, or here if all do. One Unimplemented error lists them all.
  static absl::StatusOr<ImportedModel> Load(const std::string& path,
                                            const ImportOptions& options = {},
                                            FileSystem& files = FileSystem::Default());

  // In the file's order.
  std::vector<std::string> inputs() const;
  const std::vector<std::string>& outputs() const;
  // As the file declares it; no value if it gives no shape.
  std::optional<Type> InputType(const std::string& input) const;
  // The inputs that these values need, or an error that suggests the nearest name.
  absl::StatusOr<std::vector<std::string>> InputsFor(const std::vector<std::string>& values) const;
  // The value that the last layer with weights reads: where to cut to replace the head.
  absl::StatusOr<std::string> HeadInput() const;
  // Whether a residual connection passes that layer by, as at the end of an encoder or a backbone.
  // Such a model has no head to replace; a new one belongs after its output.
  bool EndsInResidual() const;
  // The op that the first output ends in: "softmax", "log_softmax", "sigmoid", or else "".
  std::string FinalActivation() const;

  // Builds the named values, by default the outputs, and nothing that they do not need. Weights
  // become state, named "scope.name", and a second call shares them. Inputs are converted to the
  // file's element types, and may have any batch size. Errors go to the builder and name the node.
  std::map<std::string, Var> Build(const std::map<std::string, Var>& inputs,
                                   const std::vector<std::string>& values = {}) const;
  // For a model with one input: the named value, by default the first output.
  Var operator()(const Arg& input, const std::string& value = "") const;

  // The whole model for a Predictor, under the file's input and output names. Only where the file
  // leaves a shape open that Scull must know, or an input's values decide one, is the model fitted
  // to `example`; it then refuses inputs that differ in that. A net that lacks weights is refused.
  absl::StatusOr<InferenceModel> ToInferenceModel(const TensorMap& example = {}) const;

  // Includes what building has rewritten so far.
  ImportReport report() const;

 private:
  struct Impl;
  explicit ImportedModel(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<Impl> impl_;
};

// What a final softmax, log softmax or sigmoid reads, in the shape of `output`; or else `output`.
// Give this to a loss that takes logits.
Var LogitsOf(const Arg& output);

// Keys of ModelInfo::metadata that make an ONNX export fit where the imported file did. Each value
// has a line for each port, in order: its name in the model, a tab, and its name in the file.
inline constexpr char kImportedInputsKey[] = "import.inputs";
inline constexpr char kImportedOutputsKey[] = "import.outputs";

}  // namespace scull
