#include "scull/estimator/config/data/columns.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "scull/estimator/config/data/split_keys.h"
#include "scull/estimator/config/model/objective.h"
#include "scull/estimator/config/tasks/folder_task.h"
#include "scull/estimator/config/tasks/task_losses.h"
#include "scull/estimator/preprocessed.h"

namespace scull {
namespace {

absl::StatusOr<std::vector<std::string>> ReadColumnNames(const ConfigNode& node,
                                                         const RawData& data) {
  for (const std::string& name : node.Texts())
    SCULL_RETURN_IF_ERROR(node.Blame(ColumnNamed(data, name)).status());
  return node.Texts();
}

absl::StatusOr<std::optional<int64_t>> ReadCount(const ConfigNode& node) {
  constexpr int64_t kMost = 100'000'000;
  if (node.is_null()) return std::nullopt;
  SCULL_ASSIGN_OR_RETURN(const int64_t count, node.AsInt());
  if (count < 1 || count > kMost) return node.Expected(Text("1 to ", kMost));
  return count;
}

absl::StatusOr<ColumnOptions> ReadColumn(const ConfigNode& node) {
  if (node.is_list()) return node.Expected("a type, or {type: name, ...}");
  SCULL_RETURN_IF_ERROR(
      node.CheckKeys({"type", "size", "max_length", "exact", "separator", "order", "folder"}));
  ColumnOptions column;
  if (const std::string name = absl::AsciiStrToLower(node.TypeName()); !name.empty()) {
    SCULL_ASSIGN_OR_RETURN(column.type, node.Blame(ParseColumnType(name)));
    if (column.type == ColumnType::kWordPieces)
      return node.Error("give this column and its vocab in data.text");
  }
  SCULL_ASSIGN_OR_RETURN(column.size, ReadCount(node["size"]));
  SCULL_ASSIGN_OR_RETURN(column.max_length, ReadCount(node["max_length"]));
  if (!node["exact"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(column.exact, node["exact"].AsBool());
  }
  SCULL_RETURN_IF_ERROR(node["order"].CheckOneOf({"day_first", "month_first", "year_first"}));
  column.date_order = node["order"].text;
  if (!node["separator"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(column.separator, node["separator"].AsString());
  }
  if (!node["folder"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(column.folder, node["folder"].AsString());
  }
  return column;
}

// The type of label that a loss or a metric needs, if it says.
std::optional<ColumnType> LabelTypeFor(const ConfigNode& node) {
  const std::string type = absl::AsciiStrToLower(node.TypeName());
  if (type.ends_with("cross_entropy") || type == "nll" || !node["class_weights"].is_null())
    return ColumnType::kCategory;
  if (type == "mse" || type == "l1" || type == "huber" || type == "mae" || type == "rmse" ||
      type == "r2" || type == "pearson" || type == "spearman" || type == "cosine" ||
      IsRankingLoss(type))
    return ColumnType::kNumber;
  return std::nullopt;
}

bool NamesBinaryLoss(const ConfigNode& loss) {
  return IsBinaryLoss(absl::AsciiStrToLower(loss.TypeName()));
}

// Whether there are several labels, and one loss that reads them all.
bool JoinsLabels(const ConfigNode& config) {
  const ConfigNode& loss = config["loss"];
  return config["data"]["label"].children.size() > 1 && !loss.is_list() &&
         loss["sample_weights"].is_null() &&
         (loss["target"].is_null() || loss["target"].text == kLabelsField);
}

// Whether the metrics are such as mae, and so ask for numbers.
bool MeasuresNumbers(const ConfigNode& config) {
  const auto needs_numbers = [](const ConfigNode& metric) {
    return LabelTypeFor(metric) == ColumnType::kNumber;
  };
  return std::ranges::any_of(config["metrics"].children, needs_numbers) ||
         needs_numbers(config["export"]["best"]["metric"]);
}

// What the rest of the config says about a label of whole numbers.
std::optional<ColumnType> LabelTypeOf(const ConfigNode& config) {
  const ConfigNode& loss = config["loss"];
  if (NamesBinaryLoss(loss)) return ColumnType::kTags;
  if (const std::optional<ColumnType> type = LabelTypeFor(loss)) return type;
  if (const ConfigNode& classes = config["data"]["classes"]; classes.is_list()) {
    // Single words may also be the order of a label's tags.
    const auto has_parts = [](const ConfigNode& name) {
      return name.text.find_first_of(";|, /[") != std::string::npos;
    };
    return std::ranges::any_of(classes.children, has_parts) ? ColumnType::kCategory
                                                            : ColumnType::kTags;
  }
  if (JoinsLabels(config) && loss.TypeName().empty() && !MeasuresNumbers(config))
    return ColumnType::kYesNo;
  if (config["data"]["label"].children.size() > 1)
    return loss.is_list() ? std::nullopt : std::optional(ColumnType::kNumber);
  for (const ConfigNode* list : {&loss, &config["metrics"]}) {
    for (const ConfigNode& item : list->children) {
      if (list->is_list() && item["target"].is_null() && LabelTypeFor(item))
        return LabelTypeFor(item);
    }
  }
  return LabelTypeFor(config["export"]["best"]["metric"]);
}

// In a list, each loss says so for the label that it names.
void TypeLabelsByLosses(const ConfigNode& losses, FitOptions& options) {
  const std::vector<std::string> typed = NamesOf(options.columns);
  for (const ConfigNode& loss : losses.children) {
    const std::string& target = loss["target"].text;
    if (std::ranges::count(options.labels, target) > 0 && FindColumn(typed, target) < 0 &&
        LabelTypeFor(loss))
      options.columns[target].type = LabelTypeFor(loss);
  }
}

// A sigmoid's loss over several labels says that each is a yes or no.
void TypeLabelsAsYesOrNo(FitOptions& options) {
  const std::vector<std::string> typed = NamesOf(options.columns);
  for (const std::string& label : options.labels) {
    if (FindColumn(typed, label) < 0) options.columns[label].type = ColumnType::kYesNo;
  }
}

absl::StatusOr<FitOptions> ReadFitOptions(ColumnContext& context) {
  const ConfigNode& config = context.config;
  const RawData& data = context.rows;
  const ConfigNode section = config["data"];
  FitOptions options{.label_type = LabelTypeOf(config),
                     .positive = section["positive"].text,
                     .validation = section["validation"].AsDouble().value_or(0),
                     .stratify = section["stratify"].AsBool().value_or(true),
                     .missing = section["missing"].Texts(),
                     .plain = section["preprocessing"].text == "plain"};
  SCULL_RETURN_IF_ERROR(section["preprocessing"].CheckOneOf({"robust", "plain"}));
  SCULL_ASSIGN_OR_RETURN(options.labels, ReadColumnNames(section["label"], data));
  SCULL_ASSIGN_OR_RETURN(options.keep, ReadColumnNames(section["keep"], data));
  SCULL_ASSIGN_OR_RETURN(options.ignore, ReadColumnNames(section["ignore"], data));
  if (!section["columns"].is_map() && !section["columns"].is_null())
    return section["columns"].Expected("a map from each column to its type");
  for (const ConfigNode& column : section["columns"].children) {
    if (column.is_null()) continue;
    SCULL_RETURN_IF_ERROR(column.Blame(ColumnNamed(data, column.key)).status());
    SCULL_ASSIGN_OR_RETURN(options.columns[column.key], ReadColumn(column));
  }
  if (JoinsLabels(config) && NamesBinaryLoss(config["loss"]) && !options.plain)
    TypeLabelsAsYesOrNo(options);
  if (config["loss"].is_list()) {
    TypeLabelsByLosses(config["loss"], options);
  } else if (options.labels.size() > 1 && config["loss"]["target"].is_null() &&
             std::ranges::count(options.labels, kLabelsField) > 0) {
    return section["label"].Error(
        "'label' stands for all the labels together; write that column as 'Label'");
  }
  SCULL_RETURN_IF_ERROR(ReadSplitKeys(section, data, options));
  options.keeps_groups_together = RanksRows(config) && !options.group.empty();
  SCULL_RETURN_IF_ERROR(ReadTextColumn(context, options));
  SCULL_ASSIGN_OR_RETURN(options.image, ReadImageOptions(section["image"]));
  return options;
}

}  // namespace

std::vector<Column> StoredFeatures(const ImportedModel& model) {
  const auto stored = StoredPreprocessing(model.StoredInfo()).value_or(std::nullopt);
  return stored.value_or(Preprocessing()).features;
}

std::optional<std::string> ImportedOutputFor(const Column& label, const ColumnContext& context,
                                             const Preprocessing& preprocessing) {
  if (context.imported == nullptr) return std::nullopt;
  const ConfigNode& model = context.config["model"];
  const ConfigNode& head = model["head"];
  const ConfigNode& losses = context.config["loss"];
  // A loss with no target reads the first label, or all of them if none has classes.
  const bool is_default_target =
      &label == &preprocessing.labels.front() ||
      std::ranges::count(preprocessing.labels, ColumnType::kCategory, &Column::type) == 0;
  for (const ConfigNode& loss : losses.is_list() ? losses.children : std::vector{losses}) {
    const ConfigNode& target = loss["target"];
    const bool is_default = target.is_null() || target.text == kLabelsField;
    if (target.text != label.field && !(is_default && is_default_target)) continue;
    std::string tensor = loss["output"].text;
    if (tensor.empty() && (!head["classes"].is_null() || !head["layers"].is_null())) continue;
    if (tensor.empty()) tensor = head.is_null() ? model["output"].text : head["from"].text;
    if (tensor.empty() && head.is_null()) tensor = context.imported->MainOutput();
    // Reading the model will name a tensor that it lacks.
    if (!tensor.empty() && context.imported->InputsFor({tensor}).ok()) return tensor;
  }
  return std::nullopt;
}

absl::StatusOr<FittedData> FitColumns(ColumnContext& context) {
  SCULL_ASSIGN_OR_RETURN(const FitOptions options, ReadFitOptions(context));
  SCULL_ASSIGN_OR_RETURN(FittedData fitted,
                         context.config["data"].Blame(Fit(context.rows, options)));
  for (const Column& column : fitted.preprocessing.features) {
    if (column.type != ColumnType::kWordPieces) continue;
    ConfigNode& length = context.config.Child("data").Child("text").Child("max_length");
    if (length.is_null()) length.Set(Text(column.max_length));
  }
  WriteSplitKeys(fitted, context.config.Child("data"));
  SCULL_RETURN_IF_ERROR(SettleFolderHead(context, fitted.preprocessing));
  SCULL_RETURN_IF_ERROR(SettleImages(context, fitted.preprocessing));
  SCULL_RETURN_IF_ERROR(SettleNumbers(context, fitted.preprocessing));
  SCULL_RETURN_IF_ERROR(SettleClasses(context, fitted));
  std::ranges::copy(context.notes, std::back_inserter(fitted.notes));
  return fitted;
}

}  // namespace scull
