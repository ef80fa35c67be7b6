#include "scull/io/quantize/layers.h"

#include <algorithm>
#include <cmath>

#include "scull/framework/op_def.h"
#include "scull/framework/transforms.h"
#include "scull/io/bytes/running_checksum.h"
#include "scull/io/tensors/stored_array.h"
#include "scull/operators/quantization/int8_layers.h"

namespace scull::quantizing {
namespace {

// The fake_quant node whose levels `value` holds; null if there is none.
const Node* FakeQuantBehind(const Graph& graph, int value) {
  const Node* node = graph.ProducerOf(value);
  while (node != nullptr && KeepsLevels(*node)) node = graph.ProducerOf(node->inputs[0]);
  return node != nullptr && node->op.type == "fake_quant" && node->op.attrs.Int("bits") == 8
             ? node
             : nullptr;
}

// Whether an operand of this shape is one number, or one for each position on `axis` of `whole`.
bool IsAlong(const Shape& given, const Shape& whole, size_t axis) {
  const size_t from_end = whole.size() - axis;
  return given.size() <= whole.size() &&
         (Product(given) == 1 || (given.size() >= from_end && Product(given) == whole[axis] &&
                                  given[given.size() - from_end] == whole[axis]));
}

}  // namespace

FloatModel::FloatModel(InferenceModel model, Graph graph, const ExecutorOptions& options)
    : model_(std::move(model)),
      graph_(std::move(graph)),
      scope_(model_.weights),
      executor_(options),
      is_fixed_(graph_.values.size()),
      is_stored_(graph_.values.size()),
      readers_(graph_.values.size()) {
  for (size_t id = 0; id < is_fixed_.size(); ++id)
    is_fixed_[id] = is_stored_[id] = graph_.values[id].kind == VarKind::kState;
  for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
    const Node& node = graph_.nodes[index];
    bool fixed = SymbolsOf(node.op.attrs).empty(), stored = false;
    for (const int id : node.inputs) {
      readers_[id].push_back(index);
      fixed = fixed && is_fixed_[id];
      stored = stored || is_stored_[id];
    }
    for (const int id : node.outputs) {
      is_fixed_[id] = fixed;
      is_stored_[id] = stored;
    }
  }
  for (const Signature& signature : model_.program.desc().signatures) {
    for (const auto& [output, var] : signature.outputs) readers_[graph_.Find(var)].push_back(-1);
  }
}

absl::StatusOr<FloatModel> FloatModel::Of(const InferenceModel& model,
                                          const ExecutorOptions& options) {
  SCULL_ASSIGN_OR_RETURN(InferenceModel prepared, PrepareForInference(model));
  SCULL_ASSIGN_OR_RETURN(
      Graph graph, Graph::FromBlock(prepared.program.desc().block, prepared.program.registry()));
  FloatModel own(std::move(prepared), std::move(graph), options);
  bool is_quantized = false;
  for (int index = 0; index < std::ssize(own.graph_.nodes); ++index) {
    const Node& node = own.graph_.nodes[index];
    if (node.inputs.size() < 2 || own.is_fixed_[node.inputs[0]] ||
        !std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](int id) { return own.is_fixed_[id]; }))
      continue;
    const std::optional<int> axis =
        Int8ChannelAxis(node.op.type, node.op.attrs, own.graph_.values[node.inputs[0]].type,
                        own.graph_.values[node.inputs[1]].type);
    if (own.graph_.ProducerOf(node.inputs[1], "dequantize") != nullptr) {
      is_quantized = true;
    } else if (axis && own.is_stored_[node.inputs[1]]) {
      SCULL_RETURN_IF_ERROR(own.AddLayer(index, *axis));
    }
  }
  if (!own.layers_.empty()) return own;
  return InvalidArgument(is_quantized
                             ? "the model is in int8 already"
                             : "the model has no float32 convolution or product with stored "
                               "weights outside a loop or branch; after fake quantisation, "
                               "give the export's folder and not its ONNX form");
}

absl::Status FloatModel::AddLayer(int index, int axis) {
  const Node& node = graph_.nodes[index];
  const bool is_taken = std::ranges::count(layers_, node.op.scope, &Layer::name) > 0;
  const Value* stored = StateBehind(graph_, node.inputs[1]);
  Layer layer{.name = node.op.scope.empty() || is_taken ? node.op.name : node.op.scope,
              .scope = node.op.scope,
              .weights_name = stored == nullptr ? "" : stored->name,
              .node = index,
              .input = graph_.Unaliased(node.inputs[0]),
              .output = node.outputs[0],
              .axis = axis};
  while (std::ranges::count(layers_, layer.name, &Layer::name) > 0) layer.name += '_';
  SCULL_ASSIGN_OR_RETURN(layer.weights, FixedValue(node.inputs[1]));
  if (node.inputs.size() > 2) {
    SCULL_ASSIGN_OR_RETURN(layer.bias, PerChannel(node.inputs[2], layer.weights.dims()[axis]));
  }
  SCULL_RETURN_IF_ERROR(ReadTraining(node, layer));
  if (node.op.type == "conv") SCULL_RETURN_IF_ERROR(FoldWhatFollows(layer));
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (!std::ranges::all_of(layer.weights.data<float>(), is_finite) ||
      !std::ranges::all_of(layer.bias, is_finite))
    return InvalidArgument("layer '", layer.name, "' has weights that are not finite");
  layers_.push_back(std::move(layer));
  return {};
}

absl::StatusOr<Tensor> FloatModel::FixedValue(int value) const {
  const Value& wanted = graph_.values[value];
  if (wanted.kind == VarKind::kState) return model_.weights.at(wanted.name);
  std::vector<bool> roots(graph_.nodes.size());
  roots[wanted.producer] = true;
  Block block = graph_.ToBlock(graph_.Needed(std::move(roots)));
  std::erase_if(block.vars, [](const VarDesc& var) { return var.kind == VarKind::kInput; });
  SCULL_ASSIGN_OR_RETURN(const Program program, Verify({std::move(block)}, graph_.registry));
  SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                         executor_.Run(program, {}, {wanted.name}, scope_));
  return results[0];
}

absl::StatusOr<std::vector<float>> FloatModel::PerChannel(int value, int64_t channels) const {
  SCULL_ASSIGN_OR_RETURN(const Tensor tensor, FixedValue(value));
  const std::span<const float> values = tensor.data<float>();
  return values.size() == 1 ? std::vector<float>(channels, values[0])
                            : std::vector<float>(values.begin(), values.end());
}

absl::StatusOr<std::optional<InputLevels>> FloatModel::LevelsOf(const Node& node) const {
  const auto is_number = [this](int id) {
    const Type& type = graph_.values[id].type;
    return is_fixed_[id] && type.dtype == DType::kFloat32 && Product(type.shape) == 1;
  };
  if (node.op.attrs.Int("bits") != 8 || !is_number(node.inputs[1]) || !is_number(node.inputs[2]))
    return std::nullopt;
  SCULL_ASSIGN_OR_RETURN(const Tensor scale, FixedValue(node.inputs[1]));
  SCULL_ASSIGN_OR_RETURN(const Tensor zero, FixedValue(node.inputs[2]));
  const bool is_trained = scale.At(0) > 0 && zero.At(0) >= 0 && zero.At(0) <= kTopLevel;
  if (!is_trained) return std::nullopt;
  return InputLevels{static_cast<float>(scale.At(0)), std::llround(zero.At(0))};
}

absl::Status FloatModel::ReadTraining(const Node& node, Layer& layer) const {
  if (const Node* input = FakeQuantBehind(graph_, layer.input)) {
    SCULL_ASSIGN_OR_RETURN(layer.trained_input, LevelsOf(*input));
  }
  const Node* weights = graph_.ProducerOf(graph_.Unaliased(node.inputs[1]));
  if (weights == nullptr || weights != FakeQuantBehind(graph_, node.inputs[1]) ||
      !IsAlong(graph_.values[weights->inputs[1]].type.shape, ToShape(layer.weights.dims()),
               layer.axis))
    return {};
  SCULL_ASSIGN_OR_RETURN(const Tensor zeros, FixedValue(weights->inputs[2]));
  // Int8 weights have no zero point, so the trained levels fit only if 0 is the middle one.
  const auto is_middle = [](float zero) { return zero == 128; };
  if (!std::ranges::all_of(zeros.data<float>(), is_middle)) return {};
  SCULL_ASSIGN_OR_RETURN(layer.trained_steps,
                         PerChannel(weights->inputs[1], layer.weights.dims()[layer.axis]));
  return {};
}

// Folds into a convolution the arithmetic after it that has a stored number for each channel, which
// is what a batch norm has become in a program for inference.
absl::Status FloatModel::FoldWhatFollows(Layer& layer) const {
  const int64_t channels = layer.weights.dims()[0];
  std::vector<double> factors(channels, 1), bias(layer.bias.begin(), layer.bias.end());
  bias.resize(channels);
  const int own_output = layer.output;
  for (int end = own_output; readers_[end].size() == 1 && readers_[end][0] >= 0;) {
    const Node& next = graph_.nodes[readers_[end][0]];
    const std::string& type = next.op.type;
    if (type == "identity") {
      end = next.outputs[0];
      continue;
    }
    const bool commutes = type == "add" || type == "mul", scales = type == "mul" || type == "div";
    if (!commutes && !((type == "sub" || type == "div") && next.inputs[0] == end)) break;
    const int other = next.inputs[next.inputs[0] == end ? 1 : 0];
    if (!is_fixed_[other] || !is_stored_[other] ||
        !IsAlong(graph_.values[other].type.shape, graph_.values[end].type.shape, 1))
      break;
    SCULL_ASSIGN_OR_RETURN(const std::vector<float> operand, PerChannel(other, channels));
    for (int64_t i = 0; i < channels; ++i) {
      double value = operand[i];
      if (type == "div") value = 1 / value;
      if (type == "sub") value = -value;
      if (scales) factors[i] *= value;
      bias[i] = scales ? bias[i] * value : bias[i] + value;
    }
    end = next.outputs[0];
    layer.output = end;
  }
  if (layer.output == own_output) return {};
  const std::span<float> weights = layer.weights.mutable_data<float>();
  ForEachWeight(layer, [&](int64_t i, int64_t channel) {
    weights[i] = static_cast<float>(weights[i] * factors[channel]);
  });
  for (size_t i = 0; i < layer.trained_steps.size(); ++i)
    layer.trained_steps[i] *= static_cast<float>(std::abs(factors[i]));
  layer.bias.assign(bias.begin(), bias.end());
  return {};
}

std::string FloatModel::WeightsChecksum() const {
  std::string sums;
  for (const auto& [name, tensor] : model_.weights) sums += Checksum(BytesOf(tensor));
  return Checksum(sums);
}

absl::StatusOr<std::vector<Tensor>> FloatModel::Run(const Program& program, const TensorMap& batch,
                                                    const std::vector<std::string>& fetches,
                                                    const TensorMap& more) {
  for (const auto& [name, tensor] : more) {
    if (!scope_.Contains(name)) scope_.Set(name, tensor);
  }
  TensorMap feeds;
  for (const VarDesc& input : program.VarsOfKind(VarKind::kInput)) {
    const auto given = batch.find(input.name);
    if (given == batch.end()) continue;
    SCULL_ASSIGN_OR_RETURN(feeds[input.name], given->second.Cast(input.type.dtype));
  }
  return executor_.Run(program, feeds, fetches, std::as_const(scope_));
}

}  // namespace scull::quantizing
