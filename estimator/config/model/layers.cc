// ReadLayers makes a Network from a list of layers. Blocks and repeats are expanded as they are
// read, into one flat list whose names are dotted paths.
#include <set>

#include "absl/strings/numbers.h"
#include "scull/estimator/config/context.h"
#include "scull/estimator/config/model/layer_block.h"
#include "scull/estimator/config/model/layer_list.h"

namespace scull {
namespace {

using layer_list::Layer, layer_list::Sharing, layer_list::Source;

constexpr size_t kMostLayers = 100'000;
constexpr int kDeepestBlock = 16;

// One use of a layer or a block, before it is expanded.
struct Use {
  std::string name;
  std::string scope;
  std::vector<Source> inputs;
  int depth = 0;
};

// What all the lists of one model share.
struct Expansion {
  ConfigContext& context;
  const ConfigNode& blocks;
  std::vector<Layer> layers;
  std::set<std::string> full_names;
  std::vector<Sharing> sharings;
};

std::string Within(const std::string& outer, const std::string& name) {
  return outer.empty() ? name : Text(outer, ".", name);
}

// Reads one list of layers: the model's, or a block's for one use of it.
class LayerListReader {
 public:
  LayerListReader(Expansion& expansion, Use use) : expansion_(expansion), use_(std::move(use)) {
    for (const Field& field : expansion.context.fields)
      known_[field.name] = {{field.name}, "a field of the data"};
  }

  // Within a block, a name hides a data field's.
  void AddInput(const std::string& name, const Source& source) {
    known_[name] = {source, "an input of the block"};
    if (!previous_) previous_ = source;
  }

  // Returns the last layer's output.
  absl::StatusOr<Source> AddAll(ConfigNode& list) {
    for (ConfigNode& node : list.children) SCULL_RETURN_IF_ERROR(Add(node));
    return *previous_;
  }

  // "name" or "name:output", of a field, an input or a layer added so far.
  absl::StatusOr<Source> ReadSource(const ConfigNode& node) const {
    SCULL_ASSIGN_OR_RETURN(std::string name, node.AsString());
    size_t output = 0;
    const size_t colon = name.rfind(':');
    if (!known_.contains(name) && colon != std::string::npos &&
        absl::SimpleAtoi(name.substr(colon + 1), &output)) {
      name.resize(colon);
    }
    if (const auto found = known_.find(name); found != known_.end()) {
      return Source{found->second.source.name, found->second.source.output + output, node.Where()};
    }
    if (const auto& table = expansion_.context.preprocessing;
        table && expansion_.context.targets.contains(name) &&
        std::ranges::count(table->features, name, &Column::name) > 0)
      return node.Error("the column '", name,
                        "' is a feature; to predict it, list it in data.label");
    return node.Error("no data field or earlier layer is named '", name, "'",
                      DidYouMean(name, NamesOf(known_)));
  }

 private:
  struct Known {
    Source source;
    std::string owner;
    std::vector<std::string> scopes;  // For a layer: of each copy's parameters.
  };

  absl::Status Add(ConfigNode& node) {
    SCULL_ASSIGN_OR_RETURN(const std::string type, NormalizeType(node));
    const bool is_block = !expansion_.blocks[type].is_null();
    Layer layer{.place = node.place};
    if (!is_block) {
      const TypedReader& typed = expansion_.context.typed;
      SCULL_ASSIGN_OR_RETURN(layer.call, typed.Read(typed.catalogue().layers, node, LayerKeys()));
    }
    Use use{.depth = use_.depth + 1};
    SCULL_ASSIGN_OR_RETURN(use.inputs, ReadInputs(node));
    SCULL_ASSIGN_OR_RETURN(const std::string name, ClaimName(node));
    SCULL_ASSIGN_OR_RETURN(const bool train_only,
                           node["train_only"].is_null() ? false : node["train_only"].AsBool());

    const ConfigNode& repeat = node["repeat"];
    SCULL_ASSIGN_OR_RETURN(const int64_t repeats, repeat.is_null() ? 1 : repeat.AsInt());
    if (repeats < 1) return repeat.Expected("1 or more");
    if (use.inputs.empty() && (repeats > 1 || train_only)) return node.Error("needs an input");
    const ConfigNode& share = node["share"];
    SCULL_ASSIGN_OR_RETURN(const std::vector<std::string> shared, ReadShared(share, repeats));

    std::vector<std::string> scopes;
    for (int64_t i = 0; i < repeats; ++i) {
      const std::string suffix = repeat.is_null() ? "" : Text(".", i);
      use.name = Within(use_.name, name) + suffix;
      use.scope = scopes.emplace_back(shared.empty() ? Within(use_.scope, name) + suffix
                                                     : shared[i % shared.size()]);
      const size_t begin = expansion_.layers.size();
      if (i > 0) use.inputs[0] = *previous_;
      const Source skipped_to = use.inputs.empty() ? Source() : use.inputs[0];
      SCULL_ASSIGN_OR_RETURN(previous_,
                             is_block ? AddBlock(node, use) : AddLayer(node, layer, use));
      if (!shared.empty())
        expansion_.sharings.push_back({begin, expansion_.layers.size(), share.text, share.Where()});
      if (!train_only) continue;
      // Outside training the layer or block is not built, and its input stands in for it.
      const Use choice{use.name + ":trained", use.scope, {*previous_, skipped_to}};
      SCULL_ASSIGN_OR_RETURN(previous_, AddLayer(node, {.place = node.place}, choice));
    }
    previous_->where = node.Where();
    known_[name] = {*previous_, Text("the layer at ", node.place), scopes};
    return {};
  }

  absl::StatusOr<Source> AddLayer(const ConfigNode& node, Layer layer, const Use& use) {
    if (expansion_.layers.size() == kMostLayers)
      return node.Error("the model has more than ", kMostLayers, " layers");
    if (!expansion_.full_names.insert(use.name).second)
      return node.Error("two layers are both named '", use.name, "'");
    expansion_.layers.push_back(
        {use.name, use.scope, layer.place, use.inputs, std::move(layer.call)});
    return Source{use.name, 0, node.Where()};
  }

  absl::StatusOr<Source> AddBlock(const ConfigNode& node, const Use& use) {
    const std::string& type = node["type"].text;
    if (use.depth > kDeepestBlock)
      return node.Error("blocks nest deeper than ", kDeepestBlock, "; does '", type,
                        "' use itself?");
    SCULL_ASSIGN_OR_RETURN(LayerBlock block, InstantiateBlock(expansion_.blocks[type], node));
    if (block.inputs.size() != use.inputs.size()) {
      return node.Error("block '", type, "' takes ", block.inputs.size(), " inputs, not ",
                        use.inputs.size());
    }
    LayerListReader inner(expansion_, use);
    for (size_t i = 0; i < use.inputs.size(); ++i) inner.AddInput(block.inputs[i], use.inputs[i]);
    absl::StatusOr<Source> output = inner.AddAll(block.layers);
    if (output.ok() && !block.output.is_null()) output = inner.ReadSource(block.output);
    SCULL_RETURN_IF_ERROR(WithContext(output.status(), Text(node.place, ": in '", use.name, "'")));
    return output;
  }

  absl::StatusOr<std::vector<Source>> ReadInputs(ConfigNode& node) {
    if (!node["input"].is_null() && !node["inputs"].is_null()) {
      return node["inputs"].Error("give either this or 'input', not both");
    }
    ConfigNode& given = node.Child(node["inputs"].is_null() ? "input" : "inputs");
    if (given.is_null()) {
      if (previous_) return std::vector<Source>{{previous_->name, previous_->output, node.Where()}};
      ConfigContext& context = expansion_.context;
      const std::string field = context.OnlyInputField();
      if (field.empty()) {
        const auto example = std::ranges::min_element(context.fields, {}, [&](const Field& f) {
          return (f.name == context.label ? 2 : 0) + (context.targets.contains(f.name) ? 1 : 0);
        });
        return node.Error(
            "the data has several fields, so the first layer needs 'input', such as '",
            example->name, "'",
            context.label.empty() ? "; or set data.label to the field with the target" : "");
      }
      const bool joins_columns = context.preprocessing && field == kFeaturesField;
      context.Infer(given, field,
                    joins_columns ? "all the feature columns, joined" : "the only input field");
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
    const auto taken = known_.find(name);
    const bool hides_field =
        use_.depth > 0 && taken != known_.end() && taken->second.source.where.empty();
    if (taken != known_.end() && !hides_field)
      return given.Error("'", name, "' is already the name of ", taken->second.owner);
    const std::string full_name = Within(use_.name, name);
    if (expansion_.context.FindField(full_name))
      return given.Error("'", full_name, "' is the name of a field of the data");
    return name;
  }

  // A layer that shares another's parameters takes that one's scopes: one, or one for each copy.
  absl::StatusOr<std::vector<std::string>> ReadShared(const ConfigNode& share,
                                                      int64_t repeats) const {
    if (share.is_null()) return std::vector<std::string>();
    const auto found = known_.find(share.text);
    if (found == known_.end() || found->second.scopes.empty()) {
      return share.Error("no earlier layer is named '", share.text, "'",
                         DidYouMean(share.text, NamesOf(known_)));
    }
    const int64_t copies = std::ssize(found->second.scopes);
    if (copies == 1 || copies == repeats) return found->second.scopes;
    return share.Error("'", share.text, "' has ", copies,
                       " copies, so this layer needs 'repeat: ", copies, "'");
  }

  Expansion& expansion_;
  Use use_;
  std::map<std::string, Known> known_;
  std::map<std::string, int> count_of_type_;
  std::optional<Source> previous_;
};

}  // namespace

absl::StatusOr<Network> ReadLayers(ConfigNode& model, ConfigContext& context) {
  if (!model["loss"].is_null()) {
    return model["loss"].Error(
        "names a variable of model.program; layers take the top-level 'loss'");
  }
  SCULL_RETURN_IF_ERROR(CheckBlocks(model.Child("blocks"), context.typed.catalogue()));
  const ConfigNode blocks = model["blocks"];
  Expansion expansion{context, blocks};
  LayerListReader reader(expansion, {});
  std::map<std::string, Source> sources;
  SCULL_ASSIGN_OR_RETURN(sources[kMainOutput], reader.AddAll(model.Child("layers")));
  if (!model["output"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(sources[kMainOutput], reader.ReadSource(model["output"]));
  }
  for (const ConfigNode& node : context.named_values) {
    SCULL_ASSIGN_OR_RETURN(sources[node.text], reader.ReadSource(node));
  }
  return Network{[layers = std::move(expansion.layers), sharings = std::move(expansion.sharings),
                  sources](const Features& in, Mode mode, const std::set<std::string>& names) {
    std::map<std::string, Source> wanted;
    for (const std::string& name : names) wanted[name] = sources.at(name);
    return Network::Values{BuildLayers(layers, sharings, wanted, in, mode)};
  }};
}

absl::StatusOr<LayerChain> ReadLayerChain(ConfigNode& list, const ConfigNode& blocks,
                                          const std::string& scope, bool takes_input,
                                          ConfigContext& context) {
  const std::string input_name = scope + ":input";  // No layer can have it.
  Expansion expansion{context, blocks};
  LayerListReader reader(expansion, {scope, scope});
  if (takes_input) reader.AddInput("input", {input_name, 0, list.Where()});
  SCULL_ASSIGN_OR_RETURN(const Source last, reader.AddAll(list));
  return [layers = std::move(expansion.layers), sharings = std::move(expansion.sharings), last,
          input_name](const Features& in, Mode mode, const Var& input) {
    return BuildLayers(layers, sharings, {{kMainOutput, last}}, in, mode,
                       {{input_name, {input}}})[kMainOutput];
  };
}

}  // namespace scull
