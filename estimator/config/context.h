// A config becomes a model function in steps. job.cc reads the data first, and puts what it has
// learned, such as the fields and the label, into a ConfigContext. ReadModelFunction then calls a
// reader for each section, and they all share that context:
//
//   loss, metrics  first only name the values that they will need (model/objective.h)
//   model          becomes a Network, by ReadLayers, ReadImport or ReadSavedProgram
//   loss, metrics  become an Objective on that network's values
//   optimizer      becomes a function that minimizes the loss, by ReadTraining
//
// A reader builds no ops of the model. It returns a function that will, once for each mode.
// Whatever it has to infer it writes back into the config's tree, which so ends as the resolved
// config. The readers that are declared here are defined in model/.
#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "scull/estimator/config/job_options.h"
#include "scull/estimator/config/syntax/typed.h"
#include "scull/estimator/preprocessed.h"
#include "scull/estimator/run_config.h"
#include "scull/framework/file_system.h"
#include "scull/io/formats/imported_model.h"

namespace scull {

struct ConfigContext {
  // Writes an inferred value into the config, and tells the user.
  void Infer(ConfigNode& node, const std::string& value, const std::string& reason) {
    node.Set(value);
    notes.push_back(Text(node.path, ": ", value, " (", reason, ")"));
  }

  // An override may have given options to a type that the file leaves to be inferred.
  void InferType(ConfigNode& node, const std::string& type, const std::string& reason) {
    if (node.is_null()) {
      Infer(node, type, reason);
    } else if (node.is_map() && node.text.empty() && node["type"].is_null()) {
      Infer(node.Child("type"), type, reason);
    }
  }

  // Null if the data has no such field.
  const Field* FindField(const std::string& name) const {
    const auto found = std::ranges::find(fields, name, &Field::name);
    return found == fields.end() ? nullptr : &*found;
  }

  // A table's features, or the one field that is no target, or the only field; otherwise "".
  std::string OnlyInputField() const {
    if (preprocessing && FindField(kFeaturesField) != nullptr) return kFeaturesField;
    std::vector<std::string> names = NamesOf(fields);
    if (names.size() > 1) {
      std::erase_if(names, [this](const std::string& name) {
        return name == label || targets.contains(name);
      });
    }
    return names.size() == 1 ? names[0] : "";
  }

  // The label column that fills this field; null for tensors, or for any other field.
  const Column* FindLabel(const std::string& field) const {
    if (!preprocessing) return nullptr;
    const auto found = std::ranges::find(preprocessing->labels, field, &Column::field);
    return found == preprocessing->labels.end() ? nullptr : &*found;
  }

  TypedReader typed;
  const MetricTable& metrics;
  FileSystem& files;
  std::vector<Field> fields;
  // The field that data.label names, or "".
  std::string label;
  // The values of the network, or fields, that the losses and metrics name.
  std::vector<ConfigNode> named_values;
  // Those of them that are targets or weights.
  std::set<std::string> targets;
  // What was inferred, for the user.
  std::vector<std::string> notes;
  // The training data, and the rows that are held out of it.
  std::vector<const Dataset*> labelled;
  // What goes into each export.
  ModelInfo info;
  std::optional<ImportedModel> imported;
  // The adapter that the job trains.
  std::optional<LoraOptions> lora;
  // For tables and images. `fields` are then those that Preprocessed gives.
  std::shared_ptr<const Preprocessing> preprocessing;
  std::map<std::string, Ints> class_counts;
  // Whether to check that the preprocessing suits the model. Stored preprocessing is not checked.
  bool checks_fit = true;
  // The config is being written for a user to edit.
  bool writes_template = false;
  // The linear layer at the end of an import that model.fit_head fits; "" if there is none.
  std::string last_layer;
  bool last_layer_is_pretrained = false;
  // What model.fit_head asks for, as RunConfig::fit_first. It reads `train`.
  std::function<absl::StatusOr<std::string>(Trainer&, const RunConfig&)> fit_first;
  DatasetPtr train;
};

// The name that a network's own output has among its named values.
inline constexpr char kMainOutput[] = "";

// The `model` section: the forward pass, and whatever else a saved program brings.
struct Network {
  struct Values {
    std::map<std::string, Var> named;
    // Absent unless has_loss.
    Var loss;
    // What a saved program's signature exports; may be empty.
    std::map<std::string, Var> predictions;
    // An imported model's own outputs, which are exported whatever the loss.
    std::map<std::string, Var> kept;
  };

  // `names` are kMainOutput or among the context's named values.
  std::function<Values(const Features& in, Mode mode, const std::set<std::string>& names)> build;
  // A saved program may compute its own loss, and may have its own optimizer too.
  bool has_loss = false;
  bool updates_parameters = false;
  // An output may be the softmax or sigmoid of the logits that a loss wants.
  bool may_end_in_activation = false;
  // The output is a probability for each element of the label.
  bool gives_probabilities = false;
  // For each field that feeds an input of the model's file directly, the shape that the file gives.
  std::map<std::string, Shape> declared_shapes;
  // The output is [batch, length, classes], and does not have its classes on axis 1.
  bool has_classes_last = false;
  // The output is [batch, texts, width], and the export has only Values::predictions.
  bool embeds_texts = false;
};

// Loads the file that model.import names. `section` is `model`.
absl::StatusOr<ImportedModel> LoadImport(const ConfigNode& section, FileSystem& files,
                                         const JobOptions& job_options = {});

// The shape that a tensor of model.import has for the context's fields, as `section` feeds them.
absl::StatusOr<Shape> ShapeOfImported(const std::string& tensor, ConfigNode section,
                                      ConfigContext context);

// The training rows in each class of an integer field. Reads the data unless it was fitted.
absl::StatusOr<Ints> ClassCounts(const std::string& field, const ConfigNode& asker,
                                 const ConfigContext& context);

// These write what they infer into the config. What they return does not refer to their arguments.
absl::StatusOr<Network> ReadLayers(ConfigNode& model, ConfigContext& context);
absl::StatusOr<Network> ReadSavedProgram(ConfigNode& model, ConfigContext& context);
absl::StatusOr<Network> ReadImport(ConfigNode& section, ConfigContext& context);

// A list of layers, named "scope.name", as a function of its input. Without `takes_input` the first
// layer reads the data, as a model's does.
using LayerChain = std::function<Var(const Features& in, Mode mode, const Var& input)>;
absl::StatusOr<LayerChain> ReadLayerChain(ConfigNode& list, const ConfigNode& blocks,
                                          const std::string& scope, bool takes_input,
                                          ConfigContext& context);

// The section model.head, as a function of an imported tensor of the shape `features`, whose
// channels the model's file shows to be at `channel_axis`. Writes what it infers into `head`.
absl::StatusOr<LayerChain> ReadHead(ConfigNode& head, const ConfigNode& blocks,
                                    const Shape& features, ChannelAxis channel_axis,
                                    ConfigContext& context);

// A head has one output for each class of an integer label, or for each value of a float one.
absl::StatusOr<int64_t> OutputsForLabel(const ConfigNode& asker, const ConfigContext& context);
// The key model.head.classes; 0 if it is left out.
absl::StatusOr<int64_t> ReadHeadClasses(ConfigNode& node, ConfigContext& context);

// The field that feeds each input: the one of its name, or the only one that is left.
absl::StatusOr<std::map<std::string, std::string>> MatchInputs(
    const std::vector<std::string>& inputs, const ConfigNode& node, ConfigContext& context);
// The section `optimizer`, as a function that minimizes a loss.
absl::StatusOr<std::function<void(const Var& loss)>> ReadTraining(ConfigNode& node,
                                                                  ConfigContext& context);
// The model, which outside training takes sequences of any length if its file does. `node` is
// model.free_length.
absl::StatusOr<ModelFunction> WithFreeLength(const ModelFunction& model, const Network& network,
                                             ConfigNode& node, ConfigContext& context);
// Reads the sections model, loss, optimizer and metrics.
absl::StatusOr<ModelFunction> ReadModelFunction(ConfigNode& config, ConfigContext& context);

}  // namespace scull
