// ReadLayers: a model written as a list of layers.
#include "absl/strings/numbers.h"
#include "scull/estimator/config/context.h"

namespace scull {
namespace {

// A data field, or one of a layer's outputs.
struct Source {
  std::string name;
  size_t output = 0;
  std::string where;
};

struct Layer {
  std::string name;
  std::string place;
  std::vector<Source> inputs;
  std::function<Vars(const LayerCall&)> call;
};

// Reads one list of layers, whose names are unique within it.
class LayerListReader {
 public:
  explicit LayerListReader(ConfigContext& context) : context_(context) {
    for (const Field& field : context.fields) owner_of_name_[field.name] = "a field of the data";
  }

  absl::Status Add(ConfigNode& node) {
    Layer layer{.place = node.place};
    SCULL_ASSIGN_OR_RETURN(layer.call, context_.typed.Read(context_.typed.catalogue().layers, node,
                                                           {"name", "input", "inputs"}));
    SCULL_ASSIGN_OR_RETURN(layer.inputs, ReadInputs(node));
    SCULL_ASSIGN_OR_RETURN(layer.name, ClaimName(node));
    layers_.push_back(std::move(layer));
    return {};
  }

  // "name" or "name:output", of a field or a layer added so far.
  absl::StatusOr<Source> ReadSource(const ConfigNode& node) const {
    Source source{.where = node.Where()};
    SCULL_ASSIGN_OR_RETURN(source.name, node.AsString());
    const size_t colon = source.name.rfind(':');
    if (!owner_of_name_.contains(source.name) && colon != std::string::npos &&
        absl::SimpleAtoi(source.name.substr(colon + 1), &source.output)) {
      source.name.resize(colon);
    }
    if (owner_of_name_.contains(source.name)) return source;
    std::vector<std::string> known;
    for (const auto& [name, owner] : owner_of_name_) known.push_back(name);
    return node.Error("no data field or earlier layer is named '", source.name, "'",
                      DidYouMean(source.name, known));
  }

  const std::vector<Layer>& layers() const { return layers_; }

 private:
  absl::StatusOr<std::vector<Source>> ReadInputs(ConfigNode& node) {
    if (!node["input"].is_null() && !node["inputs"].is_null()) {
      return node["inputs"].Error("give either this or 'input', not both");
    }
    ConfigNode& given = node.Child(node["inputs"].is_null() ? "input" : "inputs");
    if (given.is_null()) {
      if (!layers_.empty()) return std::vector<Source>{{layers_.back().name, 0, node.Where()}};
      const std::string field = context_.OnlyInputField();
      if (field.empty()) {
        return node.Error(
            "the data has several fields, so the first layer needs 'input', such as '",
            context_.fields[0].name, "'");
      }
      context_.Infer(given, field, "the only input field");
    }
    std::vector<Source> sources;
    for (const ConfigNode& item : given.is_list() ? given.children : std::vector{given}) {
      SCULL_ASSIGN_OR_RETURN(sources.emplace_back(), ReadSource(item));
    }
    return sources;
  }

  // Named layers are counted too, so that naming one renames no other.
  absl::StatusOr<std::string> ClaimName(ConfigNode& node) {
    const std::string type = node["type"].text;
    const int count = ++count_of_type_[type];
    ConfigNode& given = node.Child("name");
    if (given.is_null()) given.Set(Text(type, "_", count));
    SCULL_ASSIGN_OR_RETURN(const std::string name, given.AsString());
    if (name.find(':') != std::string::npos) return given.Expected("a name without ':'");
    const auto [owner, is_new] = owner_of_name_.emplace(name, Text("the layer at ", node.place));
    if (!is_new) return given.Error("'", name, "' is already the name of ", owner->second);
    return name;
  }

  ConfigContext& context_;
  std::map<std::string, std::string> owner_of_name_;
  std::map<std::string, int> count_of_type_;
  std::vector<Layer> layers_;
};

Var BuildLayers(const std::vector<Layer>& layers, const Source& output, const Features& in) {
  Builder builder = in.builder();
  std::map<std::string, Vars> outputs;
  const auto value_of = [&](const Source& source) {
    const auto at = builder.At(source.where);
    const auto found = outputs.find(source.name);
    const Vars values = found == outputs.end() ? Vars{in[source.name]} : found->second;
    if (source.output < values.size()) return values[source.output];
    return builder.Fail(Text("'", source.name, "' has no output ", source.output, "; it has ",
                             values.size(), ", counted from 0"));
  };
  for (const Layer& layer : layers) {
    LayerCall call{builder, layer.name};
    for (const Source& source : layer.inputs) call.inputs.push_back(value_of(source));
    const auto at = builder.At(layer.place);
    outputs[layer.name] = layer.call(call);
  }
  return value_of(output);
}

}  // namespace

absl::StatusOr<Network> ReadLayers(ConfigNode& model, ConfigContext& context) {
  if (!model["loss"].is_null()) {
    return model["loss"].Error(
        "names a variable of model.program; layers take the top-level 'loss'");
  }
  LayerListReader reader(context);
  for (ConfigNode& node : model.Child("layers").children) SCULL_RETURN_IF_ERROR(reader.Add(node));
  Source output{reader.layers().back().name, 0, model.Where()};
  if (!model["output"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(output, reader.ReadSource(model["output"]));
  }
  return Network{[layers = reader.layers(), output](const Features& in) {
    return Network::Values{BuildLayers(layers, output, in)};
  }};
}

}  // namespace scull
