// ReadModelFunction: a network with its losses, optimizer and metrics.
#include "scull/estimator/config/context.h"

namespace scull {
namespace {

constexpr char kCrossEntropy[] = "softmax_cross_entropy";
constexpr char kSigmoidCrossEntropy[] = "sigmoid_cross_entropy";

// Whether the loss reads a score for each class.
bool IsClassLoss(const std::string& type) {
  return type == kCrossEntropy || type == "nll" || type == "cross_entropy";
}

// The keys of a loss or a metric that say what it compares.
struct Binding {
  SCULL_OPTIONS((std::string, name, "", ""), (std::string, output, kMainOutput, ""),
                (std::string, target, "", ""));
};

struct LossSettings {
  SCULL_OPTIONS((double, weight, 1, ""), (std::string, sample_weights, "", ""),
                (bool, train_only, false, ""));
};

struct Loss : Binding, LossSettings {
  std::string type, where;
  std::function<Var(const LossCall&)> call;
  std::optional<int64_t> class_axis;  // Set if the output is known to be a score for each class.
};

struct ConfiguredMetric : Binding {
  std::string where;
  std::function<Metric(const MetricCall&)> call;
};

struct ConfiguredModel {
  ModelSpec operator()(const Features& in, Mode mode) const {
    Builder builder = in.builder();
    if (mode == Mode::kTrain && !freeze.empty()) builder.Freeze(freeze);
    Network::Values values = network.build(in, mode, NamesRead(mode));
    if (!builder.status().ok()) return {};
    if (mode == Mode::kPredict) return {.predictions = Predictions(values)};

    std::map<std::string, Var>& named = values.named;
    ModelSpec spec{.loss = values.loss};
    std::vector<LossTerm> terms;
    for (const Loss& loss : losses) {
      if (loss.train_only && mode != Mode::kTrain) continue;
      const auto at = builder.At(loss.where);
      const Var value =
          loss.call({ReadBy(loss, named[loss.output]), named[loss.target],
                     loss.sample_weights.empty() ? Var() : named[loss.sample_weights]});
      terms.push_back({CombineLosses({{value, loss.weight}})});
      if (losses.size() > 1 && mode == Mode::kEval) spec.metrics[loss.name] = MeanOf(value);
    }
    if (!terms.empty()) spec.loss = CombineLosses(terms);
    if (mode == Mode::kEval) {
      for (const ConfiguredMetric& metric : metrics) {
        const auto at = builder.At(metric.where);
        spec.metrics[metric.name] = metric.call({named[metric.output], named[metric.target]});
      }
    } else if (train) {
      const auto at = builder.At(freeze_where);
      if (builder.Parameters().empty() && !nothing_to_train.empty()) builder.Fail(nothing_to_train);
      train(spec.loss);
    }
    return spec;
  }

  Var ReadBy(const Loss& loss, const Var& output) const {
    if (!network.may_end_in_activation) return output;
    const Var logits = LogitsOf(output);
    if (loss.type == "nll" && logits.name() != output.name())
      return LogSoftmax(logits, {.axis = *loss.class_axis});
    return loss.type == kCrossEntropy || loss.type == kSigmoidCrossEntropy ? logits : output;
  }

  std::set<std::string> NamesRead(Mode mode) const {
    std::set<std::string> names;
    if (losses.empty() || (mode == Mode::kPredict && exports_output)) names.insert(kMainOutput);
    for (const Loss& loss : losses) {
      if (loss.train_only && mode != Mode::kTrain) continue;
      names.insert(loss.output);
      if (mode != Mode::kPredict) names.insert(loss.target);
      if (mode != Mode::kPredict && !loss.sample_weights.empty()) names.insert(loss.sample_weights);
    }
    for (const ConfiguredMetric& metric : metrics) {
      if (mode == Mode::kEval) names.insert({metric.output, metric.target});
    }
    return names;
  }

  // What the losses say about each output that they read. Several outputs get their names in front.
  std::map<std::string, Var> Predictions(const Network::Values& values) const {
    std::map<std::string, Var> predictions;
    const bool several = values.named.size() > 1;
    for (const auto& [name, value] : values.named) {
      const std::string prefix = several && name != kMainOutput ? name + "." : "";
      const auto loss = std::ranges::find_if(
          losses, [&, read = name](const Loss& l) { return l.output == read && !l.train_only; });
      const Var output = loss == losses.end() ? value : ReadBy(*loss, value);
      if (loss != losses.end() && loss->class_axis) {
        const bool has_logits = loss->type != "cross_entropy";
        if (has_logits) predictions[prefix + "logits"] = output;
        predictions[prefix + "probabilities"] =
            has_logits ? Softmax(output, {.axis = *loss->class_axis}) : output;
        predictions[prefix + "class"] = ArgMax(output, {.axis = *loss->class_axis});
      } else if (loss != losses.end() && loss->type == kSigmoidCrossEntropy) {
        predictions[prefix + "logits"] = output;
        predictions[prefix + "probability"] = Sigmoid(output);
      } else if (name == kMainOutput && !values.predictions.empty()) {
        predictions.insert(values.predictions.begin(), values.predictions.end());
      } else if (name == kMainOutput ? values.kept.empty() : !values.kept.contains(name)) {
        predictions[prefix + "prediction"] = output;
      }
    }
    for (const auto& [name, output] : values.kept) predictions[name] = output;
    return predictions;
  }

  Network network;
  std::vector<std::string> freeze;
  std::string freeze_where;
  std::string nothing_to_train;  // The error, if the config may be the cause of that.
  bool exports_output = false;   // Though no loss names model.output.
  // Each is empty if the network brings its own.
  std::vector<Loss> losses;
  std::function<void(const Var& loss)> train;
  std::vector<ConfiguredMetric> metrics;
};

// A list's items, or the node itself.
std::span<ConfigNode> ItemsOf(ConfigNode& node) {
  return node.is_list() ? std::span(node.children) : std::span(&node, 1);
}

// The network must know, before it is read, which of its values the other sections name.
absl::Status CollectNamedValues(ConfigNode& config, ConfigContext& context) {
  if (!context.label.empty()) context.named_values.push_back(config["data"]["label"]);
  for (const char* section : {"loss", "metrics"}) {
    for (const ConfigNode& item : ItemsOf(config.Child(section))) {
      for (const std::string key : {"output", "target", "sample_weights"}) {
        if (item[key].is_null()) continue;
        SCULL_RETURN_IF_ERROR(item[key].AsString().status());
        context.named_values.push_back(item[key]);
        if (key != "output") context.targets.insert(item[key].text);
      }
    }
  }
  return {};
}

template <typename... Options>
std::vector<std::string> KeysOf(Options... options) {
  std::vector<std::string> keys;
  for (const std::vector<OptionField>& fields : {options.Fields()...}) {
    for (const OptionField& field : fields) keys.emplace_back(field.name);
  }
  return keys;
}

absl::Status ReadBinding(ConfigNode& node, const ConfigContext& context, Binding& binding) {
  binding.name = node["type"].text;
  SCULL_RETURN_IF_ERROR(context.typed.SetGivenOptions(binding.Fields(), node));
  if (binding.target.empty()) binding.target = context.label;
  if (!binding.target.empty()) return {};
  return node.Error("needs data.label, the field with the target",
                    DidYouMean("label", context.FieldNames()));
}

absl::StatusOr<Loss> ReadLoss(ConfigNode& node, ConfigContext& context) {
  const Field* target =
      context.FindField(node["target"].is_null() ? context.label : node["target"].text);
  const DType dtype = target == nullptr ? DType::kFloat32 : target->dtype;
  context.InferType(node, IsFloat(dtype) ? "mse" : kCrossEntropy, Text("the label is ", dtype));
  Loss loss;
  loss.where = node.Where();
  SCULL_ASSIGN_OR_RETURN(loss.call, context.typed.Read(context.typed.catalogue().losses, node,
                                                       KeysOf(Binding(), LossSettings())));
  SCULL_RETURN_IF_ERROR(ReadBinding(node, context, loss));
  SCULL_RETURN_IF_ERROR(context.typed.SetGivenOptions(loss.LossSettings::Fields(), node));
  loss.type = node["type"].text;
  if (node["name"].is_null())
    loss.name = Text(loss.output == kMainOutput ? "" : loss.output + ".", loss.type);
  if (IsClassLoss(loss.type))
    loss.class_axis = node["axis"].AsInt().value_or(ClassLossOptions().axis);
  return loss;
}

absl::Status ClaimName(const std::string& name, const ConfigNode& node,
                       std::set<std::string>& taken) {
  if (taken.insert(name).second) return {};
  return node.Error("there is already a metric '", name, "'; give this one another 'name'");
}

absl::Status ReadLossesAndMetrics(ConfigNode& config, ConfigContext& context,
                                  ConfiguredModel& model) {
  ConfigNode& metrics = config.Child("metrics");
  ConfigNode& losses = config.Child("loss");
  if (model.network.has_loss && !losses.is_null())
    return losses.Error("model.program has its own loss");
  const std::span<ConfigNode> items =
      model.network.has_loss ? std::span<ConfigNode>() : ItemsOf(losses);
  std::set<std::string> names = {kLossMetric};
  if (model.network.gives_probabilities && !losses.is_list())
    context.InferType(losses, kSigmoidCrossEntropy, "the model ends in a sigmoid");
  for (ConfigNode& node : items) {
    SCULL_ASSIGN_OR_RETURN(model.losses.emplace_back(), ReadLoss(node, context));
    if (items.size() > 1) SCULL_RETURN_IF_ERROR(ClaimName(model.losses.back().name, node, names));
  }
  // A metric reads what the main loss does, unless it says otherwise.
  const auto main = std::ranges::find(model.losses, false, &Loss::train_only);
  if (!model.network.has_loss && main == model.losses.end())
    return losses.Error("needs a loss that is not train_only");
  const bool has_classes = main != model.losses.end() && main->class_axis;
  if (metrics.is_null() && has_classes) {
    context.Infer(metrics, "accuracy", "the default for classes");
    metrics.WrapInList();
  }
  for (ConfigNode& node : metrics.children) {
    SCULL_ASSIGN_OR_RETURN(const std::string type, NormalizeType(node));
    ConfiguredMetric& metric = model.metrics.emplace_back();
    const auto reads_output = [&](const Loss& loss) { return loss.output == node["output"].text; };
    const auto loss =
        node["output"].is_null() ? main : std::ranges::find_if(model.losses, reads_output);
    if (loss != model.losses.end()) static_cast<Binding&>(metric) = *loss;
    if (loss != model.losses.end() && loss->class_axis &&
        absl::AsciiStrToLower(type) == "accuracy") {
      for (const char* key : {"axis", "ignore_index"}) {
        const ConfigNode& given = items[loss - model.losses.begin()][key];
        if (node[key].is_null() && !given.is_null()) node.Child(key).Set(given.text);
      }
    }
    metric.where = node.Where();
    SCULL_ASSIGN_OR_RETURN(metric.call,
                           context.typed.Read(context.metrics, node, KeysOf(Binding())));
    SCULL_RETURN_IF_ERROR(ReadBinding(node, context, metric));
    SCULL_RETURN_IF_ERROR(ClaimName(metric.name, node, names));
  }
  return {};
}

}  // namespace

absl::StatusOr<ModelFunction> ReadModelFunction(ConfigNode& config, ConfigContext& context) {
  ConfiguredModel model;
  SCULL_RETURN_IF_ERROR(CollectNamedValues(config, context));
  ConfigNode& section = config.Child("model");
  const bool imports = !section["import"].is_null();
  if (!imports && section["layers"].is_null() && section["program"].is_null())
    return section.Error("needs 'layers', 'import' or 'program'");
  for (const char* key : {"weights", "train", "untie", "stem", "head"}) {
    if (!imports && !section[key].is_null()) return section[key].Error("needs model.import");
  }
  // An import applies the patterns itself, to its own weights alone.
  for (const ConfigNode& pattern : section["freeze"].children) {
    if (!imports) model.freeze.push_back(pattern.text);
  }
  const bool freezes = !section["freeze"].is_null();
  model.freeze_where = section[freezes || !imports ? "freeze" : "import"].Where();
  model.nothing_to_train =
      freezes   ? "it leaves nothing to train"
      : imports ? "none of its weights looks trainable; list some in model.train, or add model.head"
                : "";
  const auto read_network = imports                       ? ReadImport
                            : section["layers"].is_null() ? ReadSavedProgram
                                                          : ReadLayers;
  SCULL_ASSIGN_OR_RETURN(model.network, read_network(section, context));
  SCULL_RETURN_IF_ERROR(ReadLossesAndMetrics(config, context, model));
  const ConfigNode& output = config["model"]["output"];
  model.exports_output = !config["model"]["layers"].is_null() && !output.is_null() &&
                         std::ranges::none_of(model.losses, [&](const Loss& loss) {
                           return loss.output == output.text && !loss.train_only;
                         });
  ConfigNode& optimizer = config.Child("optimizer");
  if (!model.network.updates_parameters) {
    SCULL_ASSIGN_OR_RETURN(model.train, ReadTraining(optimizer, context));
  } else if (!optimizer.is_null()) {
    return optimizer.Error("model.program has its own optimizer");
  }
  return ModelFunction(std::move(model));
}

}  // namespace scull
