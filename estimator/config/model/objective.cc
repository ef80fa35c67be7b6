#include "scull/estimator/config/model/objective.h"

#include <numeric>

#include "scull/estimator/config/tasks/task_losses.h"
#include "scull/estimator/metrics/chunk_metrics.h"
#include "scull/estimator/preprocessed.h"
#include "scull/estimator/step/feeds.h"

namespace scull {
namespace {

// The AUCs keep every score, so with more tags than this they must be asked for.
constexpr int64_t kMostTagsRankedByDefault = 100;

// Whether the loss reads a score for each class.
bool IsClassLoss(const std::string& type) {
  return type == kCrossEntropy || type == "nll" || type == "cross_entropy";
}

int64_t TagCountOf(const std::string& field, const ConfigContext& context) {
  return context.preprocessing ? std::ssize(TagNames(*context.preprocessing, field)) : 0;
}

// A list's items, or the node itself.
std::span<ConfigNode> ItemsOf(ConfigNode& node) {
  return node.is_list() ? std::span(node.children) : std::span(&node, 1);
}

absl::Status ReadBinding(ConfigNode& node, const ConfigContext& context, Binding& binding) {
  binding.name = node["type"].text;
  SCULL_RETURN_IF_ERROR(context.typed.SetGivenOptions(binding.Fields(), node));
  if (binding.target.empty()) binding.target = context.label;
  if (!binding.target.empty() || NeedsNoTarget(node["type"].text)) return {};
  return node.Error("needs data.label, the field with the target",
                    DidYouMean("label", NamesOf(context.fields)));
}

// Replaces `class_weights: balanced` by weights that give each class the same total.
absl::Status BalanceClasses(ConfigNode& loss, const Field* target, ConfigContext& context) {
  if (loss["class_weights"].text != "balanced") return {};
  ConfigNode& weights = loss.Child("class_weights");
  if (target == nullptr || IsFloat(target->dtype))
    return weights.Error("'balanced' needs a label of classes");
  SCULL_ASSIGN_OR_RETURN(const Ints counts, ClassCounts(target->name, weights, context));
  const double even_share =
      std::accumulate(counts.begin(), counts.end(), 0.0) / static_cast<double>(counts.size());
  weights.text.clear();
  for (const int64_t count : counts)
    weights.Append().Set(
        Text(static_cast<float>(count == 0 ? 0 : even_share / static_cast<double>(count))));
  context.notes.push_back(Text(weights.path, ": ", NameList(weights.Texts()), " (balanced)"));
  return {};
}

// A table's classes are numbered and its numbers standardised, so only two classes give 0 and 1,
// as tags do.
absl::Status CheckBinaryTarget(const ConfiguredLoss& loss, const ConfigNode& node,
                               const ConfigContext& context) {
  if (!context.preprocessing || !IsBinaryLoss(loss.type) || loss.tag_count > 0) return {};
  const std::vector<Column>& labels = context.preprocessing->labels;
  const bool means_all =
      loss.target == kLabelsField && std::ranges::count(labels, loss.target, &Column::field) == 0;
  for (const Column& label : labels) {
    if ((!means_all && label.field != loss.target) || label.vocabulary.size() == 2) continue;
    return node.Error(
        loss.type, " needs two classes, but the label '", label.name, "' ",
        label.type == ColumnType::kNumber ? "is a number" : Text("has ", label.vocabulary.size()),
        "; if its cells list tags, set data.columns.", label.name, " to tags");
  }
  return {};
}

absl::StatusOr<ConfiguredLoss> ReadLoss(ConfigNode& node, const Network& network,
                                        ConfigContext& context) {
  const Field* target =
      context.FindField(node["target"].is_null() ? context.label : node["target"].text);
  const DType dtype = target == nullptr ? DType::kFloat32 : target->dtype;
  if (target != nullptr && TagCountOf(target->name, context) > 0)
    context.InferType(node, kSigmoidCrossEntropy, "each label or tag is a yes or no");
  context.InferType(node, IsFloat(dtype) ? "mse" : kCrossEntropy, Text("the label is ", dtype));
  const std::string type = absl::AsciiStrToLower(node.TypeName());
  const Column* label = target == nullptr ? nullptr : context.FindLabel(target->name);
  const bool labels_words = label != nullptr && label->type == ColumnType::kWordLabels;
  if ((labels_words || network.has_classes_last) && IsClassLoss(type) && node["axis"].is_null())
    node.Child("axis").Set("-1");
  if (network.embeds_texts && !IsEmbeddingLoss(type) && node["output"].is_null())
    return node.Error("cannot train embeddings; use in_batch, triplet or cosine");
  SCULL_RETURN_IF_ERROR(BalanceClasses(node, target, context));
  ConfiguredLoss loss;
  loss.where = node.Where();
  std::vector<std::string> own_keys = NamesOf(loss.Binding::Fields());
  for (const OptionField& field : loss.LossSettings::Fields()) own_keys.emplace_back(field.name);
  SCULL_ASSIGN_OR_RETURN(loss.call,
                         context.typed.Read(context.typed.catalogue().losses, node, own_keys));
  SCULL_RETURN_IF_ERROR(ReadBinding(node, context, loss));
  SCULL_RETURN_IF_ERROR(context.typed.SetGivenOptions(loss.LossSettings::Fields(), node));
  loss.type = node["type"].text;
  if (IsBinaryLoss(loss.type)) loss.tag_count = TagCountOf(loss.target, context);
  SCULL_RETURN_IF_ERROR(CheckBinaryTarget(loss, node, context));
  if (node["name"].is_null())
    loss.name = Text(loss.output == kMainOutput ? "" : loss.output + ".", loss.type);
  if (IsClassLoss(loss.type))
    loss.class_axis = node["axis"].AsInt().value_or(ClassLossOptions().axis);
  if (loss.type == "ctc") loss.blank = node["blank"].AsInt().value_or(0);
  loss.ignore_index = node["ignore_index"].AsInt().value_or(loss.ignore_index);
  return loss;
}

// Notes in the export which of several labels each output predicts, as the losses show it. The
// first label with classes gives the export's class names.
void BindLabels(const std::vector<ConfiguredLoss>& losses, ConfigContext& context) {
  if (!context.preprocessing) return;
  const std::vector<Column>& labels = context.preprocessing->labels;
  std::string lines;
  std::set<std::string> bound;
  bool has_classes = false;
  for (const ConfiguredLoss& loss : losses) {
    const auto label = std::ranges::find(labels, loss.target, &Column::field);
    if (loss.train_only || label == labels.end() || !bound.insert(loss.target).second) continue;
    lines += Text(loss.output == kMainOutput ? "" : loss.output, "\t", loss.target, "\n");
    if (label->type != ColumnType::kCategory || has_classes) continue;
    has_classes = true;
    context.info.class_names = label->vocabulary;
  }
  if (bound.size() > 1) context.info.metadata[kOutputLabelsKey] = lines;
}

absl::Status ClaimName(const std::string& name, const ConfigNode& node,
                       std::set<std::string>& taken) {
  if (taken.insert(name).second) return {};
  return node.Error("there is already a metric '", name, "'; give this one another 'name'");
}

void InferTagMetrics(ConfigNode& metrics, int64_t tags, const std::string& best,
                     ConfigContext& context) {
  std::vector<std::string> names;
  for (const char* average : {"micro", "macro"}) {
    ConfigNode& metric = metrics.Append();
    metric.Child("type").Set("f1");
    metric.Child("average").Set(average);
    metric.Child("name").Set(names.emplace_back(Text(average, "_f1")));
  }
  std::vector<std::string> others;
  if (tags <= kMostTagsRankedByDefault) others = {"roc_auc", "pr_auc"};
  if (context.metrics.entries().contains(best) && std::ranges::count(others, best) == 0)
    others.push_back(best);
  for (const std::string& name : others) metrics.Append().Set(names.emplace_back(name));
  context.notes.push_back(Text(metrics.path, ": ", NameList(names), " (the default for tags)"));
}

// The default metrics of a task that has its own; none for any other.
std::vector<std::string> MetricsOfTask(const ConfiguredLoss& loss, const ConfigContext& context) {
  if (IsRankingLoss(loss.type)) return {"mrr", "ndcg"};
  if (NeedsNoTarget(loss.type)) return {"match_accuracy"};
  if (IsEmbeddingLoss(loss.type)) return {"spearman", "pearson"};
  const Column* label = context.FindLabel(loss.target);
  if (label == nullptr || !LabelsPositions(*label)) return {};
  if (label->type == ColumnType::kMask) return {"mean_iou", "accuracy"};
  return {AreChunkTags(label->vocabulary) ? "chunk_f1" : "f1", "accuracy"};
}

void InferMetrics(ConfigNode& metrics, const ConfiguredLoss* loss, const std::string& best,
                  ConfigContext& context) {
  if (metrics.is_null() && loss != nullptr && loss->tag_count > 0) {
    InferTagMetrics(metrics, loss->tag_count, best, context);
    return;
  }
  std::vector<std::string> names;
  const bool has_classes =
      loss != nullptr && (loss->class_axis || context.class_counts.contains(loss->target));
  if (metrics.is_null() && loss != nullptr) names = MetricsOfTask(*loss, context);
  const char* subject = has_classes ? "classes" : "numbers";
  if (!names.empty()) {
    subject = "this task";
  } else if (metrics.is_null() && has_classes) {
    names = {"accuracy"};
    if (context.preprocessing) names.emplace_back("f1");
    if (context.info.class_names.size() == 2) names.insert(names.end(), {"roc_auc", "pr_auc"});
  } else if (metrics.is_null() && loss != nullptr && context.preprocessing) {
    names = {"mae", "rmse", "r2"};
  }
  if (!names.empty())
    context.notes.push_back(
        Text(metrics.path, ": ", NameList(names), " (the default for ", subject, ")"));
  if (metrics.is_null() && context.metrics.entries().contains(best) &&
      std::ranges::count(names, best) == 0)
    names.push_back(best);
  for (const std::string& name : names) metrics.Append().Set(name);
}

// A metric of classes takes its loss's axis and ignored label, unless it gives its own.
void InheritOptions(ConfigNode& metric, const ConfigNode& loss, const ConfigContext& context) {
  const auto instance = context.metrics.Instantiate(absl::AsciiStrToLower(metric["type"].text));
  for (const std::string key : {"axis", "ignore_index"}) {
    if (instance.ok() && std::ranges::count(instance->fields, key, &OptionField::name) > 0 &&
        metric[key].is_null() && !loss[key].is_null())
      metric.Child(key).Set(loss[key].text);
  }
}

}  // namespace

absl::StatusOr<Ints> ClassCounts(const std::string& field, const ConfigNode& asker,
                                 const ConfigContext& context) {
  constexpr double kMostClasses = 1e7;
  if (context.class_counts.contains(field)) return context.class_counts.at(field);
  Ints counts(2);
  for (const Dataset* data : context.labelled) {
    SCULL_RETURN_IF_ERROR(ForEachBatch(*data, 256, [&](const Batch& batch) -> absl::Status {
      const Tensor& labels = batch.tensors.at(field);
      for (int64_t i = 0; i < labels.size(); ++i) {
        if (labels.At(i) < 0) continue;
        if (labels.At(i) >= kMostClasses)
          return asker.Error("the label ", labels.At(i), " is too large for a class");
        const auto label = static_cast<size_t>(labels.At(i));
        counts.resize(std::max(counts.size(), label + 1));
        // Held-out rows may show a further class, but only training rows are counted.
        if (data == context.labelled[0]) ++counts[label];
      }
      return {};
    }));
  }
  return counts;
}

absl::Status CollectNamedValues(ConfigNode& config, ConfigContext& context) {
  if (!context.label.empty())
    context.named_values.emplace_back(config["data"]["label"]).Set(context.label);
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

absl::StatusOr<Objective> ReadObjective(ConfigNode& config, const Network& network,
                                        ConfigContext& context) {
  Objective objective;
  std::vector<ConfiguredLoss>& read = objective.losses;
  ConfigNode& metrics = config.Child("metrics");
  ConfigNode& losses = config.Child("loss");
  if (network.has_loss && !losses.is_null()) return losses.Error("model.program has its own loss");
  const std::span<ConfigNode> items = network.has_loss ? std::span<ConfigNode>() : ItemsOf(losses);
  std::set<std::string> names = {kLossMetric};
  if (network.gives_probabilities && !losses.is_list())
    context.InferType(losses, kSigmoidCrossEntropy, "the model ends in a sigmoid");
  for (ConfigNode& node : items) {
    SCULL_ASSIGN_OR_RETURN(read.emplace_back(), ReadLoss(node, network, context));
    if (items.size() > 1) SCULL_RETURN_IF_ERROR(ClaimName(read.back().name, node, names));
  }
  BindLabels(read, context);
  // A metric reads what the main loss does, unless it says otherwise.
  const auto main = std::ranges::find(read, false, &ConfiguredLoss::train_only);
  if (!network.has_loss && main == read.end())
    return losses.Error("needs a loss that is not train_only");
  const std::string best = config["export"]["best"]["metric"].text;
  InferMetrics(metrics, main == read.end() ? nullptr : &*main, names.contains(best) ? "" : best,
               context);
  for (ConfigNode& node : metrics.children) {
    SCULL_RETURN_IF_ERROR(NormalizeType(node).status());
    ConfiguredMetric& metric = objective.metrics.emplace_back();
    const auto loss = node["output"].is_null()
                          ? main
                          : std::ranges::find(read, node["output"].text, &Binding::output);
    if (loss != read.end()) static_cast<Binding&>(metric) = *loss;
    if (loss != read.end() && loss->class_axis)
      InheritOptions(node, items[loss - read.begin()], context);
    metric.where = node.Where();
    SCULL_ASSIGN_OR_RETURN(metric.call,
                           context.typed.Read(context.metrics, node, NamesOf(metric.Fields())));
    SCULL_RETURN_IF_ERROR(ReadBinding(node, context, metric));
    metric.needs_no_target = NeedsNoTarget(node["type"].text);
    SCULL_RETURN_IF_ERROR(ClaimName(metric.name, node, names));
  }
  return objective;
}

}  // namespace scull
