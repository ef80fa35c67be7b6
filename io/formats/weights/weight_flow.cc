// Works out each weight's use from where its values go.
//
// A value is data if it depends on the values of the net's inputs. Any other value is made of
// weights, sizes and positions alone, and carries a list of the weights that it comes from. Where
// such a value meets data, the node that applies it decides whether those weights are learned.
#include <algorithm>

#include "absl/strings/match.h"
#include "scull/io/formats/import/net_walk.h"
#include "scull/io/formats/weights/weight_evidence.h"
#include "scull/io/formats/weights/weight_steps.h"
#include "scull/io/formats/weights/weight_traits.h"

namespace scull {
namespace {

using Use = ImportedWeight::Use;

// Whether the node gives values of its first input. Unlike a view, it may reorder, repeat or drop
// them.
bool Rearranges(const NetNode& node) {
  return IsView(node) || IsAny(node, {"Transpose", "Expand", "Tile", "Slice", "Split"});
}

bool IsArithmetic(const NetNode& node) {
  return IsAny(node, {"Concat", "Add", "Sub", "Mul", "Div", "Neg"});
}

// Whether its results differ from run to run, or come from bodies, whatever its inputs are.
bool MakesData(const NetNode& node) {
  return node.type.starts_with("Random") ||
         IsAny(node, {"Bernoulli", "Multinomial", "If", "Loop", "Scan"});
}

// Whether that input of the node holds a layer's parameter. A slot is an input's position.
bool IsParameterSlot(const NetNode& node, size_t slot) {
  if (IsAny(node, {"Gemm", "MatMul", "Einsum"})) return true;
  if (IsAny(node, {"LSTM", "GRU", "RNN"}))
    return (slot >= 1 && slot <= 3) || slot == 7;  // W, R, B and P.
  return slot > 0 &&
         IsAny(node, {"Conv", "ConvTranspose", "PRelu", "BatchNormalization", "LayerNormalization",
                      "InstanceNormalization", "GroupNormalization", "RMSNormalization"});
}

bool IsCastToBool(const NetNode& node) {
  return node.type == "Cast" &&
         IntAttribute(node, "to", 0) == ElementTypeOf(DType::kBool).onnx_code;
}

// Whether that input is a recurrent op's initial_h or initial_c.
bool IsFirstStateSlot(const NetNode& node, size_t slot) {
  return IsAny(node, {"LSTM", "GRU", "RNN"}) && (slot == 5 || slot == 6);
}

// Whether that input is an operand of a formula, and so has a gradient.
bool IsOperandSlot(const NetNode& node, size_t slot) {
  if (node.type == "Where") return slot > 0;
  return IsArithmetic(node) ||
         IsAny(node, {"Pow", "Sqrt", "Reciprocal", "Max", "Min", "Clip", "Sum", "Mean"});
}

bool IsIntegerProduct(const NetNode& node) {
  return IsAny(node, {"MatMulInteger", "ConvInteger", "QLinearMatMul", "QLinearConv"});
}

// Whether the weights behind that input may still be learned after a node that reads no data.
// Those under a sine are frequencies. Those under a root or in a divisor are statistics, or else
// they make the norm of a weight that also arrives by another way.
bool Carries(const NetNode& node, size_t slot) {
  if (IgnoresValues(node, slot) || IsCastToBool(node) ||
      IsAny(node, {"Sin", "Cos", "Sqrt", "Reciprocal", "Pow", "Range", "Floor", "Ceil", "Round",
                   "Sign", "ArgMax", "ArgMin", "IsNaN", "IsInf", "Equal", "Less", "LessOrEqual",
                   "Greater", "GreaterOrEqual"}))
    return false;
  if (node.type == "Where") return slot > 0;
  if (node.type.starts_with("Scatter")) return slot != 1;
  return slot == 0 || IsParameterSlot(node, slot) ||
         IsAny(node, {"Concat", "Add", "Sub", "Mul", "Sum", "Mean"});
}

bool IsBytes(const NetWeight& weight) {
  return weight.value.dtype() == DType::kInt8 || weight.value.dtype() == DType::kUInt8;
}

// How a weight got into a value.
struct Route {
  // The layer that took it as a parameter on the way, as when positions index a table.
  const NetNode* layer = nullptr;
  size_t slot = 0;
  bool is_simple = true;  // It was only rearranged, or passed simple arithmetic.
  bool is_quantized = false;
};
using Sources = std::map<std::string, Route>;

class UseFinder {
 public:
  explicit UseFinder(SettledNet& settled)
      : settled_(settled), net_(settled.net), evidence_(GatherEvidence(net_)), producers_(net_) {
    for (const auto& [name, weight] : net_.weights) {
      Sources& sources = sources_[name];
      if (IsFloatWeight(weight) || IsBytes(weight))
        sources[name] = {.is_quantized = !IsFloatWeight(weight)};
    }
    for (const NetInput& input : net_.inputs) {
      if (!IsFloat(input.dtype)) from_integers_.insert(input.name);
    }
    ForEachNode(net_, [&](const NetNode& node) {
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
        if (!IgnoresValues(node, slot)) readers_[node.inputs[slot]].push_back(&node);
      }
    });
  }

  void Run() {
    ForEachNode(net_, [&](const NetNode& node) {
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
        const auto weight = net_.weights.find(node.inputs[slot]);
        if (weight != net_.weights.end() && IsFloatWeight(weight->second))
          Listed(weight->first, node, slot);
      }
      if (ReadsData(node)) {
        Apply(node);
      } else {
        PassOn(node);
      }
    });
    ApplyToOutputs(net_);
    ForEachNode(net_, [&](const NetNode& node) {
      for (const Net* body : BodiesOf(node)) ApplyToOutputs(*body);
    });
    for (ImportedWeight& weight : settled_.weights) {
      if (weight.use == Use::kConstant && evidence_.at(weight.name) == Evidence::kParameter)
        weight.use = Use::kTrainable;
      if (weight.tied.size() < 2) weight.tied.clear();
    }
  }

 private:
  // The weight's entry in the report, which is made at its first reader.
  ImportedWeight& Listed(const std::string& name, const NetNode& node, size_t slot) {
    const auto [place, is_new] = places_.emplace(name, settled_.weights.size());
    if (!is_new) return settled_.weights[place->second];
    const NetWeight& stored = net_.weights.at(name);
    ImportedWeight& weight =
        settled_.weights.emplace_back(ImportedWeight{name, AliasOf(node, slot)});
    if (!stored.initializer) weight.type = Type{stored.value.dtype(), ToShape(stored.value.dims())};
    return weight;
  }

  bool IsData(const std::string& value) const {
    return !value.empty() && !sources_.contains(value);
  }

  bool ReadsData(const NetNode& node) const {
    const size_t count =
        Rearranges(node) ? std::min<size_t>(node.inputs.size(), 1) : node.inputs.size();
    for (size_t slot = 0; slot < count; ++slot) {
      if (IsData(node.inputs[slot]) && !IgnoresValues(node, slot)) return true;
    }
    return MakesData(node);
  }

  const Sources& SourcesAt(const NetNode& node, size_t slot) const {
    static const Sources none;
    const auto found = sources_.find(node.inputs[slot]);
    return found == sources_.end() ? none : found->second;
  }

  // Whether it is a number in a formula, such as the 1 of "1 + weight" or the 0 that fills a first
  // state, or a fixed mask.
  bool IsFixedOperand(const NetNode& node, const std::string& name) const {
    const NetWeight& weight = net_.weights.at(name);
    const bool only_moves = Rearranges(node) && !IsAny(node, {"Expand", "Tile"});
    if (only_moves || IsParameterSlot(node, 1) || weight.initializer) return false;
    if (weight.value.size() == 1) return evidence_.at(name) == Evidence::kNone;
    return IsAny(node, {"Add", "Mul"}) && IsFloatWeight(weight) && IsMask(node, weight);
  }

  // A module's attribute is no literal, and so may be learned under a root, in a power or as a
  // divisor too. The vectors whose product with a filter estimates its norm are not.
  bool IsAttributeInFormula(const NetNode& node, size_t slot, const std::string& name,
                            const Route& route) const {
    return evidence_.at(name) == Evidence::kAttribute && route.layer == nullptr &&
           IsOperandSlot(node, slot);
  }

  // For a node that reads no data: its outputs come from the weights that its inputs carry on.
  void PassOn(const NetNode& node) {
    Sources carried;
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      for (auto [name, route] : SourcesAt(node, slot)) {
        if (!Carries(node, slot) && !IsAttributeInFormula(node, slot, name, route)) continue;
        if (IsStatisticSlot(node, slot) && route.is_simple) {
          Record(name, Use::kStatistic, node, slot);
          continue;
        }
        if (IsFixedOperand(node, name)) continue;
        if (route.layer == nullptr && IsLayerWeight(node, slot, name))
          route = {&node, slot, false, route.is_quantized};
        route.is_simple &= Rearranges(node) || IsArithmetic(node);
        route.is_quantized |= node.type == "QuantizeLinear";
        carried.emplace(name, route);
      }
    }
    // Beside a stored weight, a Constant node is a literal.
    const auto was_node = [&](const auto& source) {
      return net_.weights.at(source.first).was_node;
    };
    if (node.type != "Concat" && !std::ranges::all_of(carried, was_node))
      std::erase_if(carried, was_node);
    for (const std::string& output : node.outputs) {
      if (!output.empty()) sources_[output] = carried;
    }
  }

  // For a node that reads data: it decides the use of each weight behind its other inputs.
  void Apply(const NetNode& node) {
    const Strings read = ValuesRead(node);
    const bool follows_learned =
        std::ranges::any_of(read, [&](const auto& name) { return learned_.contains(name); });
    const bool reads_integers = std::ranges::all_of(
        read, [&](const auto& name) { return !IsData(name) || from_integers_.contains(name); });
    // Rotary frequencies multiply the positions, which may be an input.
    const bool makes_angles = reads_integers && !follows_learned &&
                              IsAny(node, {"MatMul", "Einsum"}) && FeedsOnlySinusoids(node);
    bool learns = false;
    for (size_t slot = 0; slot < node.inputs.size() && !makes_angles; ++slot) {
      for (const auto& [name, route] : SourcesAt(node, slot)) {
        const Use use = UseAt(node, slot, name, route, follows_learned);
        if (use == Use::kConstant) continue;
        if (route.layer != nullptr) {
          Record(name, use, *route.layer, route.slot);
        } else {
          Record(name, use, node, slot);
        }
        learns = true;
      }
    }
    if (learns || follows_learned) {
      learned_.insert(node.outputs.begin(), node.outputs.end());
    } else if (reads_integers && !MakesData(node)) {
      from_integers_.insert(node.outputs.begin(), node.outputs.end());
    }
    if (node.inputs.size() < 2 || node.outputs.empty()) return;
    if (learns && (IsProduct(node) || IsIntegerProduct(node)))
      settled_.layer_inputs[node.outputs[0]] = node.inputs[IsData(node.inputs[0]) ? 0 : 1];
    if (node.type == "Mul") WidenIntegerLayer(node);
  }

  // A dynamically quantised layer rounds its input, multiplies integers and scales the sums back.
  // If `scaling` is that last step, the layer is taken to run from floats to floats.
  void WidenIntegerLayer(const NetNode& scaling) {
    const NetNode* product = producers_.Of(scaling.inputs[0]);
    while (product != nullptr && IsAny(*product, {"Cast", "Add"}))
      product = producers_.Of(product->inputs[0]);
    if (product == nullptr || !IsAny(*product, {"MatMulInteger", "ConvInteger"})) return;
    const auto layer = settled_.layer_inputs.find(product->outputs[0]);
    if (layer == settled_.layer_inputs.end()) return;
    const NetNode* rounding = producers_.Of(layer->second);
    if (rounding == nullptr || !rounding->type.ends_with("QuantizeLinear")) return;
    settled_.layer_inputs.erase(layer);
    settled_.layer_inputs[scaling.outputs[0]] = rounding->inputs[0];
  }

  // An output may be made of weights alone, and the layers on its way are learned all the same.
  void ApplyToOutputs(const Net& net) {
    for (const std::string& output : net.outputs) {
      if (IsData(output) || output.empty()) continue;
      for (const auto& [name, route] : sources_.at(output)) {
        if (route.layer == nullptr) continue;
        const Use use = UseAt(*route.layer, route.slot, name, route, false);
        if (use != Use::kConstant) Record(name, use, *route.layer, route.slot);
      }
    }
  }

  void Record(const std::string& name, Use use, const NetNode& node, size_t slot) {
    ImportedWeight& weight = Listed(name, node, slot);
    if (weight.use == Use::kConstant) weight.alias = AliasOf(node, slot);
    if (weight.use != Use::kStatistic) weight.use = use;
    if (use == Use::kStatistic) settled_.statistics.insert(name);
    if (IsOwnReading(node.inputs[slot], name) && readings_.emplace(name, &node).second)
      weight.tied.push_back(node.name);
  }

  // Whether a node that reads `value` counts as one more reader of the weight.
  bool IsOwnReading(const std::string& value, const std::string& weight) {
    if (value == weight) return true;
    const NetNode& producer = *producers_.Of(value);
    return IsAny(producer, {"Transpose", "Identity"}) && producer.inputs[0] == weight &&
           views_read_.insert(value).second;
  }

  // Whether nothing but sines and cosines is taken of the node's results, after any rearranging.
  bool FeedsOnlySinusoids(const NetNode& node) {
    bool feeds_one = false;
    std::set<const NetNode*> seen;
    for (Strings pending = node.outputs; !pending.empty();) {
      const std::string value = std::move(pending.back());
      pending.pop_back();
      for (const NetNode* reader : readers_[value]) {
        if (IsAny(*reader, {"Sin", "Cos"})) {
          feeds_one = true;
        } else if (!Rearranges(*reader) && reader->type != "Concat") {
          return false;
        } else if (seen.insert(reader).second) {
          std::ranges::copy(reader->outputs, std::back_inserter(pending));
        }
      }
    }
    return feeds_one;
  }

  // Whether the node reads data straight from a node that `matches`.
  bool Follows(const NetNode& node, bool (*matches)(const NetNode&)) const {
    return std::ranges::any_of(node.inputs, [&](const std::string& input) {
      const NetNode* producer = producers_.Of(input);
      return producer != nullptr && IsData(input) && matches(*producer);
    });
  }

  // Whether the node is a layer, and that input one of its parameters.
  bool IsLayerWeight(const NetNode& node, size_t slot, const std::string& name) const {
    const NetWeight& weight = net_.weights.at(name);
    if (node.type == "Gather") return slot == 0 && weight.value.rank() > 1 && !weight.was_node;
    // Exporters write a group norm as a reshape and an instance norm that scales by 1.
    const auto is_reshape = [](const NetNode& other) { return other.type == "Reshape"; };
    if (node.type == "InstanceNormalization" && Follows(node, is_reshape) && IsOnesOrZeros(weight))
      return false;
    return IsParameterSlot(node, slot);
  }

  // Whether a term or a factor that comes after the first layer is learned.
  bool IsLearnedOperand(const NetNode& node, size_t slot, const std::string& name) const {
    const NetWeight& weight = net_.weights.at(name);
    if (evidence_.at(name) == Evidence::kAttribute)
      return IsOperandSlot(node, slot) && !IsMask(node, weight);
    if (!IsAny(node, {"Add", "Mul", "Concat"}) || IsMask(node, weight)) return false;
    const bool is_bias = node.type == "Add" && weight.value.rank() > 0 && Follows(node, IsProduct);
    if (!weight.was_node) return is_bias || weight.value.size() > 1;
    return is_bias && std::ranges::count(weight.value.dims(), 1) + 1 >= weight.value.rank();
  }

  // The use of a weight that meets data at that input. `follows_learned` is whether the data has
  // passed a layer with parameters.
  Use UseAt(const NetNode& node, size_t slot, const std::string& name, const Route& route,
            bool follows_learned) const {
    const NetWeight& weight = net_.weights.at(name);
    const bool is_in_layer = route.layer != nullptr || IsLayerWeight(node, slot, name);
    if (route.is_quantized) {
      // Products on integers also read zero points, which are numbers or lists.
      const bool is_product = absl::StrContains(node.type, "MatMul") ||
                              absl::StrContains(node.type, "Conv") ||
                              absl::StrContains(node.type, "Gemm");
      return weight.value.rank() > 1 && (is_in_layer || is_product) ? Use::kQuantized
                                                                    : Use::kConstant;
    }
    if (IsStatisticSlot(node, slot)) return route.is_simple ? Use::kStatistic : Use::kConstant;
    if (weight.trainable) return *weight.trainable ? Use::kTrainable : Use::kFrozen;
    const Evidence evidence = evidence_.at(name);
    if (evidence == Evidence::kFixed) return Use::kConstant;
    if (evidence == Evidence::kAttribute && IsFirstStateSlot(node, slot)) return Use::kTrainable;
    // Before the first layer, a factor or a term normalises the input.
    const bool is_learned = evidence == Evidence::kParameter || is_in_layer ||
                            (follows_learned && IsLearnedOperand(node, slot, name));
    return is_learned ? Use::kTrainable : Use::kConstant;
  }

  SettledNet& settled_;
  const Net& net_;
  const std::map<std::string, Evidence> evidence_;
  const Producers producers_;
  std::map<std::string, std::vector<const NetNode*>> readers_;

  std::map<std::string, Sources> sources_;  // Of each value that is not data.
  std::set<std::string> learned_;           // The data that follows a layer with parameters.
  std::set<std::string> from_integers_;     // Other data, if it comes from integer inputs alone.
  std::map<std::string, size_t> places_;    // Of each weight in the report.
  std::set<std::string> views_read_;        // Transposes and aliases of weights, once read.
  std::set<std::pair<std::string, const NetNode*>> readings_;
};

}  // namespace

void FindUses(SettledNet& settled) { UseFinder(settled).Run(); }

}  // namespace scull
