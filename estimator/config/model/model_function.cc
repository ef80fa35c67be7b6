// ReadModelFunction joins a config's network, losses, optimizer and metrics into a ConfiguredModel,
// which is the model function.
#include "scull/estimator/config/data/data_checks.h"
#include "scull/estimator/config/model/members.h"
#include "scull/estimator/config/model/objective.h"
#include "scull/estimator/config/tasks/folder_task.h"
#include "scull/estimator/config/tasks/head_fit.h"
#include "scull/estimator/config/tasks/task_losses.h"
#include "scull/framework/ir/editor.h"
#include "scull/operators/sequences/ctc.h"
#include "scull/operators/simulate_int8.h"

namespace scull {
namespace {

using Loss = ConfiguredLoss;

// With more classes, a confusion matrix must be asked for.
constexpr int64_t kMostConfusedByDefault = 100;

struct ConfiguredModel : Objective {
  ModelSpec operator()(const Features& raw, Mode mode) const {
    const Features in = preprocessing ? Preprocessed(raw, *preprocessing) : raw;
    Builder builder = in.builder();
    if (mode == Mode::kTrain && !freeze.empty()) builder.Freeze(freeze);
    Network::Values values = BuildNetwork(in, mode);
    if (!builder.status().ok()) return {};
    if (averages_members && mode != Mode::kTrain) AverageOutputs(values.named);
    ScaleToMasks(values.named);
    if (mode == Mode::kPredict)
      return {.predictions = network.embeds_texts ? values.predictions : Predictions(values)};

    std::map<std::string, Var>& named = values.named;
    ModelSpec spec{.loss = values.loss};
    std::vector<LossTerm> terms;
    for (const Loss& loss : losses) {
      if (loss.train_only && mode != Mode::kTrain) continue;
      const auto at = builder.At(loss.where);
      LossCall call{ReadBy(loss, named[loss.output]),
                    NeedsNoTarget(loss.type) ? Var() : named[loss.target],
                    loss.sample_weights.empty() ? Var() : named[loss.sample_weights],
                    IsRankingLoss(loss.type) ? GroupsIn(in) : Var()};
      if (averages_members && mode == Mode::kTrain) call = WithRowForEachMember(call);
      CheckClassCount(loss, call.prediction);
      CheckTagCount(loss, call.prediction);
      if (IsForecast(loss.target)) call.target = ForecastTarget(call.prediction, call.target);
      const Var value = loss.call(call);
      terms.push_back({CombineLosses({{value, loss.weight}})});
      if (losses.size() > 1 && mode == Mode::kEval) spec.metrics[loss.name] = MeanOf(value);
    }
    if (!terms.empty()) spec.loss = CombineLosses(terms);
    if (mode == Mode::kTrain && preprocessing && checks_fit) {
      const auto at = builder.At(data_where);
      CheckEveryColumnIsRead(*preprocessing, builder);
    }
    if (mode == Mode::kEval) {
      AddMetrics(named, GroupsIn(in), spec);
    } else if (train) {
      const auto at = builder.At(freeze_where);
      if (builder.Parameters().empty() && !nothing_to_train.empty()) builder.Fail(nothing_to_train);
      train(spec.loss);
    }
    return spec;
  }

  Network::Values BuildNetwork(const Features& in, Mode mode) const {
    if (lora) return BuildAdaptedLayers(in, mode);
    if (!fake_quant) return network.build(in, mode, NamesRead(mode));
    const auto at = in.builder().At(fake_quant_where);
    const auto simulated = SimulateInt8(in.builder(), *fake_quant);
    return network.build(in, mode, NamesRead(mode));
  }

  // Freezes the state of the layers as they declare it. A pattern would freeze the optimizer's too.
  Network::Values BuildAdaptedLayers(const Features& in, Mode mode) const {
    Builder builder = in.builder();
    const auto at = builder.At(lora_where);
    const auto freezing =
        Editor(builder).SupplyState([&](const VarDesc& state, const Initializer& own) {
          const auto in_root = builder.InRootScope();
          if (!state.name.starts_with("scull."))
            Editor(builder).FreezeNext(state.name, /*is_statistic=*/!state.trainable);
          const Ints dims = ToInts(state.type.shape);
          return state.trainable ? builder.Parameter(state.name, dims, own, state.type.dtype)
                                 : builder.State(state.name, dims, own, state.type.dtype);
        });
    const auto adapted = Lora(builder, *lora);
    return network.build(in, mode, NamesRead(mode));
  }

  void AverageOutputs(std::map<std::string, Var>& named) const {
    for (auto& [name, value] : named) {
      const Loss* loss = LossOf(name);
      if (loss == nullptr && name != kMainOutput) continue;
      const auto at = value.builder().At(members_where);
      value = AverageFor(loss, value);
    }
  }

  static Var GroupsIn(const Features& in) {
    return in.contains(kGroupField) ? in[kGroupField] : Var();
  }

  // Null unless a label column fills that field.
  const Column* LabelIn(const std::string& field) const {
    if (!preprocessing) return nullptr;
    const auto found = std::ranges::find(preprocessing->labels, field, &Column::field);
    return found == preprocessing->labels.end() ? nullptr : &*found;
  }

  // A model for segmentation usually scores fewer pixels than its images have.
  void ScaleToMasks(std::map<std::string, Var>& named) const {
    for (auto& [name, scores] : named) {
      const Column* label = LossOf(name) == nullptr ? nullptr : LabelIn(LossOf(name)->target);
      if (label == nullptr || label->type != ColumnType::kMask || scores.rank() != 4) continue;
      const ImageOptions& image =
          std::ranges::find(preprocessing->features, ColumnType::kImage, &Column::type)->image;
      if (LossOf(name)->class_axis != 1 ||
          (scores.dim(2) == image.height && scores.dim(3) == image.width))
        continue;
      scores = Resize(ReadBy(*LossOf(name), scores),
                      {.size = Ints{image.height, image.width}, .mode = "bilinear"});
    }
  }

  void CheckClassCount(const Loss& loss, const Var& output) const {
    if (!preprocessing || !loss.class_axis) return;
    for (const Column& label : preprocessing->labels) {
      if (label.field != loss.target || label.vocabulary.empty()) continue;
      const bool has_class_axis = LabelsPositions(label) ? output.rank() > 2 : output.rank() == 2;
      if (!has_class_axis || !output.dim(*loss.class_axis).is_constant()) continue;
      const int64_t classes = std::ssize(label.vocabulary);
      const int64_t width = output.dim(*loss.class_axis).value();
      if (width == 1) {
        output.builder().Fail(
            Text("the model gives one value, but '", label.name, "' is read as ", classes,
                 " classes; give it ", classes, " units",
                 classes == 2 ? ", or use 'loss: sigmoid_cross_entropy'" : "",
                 label.holds_numbers ? ", or predict a number with 'loss: mse'" : ""));
        continue;
      }
      const bool has_spare_outputs = checks_fit && width > classes;
      const int64_t fewest = classes - (loss.ignore_index == classes - 1 ? 1 : 0);
      if (!has_spare_outputs && width >= fewest) continue;
      output.builder().Fail(
          Text("the model scores ", width, " classes, but '", label.name, "' has ", classes,
               "; give its last layer ", classes, " outputs",
               has_spare_outputs ? Text(", or name all ", width, " in data.classes") : ""));
    }
  }

  static void CheckTagCount(const Loss& loss, const Var& output) {
    if (loss.tag_count == 0 || output.rank() != 2 || output.dim(1) == loss.tag_count) return;
    output.builder().Fail(Text("the model gives ", output.dim(1), " values, but there are ",
                               loss.tag_count, " tags or yes-or-no labels; give its last layer ",
                               loss.tag_count, " outputs"));
  }

  // The loss that reads this output outside training; null if there is none.
  const Loss* LossOf(const std::string& output) const {
    const auto loss = std::ranges::find_if(
        losses, [&](const Loss& l) { return l.output == output && !l.train_only; });
    return loss == losses.end() ? nullptr : &*loss;
  }

  bool IsForecast(const std::string& target) const {
    return preprocessing && preprocessing->forecast && target == preprocessing->labels[0].field;
  }

  Var InUnitsOf(const std::string& target, const Var& value) const {
    return preprocessing ? Restored(value, *preprocessing, target) : value;
  }

  // A logit for each class or tag, for the metrics. Absent unless the loss shows that the output
  // scores those.
  Var ClassLogits(const Loss* loss, const Var& output) const {
    if (loss == nullptr) return {};
    const Var read = ReadBy(*loss, output);
    if (loss->class_axis) return loss->type == "cross_entropy" ? Log(read) : read;
    const bool is_probability = loss->type == "binary_cross_entropy";
    if (loss->tag_count > 0) return is_probability ? Log(read) - Log1p(-read) : read;
    if ((!is_probability && loss->type != kSigmoidCrossEntropy) ||
        Product(read.shape()) != read.dim(0))
      return {};
    const Var one = Reshape(read, {read.dim(0), 1});
    return is_probability ? Log(Concat({1 - one, one}, {.axis = 1}))
                          : Concat({FullLike(one, 0), one}, {.axis = 1});
  }

  void AddMetrics(std::map<std::string, Var>& named, const Var& groups, ModelSpec& spec) const {
    for (const ConfiguredMetric& metric : metrics) {
      const Var& output = named[metric.output];
      const auto at = output.builder().At(metric.where);
      const auto measured = [&](const Var& value) {
        const Var restored = InUnitsOf(metric.target, value);
        // The steps of all windows are scored together.
        return IsForecast(metric.target) ? Flatten(restored, {.axis = 0}) : restored;
      };
      const Loss* loss = LossOf(metric.output);
      const Column* label = LabelIn(metric.target);
      // A label says how alike two texts are, so it is compared with their cosine.
      const bool compares_texts = network.embeds_texts && !metric.needs_no_target;
      spec.metrics[metric.name] =
          metric.call({.prediction = measured(compares_texts ? CosineOfPairs(output) : output),
                       .target = metric.needs_no_target ? Var() : measured(named[metric.target]),
                       .logits = ClassLogits(loss, output),
                       .has_tags = loss != nullptr && loss->tag_count > 0,
                       .groups = groups,
                       .class_names = label != nullptr ? label->vocabulary : class_names});
    }
    // A classifier gets a confusion matrix without asking, for the report.
    const auto main = std::ranges::find(losses, false, &Loss::train_only);
    if (main == losses.end() || spec.metrics.contains(kConfusionMetric)) return;
    const Var logits = ClassLogits(&*main, named[main->output]), labels = named[main->target];
    if (!logits.ok() || logits.rank() != 2 || IsFloat(labels.dtype()) ||
        !logits.dim(1).is_constant())
      return;
    if (const int64_t classes = ToInts({logits.dim(1)})[0];
        classes >= 2 && classes <= kMostConfusedByDefault)
      spec.metrics[kConfusionMetric] =
          ConfusionMatrix(logits, labels, {.ignore_index = main->ignore_index});
  }

  // What the loss reads: the output itself, or the logits behind an import's final activation.
  Var ReadBy(const Loss& loss, const Var& output) const {
    if (!network.may_end_in_activation) return output;
    const Var logits = LogitsOf(output);
    if (loss.type == "nll" && logits.name() != output.name())
      return LogSoftmax(logits, {.axis = *loss.class_axis});
    return loss.type == kCrossEntropy || loss.type == kSigmoidCrossEntropy ? logits : output;
  }

  // The values that this mode needs from the network.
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
    std::set<std::string> restored;
    const bool several = values.named.size() > 1;
    for (const auto& [name, value] : values.named) {
      const std::string prefix = several && name != kMainOutput ? name + "." : "";
      const Loss* loss = LossOf(name);
      const Var output = loss == nullptr ? value : InUnitsOf(loss->target, ReadBy(*loss, value));
      if (loss != nullptr && loss->class_axis) {
        const bool has_logits = loss->type != "cross_entropy";
        if (has_logits) predictions[prefix + "logits"] = output;
        predictions[prefix + "probabilities"] =
            has_logits ? Softmax(output, {.axis = *loss->class_axis}) : output;
        predictions[prefix + "class"] = ArgMax(output, {.axis = *loss->class_axis});
      } else if (loss != nullptr && loss->blank) {
        predictions[prefix + "logits"] = output;
        predictions[prefix + "labels"] = CtcDecode(output, {.blank = *loss->blank});
      } else if (loss != nullptr && loss->tag_count > 0) {
        const bool has_logits = loss->type == kSigmoidCrossEntropy;
        const Var probability = has_logits ? Sigmoid(output) : output;
        if (has_logits) predictions[prefix + "logits"] = output;
        predictions[prefix + "probability"] = probability;
        predictions[prefix + "tags"] = Cast(probability > 0.5, DType::kInt64);
      } else if (loss != nullptr && loss->type == kSigmoidCrossEntropy) {
        predictions[prefix + "logits"] = output;
        predictions[prefix + "probability"] = Sigmoid(output);
      } else if (output.name() != value.name()) {  // Restored, as its other names must be.
        predictions[prefix + "prediction"] = output;
        for (const auto& [alias, kept] : values.kept) {
          if (kept.name() == value.name()) {
            predictions[alias] = output;
            restored.insert(alias);
          }
        }
      } else if (name == kMainOutput && !values.predictions.empty()) {
        predictions.insert(values.predictions.begin(), values.predictions.end());
      } else if (name == kMainOutput ? values.kept.empty() : !values.kept.contains(name)) {
        predictions[prefix + "prediction"] = output;
      }
    }
    for (const auto& [name, output] : values.kept) {
      if (!restored.contains(name)) predictions[name] = output;
    }
    return predictions;
  }

  Network network;
  std::vector<std::string> freeze;
  std::string freeze_where;
  std::optional<SimulateInt8Options> fake_quant;
  std::string fake_quant_where;
  std::optional<LoraOptions> lora;  // Only for model.layers, as an import adapts itself.
  std::string lora_where;
  bool averages_members = false;
  std::string members_where;
  std::string nothing_to_train;                // The error, if the config may be the cause of that.
  bool exports_output = false;                 // Though no loss names model.output.
  std::function<void(const Var& loss)> train;  // Empty if the network brings its own.
  std::shared_ptr<const Preprocessing> preprocessing;  // May be null.
  bool checks_fit = true;
  std::string data_where;
  std::vector<std::string> class_names;  // An import's own, for tensors.
};

absl::Status CheckImportKeys(const ConfigNode& section, const ConfigContext& context) {
  for (const char* key : {"weights", "train", "untie", "parameters", "stem", "head", "fed",
                          "fit_head", "freeze_statistics"}) {
    if (!context.imported && !section[key].is_null())
      return section[key].Error("needs model.import");
  }
  for (const char* key : {"task", "keep_head", "pooling", "ignore_settings"}) {
    if (section[key].is_null() || (context.imported && context.imported->folder() != nullptr))
      continue;
    return section[key].Error("needs a Hugging Face model in model.import");
  }
  return {};
}

absl::Status ReadHeadFit(const ConfigNode& node, const ConfiguredModel& model,
                         ConfigContext& context) {
  if (!node.AsBool().value_or(false)) return {};
  if (context.last_layer.empty() || model.losses.size() != 1 || IsRankingLoss(model.losses[0].type))
    return node.Error(
        "needs a linear layer from model.head.classes or model.keep_head, and one loss that does "
        "not rank");
  context.fit_first = HeadFit{model,           context.last_layer,
                              model.losses[0], context.preprocessing,
                              context.train,   context.last_layer_is_pretrained};
  return {};
}

absl::StatusOr<std::optional<SimulateInt8Options>> ReadFakeQuant(const ConfigNode& section) {
  if (!section["fake_quant"].AsBool().value_or(false)) {
    if (section["keep_float"].children.empty()) return std::nullopt;
    return section["keep_float"].Error("needs model.fake_quant");
  }
  if (!section["program"].is_null())
    return section["fake_quant"].Error(
        "cannot change a saved program; build that under SimulateInt8");
  return SimulateInt8Options{.keep_float = section["keep_float"].Texts()};
}

}  // namespace

absl::StatusOr<ModelFunction> ReadModelFunction(ConfigNode& config, ConfigContext& context) {
  ConfiguredModel model;
  model.preprocessing = context.preprocessing;
  model.checks_fit = context.checks_fit;
  model.data_where = config["data"].Where();
  if (context.checks_fit)
    SCULL_RETURN_IF_ERROR(CheckTextSuitsImport(config["data"]["text"], context));
  SCULL_RETURN_IF_ERROR(CollectNamedValues(config, context));
  ConfigNode& section = config.Child("model");
  const bool imports = !section["import"].is_null();
  if (!imports && section["layers"].is_null() && section["program"].is_null())
    return section.Error("needs 'layers', 'import' or 'program'");
  SCULL_RETURN_IF_ERROR(CheckImportKeys(section, context));
  // An import applies the patterns itself, to its own weights alone.
  if (!imports) model.freeze = section["freeze"].Texts();
  SCULL_ASSIGN_OR_RETURN(model.fake_quant, ReadFakeQuant(section));
  model.fake_quant_where = section["fake_quant"].Where();
  if (!section["lora"].is_null() && (model.fake_quant || !section["freeze"].is_null()))
    return section[model.fake_quant ? "fake_quant" : "freeze"].Error("cannot go with model.lora");
  if (!imports) model.lora = context.lora;
  model.lora_where = section["lora"].Where();
  model.averages_members = section["average_members"].AsBool().value_or(false);
  model.members_where = section["average_members"].Where();
  if (model.averages_members && section["layers"].is_null())
    return section["average_members"].Error("needs model.layers");
  const bool freezes = !section["freeze"].is_null();
  model.freeze_where = section[freezes || !imports ? "freeze" : "import"].Where();
  if (freezes) {
    model.nothing_to_train = "it leaves nothing to train";
  } else if (imports) {
    model.nothing_to_train =
        "none of its weights looks trainable; list some in model.train, or add model.head";
  }
  auto read_network = section["layers"].is_null() ? ReadSavedProgram : ReadLayers;
  if (imports) read_network = context.imported->folder() != nullptr ? ReadFolderImport : ReadImport;
  SCULL_ASSIGN_OR_RETURN(model.network, read_network(section, context));
  SCULL_ASSIGN_OR_RETURN(static_cast<Objective&>(model),
                         ReadObjective(config, model.network, context));
  if (context.checks_fit)
    SCULL_RETURN_IF_ERROR(CheckTensorLabelsSuitImport(config, model, context));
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
  model.class_names = context.info.class_names;
  SCULL_RETURN_IF_ERROR(ReadHeadFit(config["model"]["fit_head"], model, context));
  return WithFreeLength(model, model.network, config.Child("model").Child("free_length"), context);
}

}  // namespace scull
