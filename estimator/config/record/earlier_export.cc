#include "scull/estimator/config/record/earlier_export.h"

#include "scull/estimator/config/syntax/yaml.h"

namespace scull {

absl::Status SpellOutEarlierNetwork(const InferenceModel& model, ConfigNode& config) {
  for (const char* key : {"layers", "import", "program"}) {
    if (!config["model"][key].is_null()) return {};
  }
  // Biases keep their names and shapes in an int8 model too.
  const auto bias_dims = [&](const char* layer) {
    const auto bias = model.weights.find(Text(layer, ".bias"));
    return bias == model.weights.end() ? Ints() : bias->second.dims();
  };
  const Ints outputs = bias_dims("head");
  if (bias_dims("hidden1") != Ints{128} || bias_dims("hidden2") != Ints{64} || outputs.size() != 1)
    return {};
  const std::string yaml = Text(
      "[{type: linear, name: hidden1, units: 128}, relu, {type: dropout, rate: 0.1}, "
      "{type: linear, name: hidden2, units: 64}, relu, {type: linear, name: head, units: ",
      outputs[0], "}]");
  return SetYaml(MakeNodeAt(config, "model.layers"), yaml);
}

}  // namespace scull
