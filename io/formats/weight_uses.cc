#include "scull/io/formats/weight_uses.h"

#include <algorithm>
#include <cmath>

namespace scull {
namespace {

using Use = ImportedWeight::Use;

bool IsAny(const NetNode& node, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, node.type) != types.end();
}

bool IsFloatWeight(const NetWeight& weight) {
  return weight.initializer || IsFloat(weight.value.dtype());
}

bool AllOf(const Tensor& tensor, const std::function<bool(double)>& holds) {
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (!holds(tensor.At(i))) return false;
  }
  return true;
}

// As a parameter or statistic is before any training.
bool IsOnesOrZeros(const NetWeight& weight) {
  const double first = weight.value.At(0);
  return (first == 0 || first == 1) &&
         AllOf(weight.value, [&](double value) { return value == first; });
}

// Whether the node only keeps some elements and shuts out others, by its factor or its term.
bool IsMask(const NetNode& node, const NetWeight& weight) {
  constexpr double kHuge = 1e4, kShutsOut = -100;
  if (!AllOf(weight.value, [](double value) { return std::abs(value) < kHuge; })) return true;
  return weight.value.size() > 1 && !IsOnesOrZeros(weight) &&
         AllOf(weight.value, [&](double value) {
           return value == 0 || (node.type == "Mul" ? value == 1 : value <= kShutsOut);
         });
}

bool IsTransposeOf(const Tensor& a, const Tensor& b) {
  if (b.rank() != 2 || a.dtype() != b.dtype() || a.dims() != Ints{b.dims()[1], b.dims()[0]})
    return false;
  const int64_t rows = b.dims()[0], columns = b.dims()[1];
  for (int64_t i = 0; i < b.size(); ++i) {
    if (a.At(i % columns * rows + i / columns) != b.At(i)) return false;
  }
  return true;
}

bool IsStatisticSlot(const NetNode& node, size_t slot) {
  return node.type == "BatchNormalization" && slot >= 3;
}

bool IsProduct(const NetNode& node) {
  return IsAny(node, {"Conv", "ConvTranspose", "Gemm", "MatMul"});
}

bool IsParameterSlot(const NetNode& node, size_t slot) {
  if (IsAny(node, {"Gemm", "MatMul", "Einsum"})) return true;
  if (IsAny(node, {"LSTM", "GRU", "RNN"})) return (slot >= 1 && slot <= 3) || slot == 7;
  return slot > 0 &&
         IsAny(node, {"Conv", "ConvTranspose", "PRelu", "BatchNormalization", "LayerNormalization",
                      "InstanceNormalization", "GroupNormalization", "RMSNormalization"});
}

std::string AliasOf(const NetNode& node, size_t slot) {
  if (IsStatisticSlot(node, slot))
    return node.name + (slot == 3 ? ".running_mean" : ".running_var");
  if (IsAny(node, {"LSTM", "GRU", "RNN"}) && (slot == 2 || slot == 3))
    return node.name + (slot == 2 ? ".recurrent.weight" : ".bias");
  return node.name + (slot == 2 || node.type == "Add" ? ".bias" : ".weight");
}

// Exporters fold the transpose of an embedding table that the last layer shares into a second
// tensor, which would then train apart from the table.
void TieTransposedTables(Net& net) {
  const auto stored = [&](const std::string& name) -> const NetWeight* {
    const auto found = net.weights.find(name);
    if (found == net.weights.end()) return nullptr;
    const NetWeight& weight = found->second;
    return weight.initializer || !IsFloatWeight(weight) || IsOnesOrZeros(weight) ? nullptr
                                                                                 : &weight;
  };
  Strings tables;
  std::vector<NetNode> transposes;
  for (const NetNode& node : net.nodes) {
    if (node.type == "Gather" && stored(node.inputs[0]) != nullptr)
      tables.push_back(node.inputs[0]);
    const NetWeight* factor = node.type == "MatMul" ? stored(node.inputs[1]) : nullptr;
    if (factor == nullptr || std::ranges::count(tables, node.inputs[1]) > 0) continue;
    const auto table = std::ranges::find_if(tables, [&](const std::string& name) {
      return IsTransposeOf(factor->value, net.weights.at(name).value);
    });
    if (table == tables.end()) continue;
    net.notes.push_back(
        Text("'", node.inputs[1], "' is the transpose of '", *table, "', which takes its place"));
    net.weights.erase(node.inputs[1]);
    transposes.push_back({"Transpose", node.name, {*table}, {node.inputs[1]}});
  }
  std::ranges::move(transposes, std::back_inserter(net.nodes));
}

// Splits merged tensors, and returns the original of each copy.
class Splitter {
 public:
  explicit Splitter(Net& net) : net_(net) {}

  // An Identity of a weight is how one exporter stores a second, equal weight.
  void CopyAliases(Net& net) {
    for (NetNode& node : net.nodes) {
      if (node.type != "Identity" || node.inputs.size() != 1 || node.outputs.size() != 1) continue;
      const auto weight = net_.weights.find(node.inputs[0]);
      if (weight == net_.weights.end() || weight->second.initializer) continue;
      Copy(node.inputs[0], node.outputs[0]);
      node.type.clear();
    }
    std::erase_if(net.nodes, [](const NetNode& node) { return node.type.empty(); });
  }

  // Statistics are always split, unless they look like those of one trained layer used twice.
  absl::Status Untie(const Strings& patterns) {
    struct Reader {
      NetNode* node;
      size_t slot;
    };
    std::map<std::string, std::vector<Reader>> readers;
    ForEachNode(net_, [&](NetNode& node) {
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
        const auto weight = net_.weights.find(node.inputs[slot]);
        if (weight != net_.weights.end() && IsFloatWeight(weight->second))
          readers[weight->first].push_back({&node, slot});
      }
    });
    std::erase_if(readers, [](const auto& entry) { return entry.second.size() < 2; });
    std::set<std::string> unused(patterns.begin(), patterns.end());
    for (const auto& [name, list] : readers) {
      bool asked = false;
      for (const std::string& pattern : patterns) {
        if (!MatchesPattern(name, pattern) &&
            !MatchesPattern(AliasOf(*list[0].node, list[0].slot), pattern))
          continue;
        asked = true;
        unused.erase(pattern);
      }
      const auto is_statistic = [](const Reader& r) { return IsStatisticSlot(*r.node, r.slot); };
      const size_t first_slot = list[0].slot;
      const auto is_like_first = [&](const Reader& r) {
        return is_statistic(r) && r.slot == first_slot;
      };
      const bool merged =
          IsOnesOrZeros(net_.weights[name]) || !std::ranges::all_of(list, is_like_first);
      // The name stays with the first reader that keeps the tensor.
      const auto keeper = asked ? list.end() : std::ranges::find_if_not(list, is_statistic);
      for (auto reader = list.begin(); reader != list.end(); ++reader) {
        if (!(asked || (merged && is_statistic(*reader))) ||
            (keeper == list.end() && reader == list.begin()))
          continue;
        std::string copy = Text(name, "@", reader - list.begin());
        while (net_.weights.contains(copy)) copy += '_';
        Copy(name, copy);
        reader->node->inputs[reader->slot] = copy;
      }
    }
    if (unused.empty()) return {};
    return InvalidArgument("the untie pattern '", *unused.begin(),
                           "' matches no weight that several nodes read");
  }

  std::map<std::string, std::string> originals;

 private:
  void Copy(const std::string& from, const std::string& to) {
    net_.weights[to] = net_.weights[from];
    originals[to] = from;
  }

  Net& net_;
};

// Follows each weight through the ops that only rearrange it, to the node that applies it to data.
class UseFinder {
 public:
  explicit UseFinder(SettledNet& settled) : settled_(settled), weights_(settled.net.weights) {
    for (const auto& [name, weight] : weights_)
      sources_[name] = IsFloatWeight(weight) ? Strings{name} : Strings();
  }

  void Visit(const NetNode& node) {
    for (size_t slot = 0; slot < node.inputs.size(); ++slot)
      List(node.inputs[slot], AliasOf(node, slot));
    for (const std::string& output : node.outputs) producers_[output] = &node;
    if (PassesOn(node)) return;
    const bool follows_learned = std::ranges::any_of(
        ValuesRead(node), [&](const auto& name) { return learned_.contains(name); });
    bool learns = false;
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const auto found = sources_.find(node.inputs[slot]);
      for (const std::string& name : found == sources_.end() ? Strings() : found->second) {
        const Use use = UseAt(node, slot, weights_.at(name), follows_learned);
        if (use == Use::kConstant) continue;
        ImportedWeight& weight = settled_.weights[settled_.index[name]];
        if (weight.use == Use::kConstant) weight.alias = AliasOf(node, slot);
        if (weight.use != Use::kStatistic) weight.use = use;
        if (use == Use::kStatistic) settled_.statistics.insert(name);
        if (IsOwnReading(node.inputs[slot], name)) weight.tied.push_back(node.name);
        learns = true;
      }
    }
    if (learns || follows_learned) learned_.insert(node.outputs.begin(), node.outputs.end());
    if (learns && IsProduct(node) && node.inputs.size() > 1 && !node.outputs.empty())
      settled_.layer_inputs[node.outputs[0]] =
          node.inputs[sources_.contains(node.inputs[0]) ? 1 : 0];
  }

  void List(const std::string& name, const std::string& alias) {
    const auto found = weights_.find(name);
    if (found == weights_.end() || !IsFloatWeight(found->second) ||
        !settled_.index.emplace(name, settled_.weights.size()).second) {
      return;
    }
    const Tensor& value = found->second.value;
    ImportedWeight& weight = settled_.weights.emplace_back(ImportedWeight{name, alias});
    if (!found->second.initializer) weight.type = Type{value.dtype(), ToShape(value.dims())};
  }

 private:
  bool PassesOn(const NetNode& node) {
    const bool is_view =
        IsAny(node, {"Identity", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Cast",
                     "CastLike", "Expand", "Tile", "Slice", "Split"});
    if (node.inputs.empty() ||
        !(is_view || IsAny(node, {"Concat", "Add", "Sub", "Mul", "Div", "Neg"})))
      return false;
    std::set<std::string> sources;
    for (const std::string& input :
         std::span(node.inputs).first(is_view ? 1 : node.inputs.size())) {
      const auto found = sources_.find(input);
      if (found == sources_.end()) return false;
      for (const std::string& name : found->second) {
        if (is_view || weights_.at(name).value.size() != 1) sources.insert(name);
      }
    }
    for (const std::string& output : node.outputs)
      sources_[output].assign(sources.begin(), sources.end());
    return true;
  }

  // Whether a node that reads `value` counts as one more reader of the weight.
  bool IsOwnReading(const std::string& value, const std::string& weight) {
    if (value == weight) return true;
    const NetNode& producer = *producers_.at(value);
    return producer.type == "Transpose" && producer.inputs[0] == weight &&
           transposes_.insert(value).second;
  }

  bool Follows(const NetNode& node, bool (*matches)(const NetNode&)) const {
    return std::ranges::any_of(node.inputs, [&](const std::string& input) {
      const auto found = producers_.find(input);
      return found != producers_.end() && !sources_.contains(input) && matches(*found->second);
    });
  }

  Use UseAt(const NetNode& node, size_t slot, const NetWeight& weight, bool follows_learned) const {
    if (IsStatisticSlot(node, slot)) return Use::kStatistic;
    if (weight.trainable) return *weight.trainable ? Use::kTrainable : Use::kFrozen;
    const auto learned_if = [](bool learned) { return learned ? Use::kTrainable : Use::kConstant; };
    // Exporters write a group norm as a reshape and an instance norm that scales by 1.
    const auto is_reshape = [](const NetNode& other) { return other.type == "Reshape"; };
    if (node.type == "InstanceNormalization" && Follows(node, is_reshape) && IsOnesOrZeros(weight))
      return Use::kConstant;
    if (IsParameterSlot(node, slot)) return Use::kTrainable;
    if (node.type == "Gather")
      return learned_if(slot == 0 && weight.value.rank() > 1 && !weight.was_node);
    // Before the first layer, a factor or a term normalises the input.
    if (!IsAny(node, {"Add", "Mul", "Concat"}) || !follows_learned || IsMask(node, weight))
      return Use::kConstant;
    const bool is_bias = node.type == "Add" && weight.value.rank() > 0 && Follows(node, IsProduct);
    return learned_if(
        (is_bias && (!weight.was_node ||
                     std::ranges::count(weight.value.dims(), 1) + 1 >= weight.value.rank())) ||
        (weight.value.size() > 1 && !weight.was_node));
  }

  SettledNet& settled_;
  const std::map<std::string, NetWeight>& weights_;
  std::map<std::string, Strings> sources_;  // Of each value that is made of weights alone.
  std::set<std::string> learned_;           // The values that follow a layer with parameters.
  std::set<std::string> transposes_;        // Those of weights, once they have been read.
  std::map<std::string, const NetNode*> producers_;
};

// Gives `use` to each weight that matches, of those that are constants or, if not, of the others.
absl::Status Override(const char* key, const Strings& patterns, Use use, SettledNet& settled) {
  for (const std::string& pattern : patterns) {
    Strings names;
    bool matched = false;
    for (ImportedWeight& weight : settled.weights) {
      if (use == Use::kFrozen ? weight.use == Use::kConstant
                              : settled.statistics.contains(weight.name))
        continue;
      names.insert(names.end(), {weight.name, weight.alias});
      if (!MatchesPattern(weight.name, pattern) && !MatchesPattern(weight.alias, pattern)) continue;
      weight.use = use;
      matched = true;
    }
    if (!matched)
      return InvalidArgument("the ", key, " pattern '", pattern, "' matches no weight",
                             DidYouMean(pattern, names));
  }
  return {};
}

}  // namespace

absl::StatusOr<SettledNet> SettleWeights(Net net, const ImportOptions& options) {
  Splitter splitter(net);
  splitter.CopyAliases(net);
  const size_t node_count = net.nodes.size();
  TieTransposedTables(net);
  if (net.nodes.size() > node_count) SCULL_RETURN_IF_ERROR(SortNodes(net));
  SCULL_RETURN_IF_ERROR(splitter.Untie(options.untie));
  const auto originals = std::move(splitter.originals);
  SettledNet settled{std::move(net)};
  UseFinder finder(settled);
  ForEachNode(std::as_const(settled.net), [&](const NetNode& node) { finder.Visit(node); });
  for (ImportedWeight& weight : settled.weights) {
    if (weight.tied.size() < 2) weight.tied.clear();
    if (originals.contains(weight.name)) weight.copy_of = originals.at(weight.name);
  }
  SCULL_RETURN_IF_ERROR(Override("train", options.train, Use::kTrainable, settled));
  SCULL_RETURN_IF_ERROR(Override("freeze", options.freeze, Use::kFrozen, settled));
  return settled;
}

}  // namespace scull
