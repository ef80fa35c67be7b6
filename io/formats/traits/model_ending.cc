// Works out how an imported model ends: whether its last layer is a head that a new one should
// replace, which activation follows, and where the channels are. "The cut" in
// docs/reference/import.md gives the rules.
#include <algorithm>
#include <ranges>
#include <set>

#include "scull/io/formats/import/imported_net.h"
#include "scull/io/formats/import/net_walk.h"

namespace scull {
namespace {

using Nodes = std::vector<const NetNode*>;
using Names = std::set<std::string>;

// A layer that gives fewer values than this may well give results, whatever follows it.
constexpr int64_t kFewestFeatures = 16;
// The widths of wide backbones are multiples of this, and counts of classes seldom are.
constexpr int64_t kFeatureMultiple = 64;
// A linear projection to an embedding is within these widths. A vocabulary is larger.
constexpr int64_t kNarrowestEmbedding = 128, kWidestEmbedding = 4096;
constexpr int64_t kImageNetClasses = 1000;

// Whether a hidden layer would be this wide. Their widths are multiples of 8. Of those, round
// numbers such as 80, 200 and 1,000 are usual counts of classes, but 160 and 1,280 are not.
bool IsWidthOfFeatures(int64_t width) {
  return width >= kFewestFeatures && (width % 32 == 0 || (width % 8 == 0 && width % 10 != 0));
}

bool IsLayer(const SettledNet& model, const NetNode& node) {
  return !node.outputs.empty() && model.layer_inputs.contains(node.outputs[0]);
}

// The layers that the output needs, in order.
Nodes LayersOf(const SettledNet& model, const std::string& output) {
  Nodes layers = NeedsOf(model.net, {output}).nodes;
  std::erase_if(layers, [&](const NetNode* node) { return !IsLayer(model, *node); });
  return layers;
}

int64_t CountAmong(const Strings& values, const Names& names) {
  return std::ranges::count_if(
      values, [&](const std::string& value) { return !value.empty() && names.contains(value); });
}

// Whether scores for classes are still such scores after the node.
bool KeepsScores(const NetNode* node) {
  const bool scales = IsAny(
      *node, {"Add", "Sub", "Mul", "Div", "Neg", "Dropout", "QuantizeLinear", "DequantizeLinear"});
  const bool moves =
      IsAny(*node, {"Transpose", "Resize", "Upsample", "Slice", "Split", "Concat", "Gather",
                    "GatherND", "GatherElements", "Where", "Pad", "Expand"});
  const bool pools = IsAny(*node, {"ReduceMean", "ReduceSum", "ReduceMax", "GlobalMaxPool",
                                   "AveragePool", "GlobalAveragePool"});
  return IsView(*node) || scales || moves || pools;
}

bool IsPooling(const NetNode* node) {
  return node->type.ends_with("Pool") || IsAny(*node, {"ReduceMean", "ReduceMax"});
}

enum class Verdict : uint8_t { kHead, kNoHead, kUnsure };

// The last layer with weights on the way to an output, and all that lies between the two.
class Ending {
 public:
  // `layer` is the last of LayersOf(model, output).
  Ending(const SettledNet& model, const std::string& output, const NetNode& layer)
      : model_(model), producers_(model.net), layer_(layer), needs_(NeedsOf(model.net, {output})) {
    computed_ = {layer.outputs[0]};
    for (const NetNode* node : needs_.nodes) {
      if (!ReadsValues(*node) || CountAmong(ValuesRead(*node), computed_) == 0) continue;
      tail_.push_back(node);
      computed_.insert(node->outputs.begin(), node->outputs.end());
    }
    direct_ = {output};
    for (auto node = needs_.nodes.rbegin(); node != needs_.nodes.rend(); ++node) {
      if (CountAmong((*node)->outputs, direct_) == 0 || !ReadsValues(**node)) continue;
      if (IsLayer(model, **node)) {
        final_layers_.push_back(*node);
        continue;
      }
      for (const std::string& name : ValuesRead(**node)) direct_.insert(name);
    }
  }

  // `ends_in_probabilities` is whether a softmax or a sigmoid gives the output itself.
  Verdict Judge(bool ends_in_probabilities) const {
    if (IsBypassed()) return ends_in_probabilities ? Verdict::kUnsure : Verdict::kNoHead;
    if (final_layers_.size() > 1) {
      // Convolutions side by side are a block with a projected shortcut, or with branches. If their
      // sum is scaled up to the image, they may be the heads of a segmentation.
      const auto is_conv = [](const NetNode* node) { return node->type == "Conv"; };
      const bool is_block = std::ranges::all_of(final_layers_, is_conv) && !ends_in_probabilities &&
                            !TailHas({"Resize", "Upsample"}) && Width() >= kFewestFeatures;
      return is_block ? Verdict::kNoHead : Verdict::kUnsure;
    }
    if (TailHas({"LSTM", "GRU", "RNN", "Loop", "Scan"})) return Verdict::kNoHead;
    if (TailHas({"Softmax", "LogSoftmax", "ArgMax"})) return Verdict::kHead;
    if (TailHas({"Sigmoid"}) && !MultipliesItself()) return Verdict::kHead;
    return std::ranges::all_of(tail_, KeepsScores) ? JudgeBareLayer() : JudgeActivatedLayer();
  }

 private:
  bool TailHas(std::initializer_list<std::string_view> types) const {
    return std::ranges::any_of(tail_, [&](const NetNode* node) { return IsAny(*node, types); });
  }

  // Nothing but pooling and the like follows the layer. That is how a head ends, but also a
  // backbone whose last norm is folded into its layer, or which projects its features.
  Verdict JudgeBareLayer() const {
    const int64_t width = Width();
    if (layer_.type != "Conv" || ReadsPooledFeatures()) {
      const bool may_be_embedding = width >= kNarrowestEmbedding && width <= kWidestEmbedding &&
                                    width % kFeatureMultiple == 0;
      return may_be_embedding ? Verdict::kUnsure : Verdict::kHead;
    }
    if (IsPointwiseConv() && FollowsDepthwiseConv()) {
      // The stages of a MobileNet end so, and they give whole maps of features.
      const bool is_stage = IsWidthOfFeatures(width) && !std::ranges::any_of(tail_, IsPooling) &&
                            !TailHas({"Resize", "Upsample"});
      return is_stage ? Verdict::kNoHead : Verdict::kUnsure;
    }
    return IsWidthOfFeatures(width) ? Verdict::kUnsure : Verdict::kHead;
  }

  // The layer is followed by a norm or an activation, as hidden layers are, but also some heads.
  Verdict JudgeActivatedLayer() const {
    const int64_t width = Width();
    const bool is_pooled = std::ranges::any_of(tail_, IsPooling);
    const auto is_relu_or_linear = [](const NetNode* node) {
      return node->type == "Relu" || KeepsScores(node);
    };
    // SqueezeNet's classifier has the same nodes as the end of a backbone whose norms are folded.
    if (IsPointwiseConv() && is_pooled && std::ranges::all_of(tail_, is_relu_or_linear)) {
      if (width == kImageNetClasses) return Verdict::kHead;
      return width > 0 && width % kFeatureMultiple == 0 ? Verdict::kNoHead : Verdict::kUnsure;
    }
    // No head ends in an activation such as swish or GELU.
    const bool is_gated = MultipliesItself() || TailHas({"HardSwish", "Gelu", "Mish"});
    const bool is_hidden = is_gated ? width >= kFewestFeatures : IsWidthOfFeatures(width);
    return is_hidden ? Verdict::kNoHead : Verdict::kUnsure;
  }

  // A convolution on pooled features is a linear layer.
  bool ReadsPooledFeatures() const {
    const NetNode* node = producers_.Of(model_.layer_inputs.at(layer_.outputs[0]));
    while (node != nullptr && (IsView(*node) || node->type == "Dropout"))
      node = producers_.Of(node->inputs[0]);
    return node != nullptr && IsAny(*node, {"GlobalAveragePool", "GlobalMaxPool", "ReduceMean"});
  }

  // Whether something that leads to the layer also reaches the output around it.
  bool IsBypassed() const {
    const Needs before = NeedsOf(model_.net, {model_.layer_inputs.at(layer_.outputs[0])});
    Names features;
    for (const NetNode* node : before.nodes) {
      if (IsLayer(model_, *node) ||
          (ReadsValues(*node) && CountAmong(ValuesRead(*node), features) > 0))
        features.insert(node->outputs.begin(), node->outputs.end());
    }
    if (CountAmong({direct_.begin(), direct_.end()}, features) > 0) return true;
    Names inputs;
    for (const NetInput& input : model_.net.inputs) {
      if (before.outside.contains(input.name)) inputs.insert(input.name);
    }
    return std::ranges::any_of(tail_, [&](const NetNode* node) {
      return node->type == "Add" && CountAmong(node->inputs, inputs) > 0;
    });
  }

  // Whether two values that both come from the layer are multiplied, as in x * sigmoid(x).
  bool MultipliesItself() const {
    return std::ranges::any_of(tail_, [this](const NetNode* node) {
      return node->type == "Mul" && CountAmong(node->inputs, computed_) == 2;
    });
  }

  // Empty if they are not known.
  Ints WeightSizes(const NetNode& layer) const {
    return layer.inputs.size() < 2 ? Ints()
                                   : producers_.StoredSizes(layer.inputs[1]).value_or(Ints());
  }

  // The number of the layer's outputs or channels; 0 if that is not known.
  int64_t Width() const {
    const Ints sizes = WeightSizes(layer_);
    if (sizes.size() < 2) {
      // A filter that is computed, as a standardised one is, may still have a stored bias.
      const Tensor* bias = layer_.type == "Conv" && layer_.inputs.size() > 2
                               ? producers_.StoredValues(layer_.inputs[2])
                               : nullptr;
      return bias == nullptr ? 0 : bias->size();
    }
    if (layer_.type == "Conv" || IntAttribute(layer_, "transB", 0) != 0) return sizes[0];
    return layer_.type == "ConvTranspose" ? sizes[1] : sizes.back();
  }

  bool IsPointwiseConv() const {
    const Ints sizes = WeightSizes(layer_);
    return layer_.type == "Conv" && sizes.size() > 2 &&
           ElementCount({sizes.begin() + 2, sizes.end()}) == 1;
  }

  // Whether the layer before is a grouped convolution. Such a pair is one separable convolution,
  // with which MobileNet's blocks end.
  bool FollowsDepthwiseConv() const {
    Names reached = {layer_.inputs[0]};
    for (auto at = needs_.nodes.rbegin(); at != needs_.nodes.rend(); ++at) {
      const NetNode& node = **at;
      if (CountAmong(node.outputs, reached) == 0) continue;
      if (IsLayer(model_, node)) {
        if (node.type == "Conv" && IntAttribute(node, "group", 1) > 1) return true;
        continue;
      }
      const auto is_computed = [this](const std::string& input) {
        return producers_.StoredValues(input) == nullptr;
      };
      const bool joins_blocks =
          IsAny(node, {"Add", "Concat"}) && std::ranges::count_if(node.inputs, is_computed) > 1;
      if (ReadsValues(node) && !joins_blocks && !IsPooling(&node))
        reached.insert(node.inputs.begin(), node.inputs.end());
    }
    return false;
  }

  const SettledNet& model_;
  const Producers producers_;
  const NetNode& layer_;
  const Needs needs_;
  Nodes tail_;          // The nodes that compute on the layer's result.
  Names computed_;      // That result, and theirs.
  Names direct_;        // The values that reach the output through no layer.
  Nodes final_layers_;  // The layers that give such a value.
};

std::string ActivationOf(const Net& net, const std::string& output) {
  const Producers producers(net);
  const NetNode* node = producers.Of(producers.Behind(output, IsView));
  if (node == nullptr) return "";
  if (node->type == "Softmax") return "softmax";
  if (node->type == "LogSoftmax") return "log_softmax";
  return node->type == "Sigmoid" ? "sigmoid" : "";
}

Verdict VerdictOn(const SettledNet& model, const std::string& output) {
  const Nodes layers = LayersOf(model, output);
  if (layers.empty()) return Verdict::kUnsure;
  return Ending(model, output, *layers.back()).Judge(!ActivationOf(model.net, output).empty());
}

// Whether the last layer's values reach the output only through an ArgMax or through comparisons,
// which is how some exporters spell one.
bool IsChoice(const SettledNet& model, const std::string& output) {
  const Nodes layers = LayersOf(model, output);
  if (layers.empty()) return false;
  Names scores = {layers.back()->outputs[0]};
  for (const NetNode* node : NeedsOf(model.net, {output}).nodes) {
    const bool chooses = IsAny(*node, {"ArgMax", "ArgMin", "Equal", "Less", "LessOrEqual",
                                       "Greater", "GreaterOrEqual", "IsNaN"});
    if (ReadsValues(*node) && !chooses && CountAmong(ValuesRead(*node), scores) > 0)
      scores.insert(node->outputs.begin(), node->outputs.end());
  }
  return !scores.contains(output);
}

ChannelAxis AfterTranspose(ChannelAxis axis, const Ints& order) {
  if (axis == ChannelAxis::kUnknown || order.size() < 3) return ChannelAxis::kUnknown;
  const int64_t before = axis == ChannelAxis::kFirst ? 1 : std::ssize(order) - 1;
  if (order[1] == before) return ChannelAxis::kFirst;
  return order.back() == before ? ChannelAxis::kLast : ChannelAxis::kUnknown;
}

}  // namespace

const std::string& ImportedNet::MainOutput() const {
  for (const std::string& output : outputs()) {
    if (!IsChoice(model, output)) return output;
  }
  return outputs()[0];
}

std::string ImportedNet::FinalActivation() const { return ActivationOf(model.net, MainOutput()); }

absl::StatusOr<std::string> ImportedNet::LastLayerInput() const {
  const Nodes layers = LayersOf(model, MainOutput());
  if (layers.empty())
    return InvalidArgument("no layer with weights leads to the output '", MainOutput(), "'");
  return model.layer_inputs.at(layers.back()->outputs[0]);
}

absl::StatusOr<std::string> ImportedNet::HeadInput() const {
  const std::string& output = MainOutput();
  SCULL_ASSIGN_OR_RETURN(const std::string layer_input, LastLayerInput());
  // A backbone may give the features of each stage, the shallowest first. One layer more is only a
  // pooler on top of the main output.
  const auto depth_of = [&](const std::string& name) { return LayersOf(model, name).size(); };
  const std::string& deepest = *std::ranges::max_element(outputs(), {}, depth_of);
  const bool has_deeper = depth_of(deepest) > depth_of(output) + 1;
  const bool is_early_stage = has_deeper && std::ranges::count(LayersOf(model, deepest),
                                                               LayersOf(model, output).back()) > 0;
  const Verdict verdict = is_early_stage ? Verdict::kNoHead : VerdictOn(model, output);
  if (verdict == Verdict::kHead) return layer_input;
  if (verdict == Verdict::kUnsure) {
    return InvalidArgument("the file does not show whether its last layer is a head: '",
                           layer_input, "' replaces that layer, and '", output,
                           "' keeps the whole model");
  }
  if (!has_deeper) return output;
  if (VerdictOn(model, deepest) == Verdict::kNoHead) return deepest;
  return InvalidArgument("the file does not show which of its outputs holds the features: ",
                         NameList(outputs()));
}

absl::StatusOr<std::string> ImportedNet::LastFeatureMap() const {
  const Needs needs = NeedsOf(model.net, {MainOutput()});
  for (const NetNode* node : needs.nodes | std::views::reverse) {
    if (IsAny(*node, {"GlobalAveragePool", "GlobalMaxPool", "AveragePool", "ReduceMean"}))
      return node->inputs[0];
  }
  return InvalidArgument("the model does not end in pooling");
}

ChannelAxis ImportedNet::ChannelAxisOf(const std::string& value) const {
  std::map<std::string, ChannelAxis> axes;
  for (const NetNode* node : NeedsOf(model.net, {value}).nodes) {
    std::set<ChannelAxis> given;
    for (const std::string& input : node->inputs) given.insert(axes[input]);
    given.erase(ChannelAxis::kUnknown);
    ChannelAxis axis = given.size() == 1 ? *given.begin() : ChannelAxis::kUnknown;
    if (ReadsChannelsFirst(*node) && !IsPooling(node)) {
      axis = ChannelAxis::kFirst;
    } else if (node->type == "MatMul" && IsLayer(model, *node)) {
      const bool reads_rows = model.layer_inputs.at(node->outputs[0]) == node->inputs[0];
      axis = reads_rows ? ChannelAxis::kLast : ChannelAxis::kUnknown;
    } else if (node->type == "LayerNormalization" && IntAttribute(*node, "axis", -1) == -1) {
      axis = ChannelAxis::kLast;
    } else if (node->type == "Transpose") {
      axis = AfterTranspose(axis, PermutationOf(*node));
    } else if (!KeepsAxes(*node)) {
      axis = ChannelAxis::kUnknown;
    }
    for (const std::string& output : node->outputs) {
      if (!output.empty()) axes[output] = axis;
    }
  }
  return axes[value];
}

}  // namespace scull
