// SettleNumbers decides the order and the units in which a table's columns reach the model. That
// matters for a pretrained model, which expects those that it was trained on.
#include <algorithm>
#include <set>

#include "scull/estimator/config/data/columns.h"
#include "scull/estimator/config/tasks/task_losses.h"
#include "scull/io/data/columns/cells.h"

namespace scull {
namespace {

using enum ColumnType;

bool IsImage(const Column& column) { return column.type == kImage; }
bool IsNumber(const Column& column) { return column.type == kNumber; }
bool IsInTable(const Column& column) { return !IsImage(column) && column.type != kWordPieces; }

// The features, but for images, that an export of Scull's was trained on.
std::vector<Column> StoredTable(const ColumnContext& context) {
  std::vector<Column> columns = StoredFeatures(*context.imported);
  std::erase_if(columns, IsImage);
  return columns;
}

// Whether the table's cells are what the weights of an import read, with no new layer between.
bool FeedsPretrainedModel(const ColumnContext& context, const std::vector<Column>& features) {
  if (!context.is_pretrained() || context.has_stem() ||
      std::ranges::count(features, kWordPieces, &Column::type) > 0)
    return false;
  return std::ranges::none_of(features, IsImage) || !StoredTable(context).empty();
}

// A pretrained model keeps its own units at whichever end it gets no new layers.
void InferStandardizing(ColumnContext& context, const Preprocessing& preprocessing) {
  const bool keeps_features = FeedsPretrainedModel(context, preprocessing.features);
  const bool reads_labels_as_given =
      HasLoss(context.config, IsRankingLoss) || HasLoss(context.config, IsEmbeddingLoss);
  const bool keeps_labels = std::ranges::any_of(preprocessing.labels, [&](const Column& label) {
    return IsNumber(label) && (reads_labels_as_given ||
                               (context.is_pretrained() &&
                                ImportedOutputFor(label, context, preprocessing).has_value()));
  });
  if (!keeps_features && !keeps_labels) return;
  const bool has_new_labels = !keeps_labels && std::ranges::any_of(preprocessing.labels, IsNumber);
  const char* value = "features";  // The value names what is still standardised.
  if (keeps_features) value = has_new_labels ? "labels" : "none";
  context.Infer(context.config.Child("data").Child("standardize"), value,
                reads_labels_as_given ? "the loss reads the label as it stands"
                                      : "the imported model has units of its own");
}

// Scull's own export holds its standardising in its graph, and its vocabularies in its metadata.
absl::Status TakeStoredTable(ColumnContext& context, std::vector<Column> stored,
                             std::vector<Column>& features) {
  std::vector<std::string> unread;
  const std::vector<std::string> names = NamesOf(stored);
  for (const Column& column : features) {
    if (!IsImage(column) && FindColumn(names, column.name) < 0) unread.push_back(column.name);
  }
  for (const std::string& name : names) {
    SCULL_RETURN_IF_ERROR(WithContext(
        ColumnNamed(context.rows, name).status(),
        Text(context.config["model"]["import"].Where(), ": it reads ", NameList(names))));
  }
  context.notes.push_back(Text("the columns and vocabularies that the imported model stores",
                               unread.empty() ? "" : ", and not ", NameList(unread)));
  std::ranges::copy_if(features, std::back_inserter(stored), IsImage);
  features = std::move(stored);
  return {};
}

// Another tool's file does not say how it encoded what is not a number.
absl::Status CheckFeedsAsItStands(const ColumnContext& context,
                                  const std::vector<Column>& features) {
  const ConfigNode& data = context.config["data"];
  const std::vector<std::string> inputs = context.imported->inputs();
  if (std::ranges::count(inputs, kTokenIdsField) > 0)
    return data.Error("the imported model reads text; set data.text.column and data.text.vocab");
  if (const auto other = std::ranges::find_if_not(features, IsNumber); other != features.end()) {
    return data.Error(
        "the imported model takes numbers, and its file does not say how to encode the ",
        other->type, " column ", Quoted(other->name),
        ". Encode it in the table as the model expects, list it under data.ignore, or "
        "add model.stem, whose layers learn from Scull's own encoding");
  }
  if (inputs.size() != 1) return {};
  const Shape shape = context.imported->InputType(inputs[0]).value_or(Type()).shape;
  if (shape.size() < 2) return {};
  const Dim width = Product({shape.begin() + 1, shape.end()});
  if (!width.is_constant() || width == features.size()) return {};
  return data.Error("the imported model takes ", width, " numbers, but the table has ",
                    features.size(), " features: ", NameList(NamesOf(features), 20),
                    width.value() < std::ssize(features)
                        ? "; list the others under data.ignore or data.keep"
                        : "");
}

std::vector<std::string> ListedColumns(const ColumnContext& context) {
  std::vector<std::string> names;
  for (const ConfigNode& column : context.config["data"]["columns"].children) {
    if (const absl::StatusOr<std::string> name = ColumnNamed(context.rows, column.key); name.ok())
      names.push_back(*name);
  }
  return names;
}

// The resolved config lists every column, those of the job first. So `listed` would not say the
// same there if the job lists only some, to give their types.
void InferOrder(ColumnContext& context, const std::vector<Column>& features) {
  const std::vector<std::string> names = ListedColumns(context);
  const std::set<std::string> listed(names.begin(), names.end());
  const auto is_listed = [&](const Column& column) { return listed.contains(column.name); };
  const bool lists_all = std::ranges::all_of(features, is_listed);
  const bool lists_some = !lists_all && std::ranges::any_of(features, is_listed);
  context.config.Child("data").Child("column_order").Set(lists_some ? "file" : "listed");
  if (!lists_all) {
    context.notes.emplace_back(
        "the columns in the order of the file (for another, list them all in data.columns)");
  }
}

// An imported model tells its inputs apart only by their order, so a change of that must be seen.
void NoteOtherOrder(ColumnContext& context, const std::vector<Column>& features) {
  std::vector<std::string> given, in_file;
  for (const Column& column : features) {
    if (IsInTable(column)) given.push_back(column.name);
  }
  const std::set<std::string> names(given.begin(), given.end());
  std::ranges::copy_if(context.rows.columns(), std::back_inserter(in_file),
                       [&](const std::string& name) { return names.contains(name); });
  if (given == in_file) return;
  const bool is_listed = context.config["data"]["column_order"].text == "listed";
  context.notes.push_back(Text("the columns in the order of ",
                               is_listed ? "data.columns" : "their names", " (",
                               NameList(given, 20), "), which is not that of the file (",
                               NameList(in_file, 20), "); for that, set data.column_order: file"));
}

// A fit leaves the features in the order of the file, or if it is plain, of their names.
absl::Status OrderFeatures(const ColumnContext& context, std::vector<Column>& features) {
  const ConfigNode& order = context.config["data"]["column_order"];
  if (order.is_null()) return {};
  SCULL_RETURN_IF_ERROR(order.CheckOneOf({"name", "file", "listed"}));
  std::vector<std::string> names;
  if (order.text == "listed") names = ListedColumns(context);
  if (order.text == "name") {
    names = context.rows.columns();
    std::ranges::stable_sort(names, {}, FoldedName);
  }
  std::ranges::copy(context.rows.columns(), std::back_inserter(names));
  std::map<std::string, size_t> places;
  for (const std::string& name : names) places.emplace(name, places.size());
  std::ranges::stable_sort(features, {}, [&](const Column& column) { return places[column.name]; });
  return {};
}

// An export of Scull's `has_own_transforms`, so it still needs each value as the Encoder gave it.
// Any other model gets a number as it stands, and a date as its days.
void KeepUnitsOfFeatures(std::vector<Column>& features, bool has_own_transforms) {
  for (Column& column : features) {
    if (column.values.empty()) continue;
    column.standardised = false;
    column.was_missing = false;  // The model has no input for such a flag.
    for (NumberValue& value : column.values) value.transforms.clear();
    if (has_own_transforms) continue;
    column.values.resize(1);
    column.values[0].origin = 0;
  }
}

void KeepUnitsOfLabels(std::vector<Column>& labels) {
  for (Column& label : labels) {
    if (!IsNumber(label)) continue;
    label.mean = 0;
    label.deviation = 1;
    label.values[0].origin = 0;
    label.values[0].transforms = {{"standardise", 0, 1}};
  }
}

}  // namespace

absl::Status SettleNumbers(ColumnContext& context, Preprocessing& preprocessing) {
  std::vector<Column>& features = preprocessing.features;
  if (context.config["data"]["standardize"].is_null()) InferStandardizing(context, preprocessing);
  const ConfigNode standardize = context.config["data"]["standardize"];
  const std::string what = standardize.is_null() ? "all" : standardize.text;
  SCULL_RETURN_IF_ERROR(standardize.CheckOneOf({"all", "features", "labels", "none"}));
  const bool keeps_features = what == "labels" || what == "none";
  const bool feeds_model = keeps_features && FeedsPretrainedModel(context, features);
  const bool takes_stored = feeds_model && !StoredTable(context).empty();

  if (takes_stored) {
    SCULL_RETURN_IF_ERROR(TakeStoredTable(context, StoredTable(context), features));
  } else {
    if (context.imported != nullptr && context.config["data"]["column_order"].is_null() &&
        std::ranges::count_if(features, IsInTable) > 1)
      InferOrder(context, features);
    SCULL_RETURN_IF_ERROR(OrderFeatures(context, features));
    if (context.imported != nullptr) NoteOtherOrder(context, features);
    if (feeds_model) SCULL_RETURN_IF_ERROR(CheckFeedsAsItStands(context, features));
  }
  if (keeps_features) KeepUnitsOfFeatures(features, takes_stored);
  if (what == "features" || what == "none") KeepUnitsOfLabels(preprocessing.labels);
  return {};
}

}  // namespace scull
