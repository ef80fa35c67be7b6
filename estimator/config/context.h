// Internal. What the readers of a config's sections share.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "scull/estimator/config/typed.h"
#include "scull/estimator/model_spec.h"
#include "scull/framework/file_system.h"

namespace scull {

struct ConfigContext {
  // Writes an inferred value into the config, and tells the user.
  void Infer(ConfigNode& node, const std::string& value, const std::string& reason) {
    node.Set(value);
    notes.push_back(Text(node.path, ": ", value, " (", reason, ")"));
  }

  // Null if the data has no such field.
  const Field* FindField(const std::string& name) const {
    const auto found = std::ranges::find(fields, name, &Field::name);
    return found == fields.end() ? nullptr : &*found;
  }

  std::vector<std::string> FieldNames() const {
    std::vector<std::string> names;
    for (const Field& field : fields) names.push_back(field.name);
    return names;
  }

  // The one field that is not the label, or the label if it is alone; otherwise "".
  std::string OnlyInputField() const {
    std::vector<std::string> names = FieldNames();
    if (names.size() > 1) std::erase(names, label);
    return names.size() == 1 ? names[0] : "";
  }

  TypedReader typed;
  const MetricTable& metrics;
  FileSystem& files;
  std::vector<Field> fields;
  // One of the fields, or "".
  std::string label;
  std::vector<std::string> notes;
};

// The `model` section: the forward pass, and whatever else a saved program brings.
struct Network {
  struct Values {
    Var output;
    // Absent unless has_loss.
    Var loss;
    // What a saved program's signature exports; may be empty.
    std::map<std::string, Var> predictions;
  };

  std::function<Values(const Features& in)> build;
  bool has_loss = false;
  bool updates_parameters = false;
};

// These write what they infer into the config. What they return does not refer to their arguments.
absl::StatusOr<Network> ReadLayers(ConfigNode& model, ConfigContext& context);
absl::StatusOr<Network> ReadSavedProgram(ConfigNode& model, ConfigContext& context);
// The sections model, loss, optimizer and metrics.
absl::StatusOr<ModelFunction> ReadModelFunction(ConfigNode& config, ConfigContext& context);

}  // namespace scull
