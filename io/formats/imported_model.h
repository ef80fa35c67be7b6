// An ImportedModel is an ONNX, Caffe or Caffe2 file, or a Hugging Face folder, that can be built
// into a program, as a function of layers can. Its weights become parameters, so it trains like any
// other model, and a file can be cut at any value. docs/reference/import.md and
// docs/reference/huggingface.md explain the rules.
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
#include "scull/io/formats/task_head.h"
#include "scull/io/inference_model.h"
#include "scull/operators/lora.h"

namespace scull {

struct Language;    // See language.h.
class ModelSource;  // Opaque to users; see import/model_source.h.

// Immutable, cheap to copy and thread-safe, so a model function can capture it.
class ImportedModel {
 public:
  // Tells the format by content. A damaged file is DataLoss. An op that is not supported is refused
  // only when a value that needs it is built, or here if nothing could be built without one. A
  // single Unimplemented error lists all such ops. `path` may be "hf:OWNER/NAME", which is
  // downloaded as FetchHubModel (io/hub/hub.h) does.
  //
  // A PEFT adapter's folder gives its base model, frozen, with the adapter. That and the layers
  // that were saved with it train, and RecordedLora (io/adapters.h) finds it in StoredInfo().
  static absl::StatusOr<ImportedModel> Load(const std::string& path,
                                            const ImportOptions& options = {},
                                            FileSystem& files = FileSystem::Default());

  // The names of the inputs and of the outputs, in the file's order.
  std::vector<std::string> inputs() const;
  const std::vector<std::string>& outputs() const;
  // The type that the file declares; no value if it gives no shape.
  std::optional<Type> InputType(const std::string& input) const;
  // The inputs that these values need, or an error that suggests the nearest name.
  absl::StatusOr<std::vector<std::string>> InputsFor(const std::vector<std::string>& values) const;
  // Whether the file has an input of this name whose stored default the model uses.
  bool UsesDefault(const std::string& input) const;
  // Whether Build can do without this input, as BERT can without its mask.
  bool IsOptional(const std::string& input) const;
  // False for a net that comes without weights.
  bool IsPretrained() const;
  // The class names and the preprocessing that the file's metadata gives, as Scull's exports do.
  ModelInfo StoredInfo() const;

  // What the metadata and the first nodes show of the images that this input takes.
  ImageTraits AsImage(const std::string& input) const;
  // The number of rows of the table in which this input's ids are looked up, if there is one.
  std::optional<int64_t> VocabularySize(const std::string& input) const;
  // How many ids in a row of this input the model has positions for, up to `most`.
  int64_t LongestText(const std::string& input, int64_t most) const;

  // The first output that holds scores or features, and not the class that an ArgMax has chosen.
  const std::string& MainOutput() const;
  // The op that the main output ends in: "softmax", "log_softmax", "sigmoid", or else "".
  std::string FinalActivation() const;
  // The value that the last layer with weights before the main output reads.
  absl::StatusOr<std::string> LastLayerInput() const;
  // The value that a new head should read: LastLayerInput if that layer is a head, or the output of
  // a backbone or an encoder, which has none. If the file does not show which, the error names
  // both.
  absl::StatusOr<std::string> HeadInput() const;
  // What a classifier of images pools, in which each position still stands for a part of the image.
  absl::StatusOr<std::string> LastFeatureMap() const;
  // Where the nodes that compute this value leave its channels or features.
  ChannelAxis ChannelAxisOf(const std::string& value) const;

  // Builds the named values, by default the outputs, and nothing that they do not need. Weights
  // become state, named "scope.name", and a second call shares them. Inputs are converted to the
  // file's element types, and may have any batch size. Errors go to the builder and name the node.
  // Quantised weights cannot train, so they are refused unless the options freeze them.
  std::map<std::string, Var> Build(const std::map<std::string, Var>& inputs,
                                   const std::vector<std::string>& values = {}) const;
  // For a model with one input: the named value, by default the first output.
  Var operator()(const Arg& input, const std::string& value = "") const;

  // For a Hugging Face model whose task is generation: all but the product that gives its logits.
  DecoderOutputs BuildDecoder(const DecoderInputs& inputs) const;

  // The whole model for a Predictor, under the file's input and output names. Only where the file
  // leaves a shape open that Scull must know, or an input's values decide one, is the model fitted
  // to `example`; it then refuses inputs that differ in that. A net that lacks weights is refused.
  absl::StatusOr<InferenceModel> ToInferenceModel(const TensorMap& example = {}) const;

  // The value of ImportOptions::parameters under which the model has the parameters and the ties
  // that it had when `state`, a checkpoint's tensors, was saved. A checkpoint of release 0.1.0
  // needs this to resume, because that release chose other tensors to train.
  std::vector<std::string> ParametersIn(const TensorMap& state) const;

  // Its notes include what has been rewritten by the building so far.
  ImportReport report() const;

  // What a Hugging Face folder says about its task and its inputs; null for any other model.
  const FolderTraits* folder() const;
  // Reads the tokeniser, chat template and stop tokens of a model that generates text.
  absl::StatusOr<Language> ReadLanguage() const;
  // The same pretrained body for another task, or with a new last layer. Only for such a folder.
  absl::StatusOr<ImportedModel> WithHead(const TaskHead& head) const;
  // The same folder's model, all frozen, with these weights in place of its own: a trainer's state
  // or an export's weights, of which what is not the model's is ignored. Adapters among them stay
  // unmerged, and need the options with which they were trained.
  absl::StatusOr<ImportedModel> WithTrained(const TensorMap& weights,
                                            const std::optional<LoraOptions>& lora) const;

 private:
  friend absl::StatusOr<ImportedModel> LoadLanguageModel(const std::string& path,
                                                         const ImportOptions& options,
                                                         FileSystem& files);

  explicit ImportedModel(std::shared_ptr<const ModelSource> source) : source_(std::move(source)) {}

  std::shared_ptr<const ModelSource> source_;
};

// A model that generates text, all frozen. `path` is a Hugging Face folder, "hf:OWNER/NAME", a PEFT
// adapter's folder, or an export of such a model that Scull has trained.
absl::StatusOr<ImportedModel> LoadLanguageModel(const std::string& path,
                                                const ImportOptions& options = {},
                                                FileSystem& files = FileSystem::Default());

// Whether the path is "hf:..." or a folder with some of a Hugging Face model's files.
bool IsHuggingFaceModel(const std::string& path, FileSystem& files = FileSystem::Default());

// What a final softmax, log softmax or sigmoid reads, in the shape of `output`; or else `output`.
// Give this to a loss that takes logits.
Var LogitsOf(const Arg& output);

// Keys of ModelInfo::metadata that make an ONNX export fit where the imported file did. Each value
// has a PortLine for each input or output, in order.
inline constexpr char kImportedInputsKey[] = "import.inputs";
inline constexpr char kImportedOutputsKey[] = "import.outputs";

// The two names of one input or output, with a tab between them and a newline after them.
std::string PortLine(const std::string& name_in_model, const std::string& name_in_file);
// The lines of ports that have the same names in the model as in the file.
std::string PortLines(const std::vector<std::string>& names);

// Whether the file holds a Caffe or Caffe2 net, judged by its content. False if it cannot be read.
bool HoldsCaffeNet(const std::string& path);

}  // namespace scull
