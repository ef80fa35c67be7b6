// ReadModelFunction: a network with its loss, optimizer and metrics.
#include "scull/estimator/config/context.h"

namespace scull {
namespace {

constexpr char kCrossEntropy[] = "softmax_cross_entropy";

// A function from the catalogue, and the place to blame its errors on.
template <typename Signature>
struct Placed {
  std::function<Signature> call;
  std::string where;
};

struct ConfiguredModel {
  ModelSpec operator()(const Features& in, Mode mode) const {
    Builder builder = in.builder();
    const Network::Values values = network.build(in);
    if (!builder.status().ok()) return {};
    if (mode == Mode::kPredict) return {.predictions = Predictions(values)};

    ModelSpec spec{.loss = values.loss};
    if (loss.call) {
      const auto at = builder.At(loss.where);
      spec.loss = loss.call({values.output, in[label]});
    }
    if (mode == Mode::kEval) {
      for (const auto& [name, metric] : metrics) {
        const auto at = builder.At(metric.where);
        spec.metrics[name] = metric.call({values.output, in[label]});
      }
    } else if (optimizer.call) {
      const auto at = builder.At(optimizer.where);
      Minimize(spec.loss, optimizer.call());
    }
    return spec;
  }

  std::map<std::string, Var> Predictions(const Network::Values& values) const {
    if (class_axis) {
      return {{"logits", values.output},
              {"probabilities", Softmax(values.output, {.axis = *class_axis})},
              {"class", ArgMax(values.output, {.axis = *class_axis})}};
    }
    if (!values.predictions.empty()) return values.predictions;
    return {{"prediction", values.output}};
  }

  Network network;
  std::string label;
  // Each is empty if the network brings its own.
  Placed<Var(const LossCall&)> loss;
  Placed<Optimizer()> optimizer;
  std::map<std::string, Placed<Metric(const MetricCall&)>> metrics;
  // Set if the output is known to be logits.
  std::optional<int64_t> class_axis;
};

bool HasClassLabels(const ConfigContext& context) {
  const Field* label = context.FindField(context.label);
  return label != nullptr && !IsFloat(label->dtype);
}

// An override may have given options to a type that the file leaves to be inferred.
void InferType(ConfigNode& node, const std::string& type, const std::string& reason,
               ConfigContext& context) {
  if (node.is_null()) {
    context.Infer(node, type, reason);
  } else if (node.is_map() && node.text.empty() && node["type"].is_null()) {
    context.Infer(node.Child("type"), type, reason);
  }
}

absl::Status NeedsLabel(const ConfigNode& node, const ConfigContext& context) {
  if (!context.label.empty()) return {};
  return node.Error("needs data.label, the field with the target",
                    DidYouMean("label", context.FieldNames()));
}

absl::Status ReadLoss(ConfigNode& node, ConfigContext& context, ConfiguredModel& model) {
  if (model.network.has_loss) {
    return node.is_null() ? absl::OkStatus() : node.Error("model.program has its own loss");
  }
  SCULL_RETURN_IF_ERROR(NeedsLabel(node, context));
  InferType(node, HasClassLabels(context) ? kCrossEntropy : "mse",
            Text("the label is ", context.FindField(context.label)->dtype), context);
  model.loss.where = node.Where();
  SCULL_ASSIGN_OR_RETURN(model.loss.call,
                         context.typed.Read(context.typed.catalogue().losses, node));
  if (node["type"].text == kCrossEntropy) {
    model.class_axis = node["axis"].AsInt().value_or(ClassLossOptions().axis);
  }
  return {};
}

absl::Status ReadOptimizer(ConfigNode& node, ConfigContext& context, ConfiguredModel& model) {
  if (model.network.updates_parameters) {
    return node.is_null() ? absl::OkStatus() : node.Error("model.program has its own optimizer");
  }
  InferType(node, "adam", "the default", context);
  model.optimizer.where = node.Where();
  SCULL_ASSIGN_OR_RETURN(model.optimizer.call,
                         context.typed.Read(context.typed.catalogue().optimizers, node));
  return {};
}

absl::Status ReadMetrics(ConfigNode& list, const ConfigNode& loss, ConfigContext& context,
                         ConfiguredModel& model) {
  if (list.is_null() && model.class_axis) {
    context.Infer(list, "accuracy", "the default for classes");
    list.WrapInList();
  }
  for (ConfigNode& node : list.children) {
    SCULL_RETURN_IF_ERROR(NeedsLabel(node, context));
    SCULL_ASSIGN_OR_RETURN(const std::string type, NormalizeType(node));
    // Accuracy reads the labels as the loss does.
    if (absl::AsciiStrToLower(type) == "accuracy" && model.class_axis) {
      for (const char* key : {"axis", "ignore_index"}) {
        if (node[key].is_null() && !loss[key].is_null()) node.Child(key).Set(loss[key].text);
      }
    }
    SCULL_ASSIGN_OR_RETURN(const auto call, context.typed.Read(context.metrics, node, {"name"}));
    SCULL_ASSIGN_OR_RETURN(const std::string name,
                           node[node["name"].is_null() ? "type" : "name"].AsString());
    if (name == kLossMetric || !model.metrics.insert({name, {call, node.Where()}}).second) {
      return node.Error("there is already a metric '", name, "'; give this one another 'name'");
    }
  }
  return {};
}

}  // namespace

absl::StatusOr<ModelFunction> ReadModelFunction(ConfigNode& config, ConfigContext& context) {
  ConfiguredModel model{.label = context.label};
  ConfigNode& section = config.Child("model");
  if (section["layers"].is_null() && section["program"].is_null()) {
    return section.Error("needs 'layers' or 'program'");
  }
  const auto read_network = section["layers"].is_null() ? ReadSavedProgram : ReadLayers;
  SCULL_ASSIGN_OR_RETURN(model.network, read_network(section, context));
  SCULL_RETURN_IF_ERROR(ReadLoss(config.Child("loss"), context, model));
  SCULL_RETURN_IF_ERROR(ReadOptimizer(config.Child("optimizer"), context, model));
  SCULL_RETURN_IF_ERROR(ReadMetrics(config.Child("metrics"), config["loss"], context, model));
  return ModelFunction(std::move(model));
}

}  // namespace scull
