#include "scull/io/formats/weight_uses.h"

#include <algorithm>
#include <cmath>

#include "scull/io/formats/weight_ties.h"
#include "scull/io/formats/weight_traits.h"

namespace scull {
namespace {

using Use = ImportedWeight::Use;

// Whether the node only keeps some elements and shuts out others, by its factor or its term.
bool IsMask(const NetNode& node, const NetWeight& weight) {
  constexpr double kHuge = 1e4, kShutsOut = -100;
  if (!AllOf(weight.value, [](double value) { return std::abs(value) < kHuge; })) return true;
  return weight.value.size() > 1 && !IsOnesOrZeros(weight) &&
         AllOf(weight.value, [&](double value) {
           return value == 0 || (node.type == "Mul" ? value == 1 : value <= kShutsOut);
         });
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
  SCULL_ASSIGN_OR_RETURN(const auto originals, SettleTies(net, options.untie));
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
