#include "scull/io/quantize/quantize.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "scull/framework/ir/rewriter.h"
#include "scull/framework/primitives.h"
#include "scull/framework/primitives/scalar.h"
#include "scull/io/quantize/layers.h"
#include "scull/operators/quantization/int8_layers.h"

namespace scull {
namespace {

using quantizing::FloatModel, quantizing::InputLevels, quantizing::kTopLevel, quantizing::Layer;

struct Int8Layer {
  const Layer* source;
  InputLevels input;
  Tensor levels, scales;  // The int8 weights, and the step of each output channel.
};

InputLevels LevelsFor(const ValueRange& range) {
  const double scale = (range.max - range.min) / kTopLevel;
  if (scale < 1e-15) return {};  // The input was always about 0, so any levels will do.
  return {static_cast<float>(scale),
          std::clamp<int64_t>(std::llround(-range.min / scale), 0, kTopLevel)};
}

absl::StatusOr<Int8Layer> Round(const Layer& layer, const InputLevels& input) {
  const std::span<const float> weights = layer.weights.data<float>();
  std::vector<float> steps(layer.weights.dims()[layer.axis]);
  ForEachWeight(layer, [&](int64_t i, int64_t channel) {
    steps[channel] = std::max(steps[channel], std::abs(weights[i]) / 127);
  });
  for (size_t i = 0; i < steps.size(); ++i) {
    if (i < layer.trained_steps.size() && layer.trained_steps[i] > 0)
      steps[i] = layer.trained_steps[i];
    // Other runtimes hold the bias as an int32, in units of the input's step times the weights'. A
    // channel whose weights are nearly 0 would overflow that, so its step is raised.
    if (!layer.bias.empty())
      steps[i] = std::max(steps[i], std::abs(layer.bias[i]) / input.scale * 0x1p-30F);
    if (steps[i] == 0) steps[i] = 1;
  }
  Int8Layer rounded{&layer, input};
  SCULL_ASSIGN_OR_RETURN(rounded.scales, Tensor::FromValues({std::ssize(steps)}, steps));
  SCULL_ASSIGN_OR_RETURN(rounded.levels, Tensor::Allocate(DType::kInt8, layer.weights.dims()));
  const std::span<int8_t> levels = rounded.levels.mutable_data<int8_t>();
  ForEachWeight(layer, [&](int64_t i, int64_t channel) {
    levels[i] = CastScalar<int8_t>(std::nearbyint(weights[i] / steps[channel]));
  });
  return rounded;
}

// Builds a copy of the model's program, under the same names, with int8 layers in it or beside it.
class Int8Rewriter {
 public:
  explicit Int8Rewriter(const FloatModel& model)
      : model_(model), graph_(model.graph()), rewriter_(graph_) {}

  const TensorMap& new_weights() const { return new_weights_; }

  // The program with `layers` in place of their float forms.
  absl::StatusOr<Program> Replacing(const std::vector<Int8Layer>& layers) {
    for (const Node& node : graph_.nodes) {
      const int result = node.outputs[0];
      const auto layer =
          std::ranges::find(layers, result, [](const Int8Layer& l) { return l.source->output; });
      std::optional<InputLevels> trained;
      if (node.op.type == "fake_quant" && StateBehind(graph_, result) == nullptr) {
        SCULL_ASSIGN_OR_RETURN(trained, model_.LevelsOf(node));
      }
      if (layer != layers.end()) {
        rewriter_.Replace(result, Emit(*layer, {graph_.values[result].name}));
      } else if (trained) {
        const auto in_scope = rewriter_.builder().InScope(node.op.scope);
        const Var rounded = Rounded(node.inputs[0], *trained);
        rewriter_.Replace(result, rewriter_.builder().Name(graph_.values[result].name, rounded));
        rounded_[{result, trained->scale, trained->zero}] = rewriter_.Mapped(result);
      } else {
        Copy(node, true);
      }
    }
    return Finish();
  }

  // The float program with `layers` beside it. `sums` gets two names for each layer: that of its
  // summed squared error, and that of its summed squared output.
  absl::StatusOr<Program> Comparing(const std::vector<Int8Layer>& layers,
                                    std::vector<std::string>& sums) {
    for (const Node& node : graph_.nodes) Copy(node, false);
    for (const Int8Layer& layer : layers) {
      const Var exact = rewriter_.Mapped(layer.source->output);
      sums.push_back(ReduceSum(Square(Emit(layer, {}) - exact)).name());
      sums.push_back(ReduceSum(Square(exact)).name());
    }
    return Finish();
  }

 private:
  // With `reads_rounded`, a residual sum reads the rounded form of an image that a convolution also
  // reads, so that the float form need never be stored.
  void Copy(const Node& node, bool reads_rounded) {
    reads_rounded = reads_rounded && node.op.type == "add" &&
                    graph_.values[node.inputs[0]].type == graph_.values[node.inputs[1]].type;
    Vars inputs;
    for (const int id : node.inputs) {
      const auto image = images_.find(graph_.Unaliased(id));
      inputs.push_back(reads_rounded && image != images_.end() ? image->second
                                                               : rewriter_.Mapped(id));
    }
    rewriter_.Copy(node, inputs);
  }

  // The value after rounding to these levels and back. Layers that share an input share the ops.
  Var Rounded(int value, const InputLevels& levels) {
    Var& rounded = rounded_[{value, levels.scale, levels.zero}];
    if (rounded) return rounded;
    Builder builder = rewriter_.builder();
    const Var scale = builder.Scalar(levels.scale);
    const Attrs zero = {{"zero_point", levels.zero}};
    const Var bytes = builder.Op("quantize", {rewriter_.Mapped(value), scale}, zero);
    rounded = builder.Op("dequantize", {bytes, scale}, zero);
    return rounded;
  }

  Var Stored(const std::string& wanted_name, const Tensor& tensor) {
    const std::string name = rewriter_.graph().FreeName(wanted_name);
    new_weights_[name] = tensor;
    return rewriter_.Declare({name, {tensor.dtype(), ToShape(tensor.dims())}, VarKind::kState});
  }

  // Builds the layer's op on its rounded input and its int8 weights.
  Var Emit(const Int8Layer& layer, std::vector<std::string> outputs) {
    const Layer& source = *layer.source;
    Builder builder = rewriter_.builder();
    const auto in_scope = builder.InScope(source.name);
    const Var x = Rounded(source.input, layer.input);
    const Var levels = Stored(source.name + ".int8.weight", layer.levels);
    const Var scales = Stored(source.name + ".int8.scale", layer.scales);
    Vars inputs = {x, builder.Op("dequantize", {levels, scales}, {{"axis", source.axis}})};
    if (!source.bias.empty()) {
      inputs.push_back(Stored(source.name + ".int8.bias",
                              *Tensor::FromValues({std::ssize(source.bias)}, source.bias)));
    }
    const OpDesc& op = graph_.nodes[source.node].op;
    if (op.type == "conv") images_.emplace(source.input, x);
    return rewriter_.Add(
        {.type = op.type, .scope = source.name, .outputs = std::move(outputs), .attrs = op.attrs},
        inputs)[0];
  }

  absl::StatusOr<Program> Finish() {
    SCULL_ASSIGN_OR_RETURN(const Rewritten result, rewriter_.Finish());
    const ProgramDesc& old = model_.model().program.desc();
    return Verify(
        {.block = result.graph.ToBlock(), .signatures = old.signatures, .metadata = old.metadata},
        graph_.registry);
  }

  const FloatModel& model_;
  const Graph& graph_;
  Rewriter rewriter_;
  std::map<std::tuple<int, float, int64_t>, Var> rounded_;
  std::map<int, Var> images_;  // The rounded form of each value that an int8 convolution reads.
  TensorMap new_weights_;
};

absl::StatusOr<std::set<std::string>> KeptInFloat(const std::vector<Layer>& layers,
                                                  const std::vector<std::string>& patterns) {
  std::set<std::string> kept;
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const Layer& layer) {
      return MatchesPattern(layer.name, pattern) || MatchesPattern(layer.scope, pattern) ||
             MatchesPattern(layer.weights_name, pattern);
    };
    if (std::ranges::none_of(layers, matches))
      return InvalidArgument("the pattern '", pattern, "' matches no layer",
                             DidYouMean(pattern, NamesOf(layers)));
    for (const Layer& layer : layers) {
      if (matches(layer)) kept.insert(layer.name);
    }
  }
  return kept;
}

absl::Status MeasureErrors(FloatModel& model, const std::vector<Int8Layer>& layers,
                           const std::vector<TensorMap>& batches,
                           std::vector<QuantizedLayer>& listed) {
  Int8Rewriter rewriter(model);
  std::vector<std::string> fetches;
  SCULL_ASSIGN_OR_RETURN(const Program program, rewriter.Comparing(layers, fetches));
  std::vector<double> totals(fetches.size());
  for (const TensorMap& batch : batches) {
    SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> sums,
                           model.Run(program, batch, fetches, rewriter.new_weights()));
    for (size_t i = 0; i < sums.size(); ++i) totals[i] += sums[i].At(0);
  }
  for (size_t i = 0; i < listed.size(); ++i)
    listed[i].error = totals[2 * i] == 0 ? 0 : std::sqrt(totals[2 * i] / totals[2 * i + 1]);
  return {};
}

}  // namespace

absl::StatusOr<QuantizedModel> QuantizeModel(const InferenceModel& model,
                                             const QuantizationProfile& profile,
                                             const QuantizeOptions& options,
                                             const std::vector<TensorMap>& batches,
                                             const ExecutorOptions& executor) {
  const double percentile = options.ranges.percentile;
  if (std::isnan(percentile) || percentile <= 50 || percentile > 100)
    return InvalidArgument("the percentile is ", percentile, ", expected above 50, up to 100");
  SCULL_ASSIGN_OR_RETURN(FloatModel own, FloatModel::Of(model, executor));
  if (!profile.layers.empty() && profile.weights_checksum != own.WeightsChecksum())
    return InvalidArgument("the profile was made from another model's weights");
  SCULL_ASSIGN_OR_RETURN(const std::set<std::string> kept,
                         KeptInFloat(own.layers(), options.keep_float));

  QuantizedModel result;
  std::vector<Int8Layer> layers;
  for (const Layer& layer : own.layers()) {
    if (kept.contains(layer.name) || (!layer.trained_input && profile.layers.empty())) {
      result.float_layers.push_back(layer.name);
      continue;
    }
    const auto seen = profile.layers.find(layer.name);
    if (!layer.trained_input && seen == profile.layers.end())
      return InvalidArgument("the profile lacks the layer '", layer.name, "'");
    const InputLevels input = layer.trained_input
                                  ? *layer.trained_input
                                  : LevelsFor(ChooseRange(seen->second, options.ranges));
    SCULL_ASSIGN_OR_RETURN(layers.emplace_back(), Round(layer, input));
    const double scale = input.scale;
    result.layers.push_back({layer.name,
                             {static_cast<double>(-input.zero) * scale,
                              static_cast<double>(kTopLevel - input.zero) * scale},
                             layer.trained_input.has_value()});
  }
  if (layers.empty()) {
    return InvalidArgument(kept.size() == own.layers().size()
                               ? "every layer is to be kept in float"
                               : "the model was not trained through fake quantisation, so it needs "
                                 "calibration data or a profile");
  }
  if (!batches.empty()) SCULL_RETURN_IF_ERROR(MeasureErrors(own, layers, batches, result.layers));

  Int8Rewriter rewriter(own);
  InferenceModel whole = own.model();
  SCULL_ASSIGN_OR_RETURN(whole.program, rewriter.Replacing(layers));
  whole.weights.insert(rewriter.new_weights().begin(), rewriter.new_weights().end());
  whole.info.score.reset();  // It was the float model's.
  whole.info.metadata[kQuantizedKey] = Text(own.model().program.fingerprint());
  SCULL_ASSIGN_OR_RETURN(result.model, PrepareForInference(whole));
  return result;
}

}  // namespace scull
