// ReadFitOptions and ReadCsvOptions
#include <algorithm>

#include "absl/strings/ascii.h"
#include "scull/estimator/config/data.h"
#include "scull/estimator/preprocessed.h"
#include "scull/io/data/raw_rows.h"
#include "scull/io/data/row_source.h"
#include "scull/io/data/tokenizer.h"

namespace scull {
namespace {

constexpr int64_t kImportedImageSize = 224, kNativeImageSize = 64;

absl::Status CheckColumn(const ConfigNode& node, const std::string& name, const RawData& data) {
  return WithContext(ColumnNamed(data, name).status(), node.Where());
}

absl::StatusOr<std::vector<std::string>> ReadColumnNames(const ConfigNode& node,
                                                         const RawData& data) {
  for (const std::string& name : node.Texts()) SCULL_RETURN_IF_ERROR(CheckColumn(node, name, data));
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
  const std::vector<std::string> keys = {"type", "size", "max_length"};
  if (node.is_list()) return node.Expected("a type, or {type: name, ...}");
  for (const ConfigNode& value : node.children) {
    if (std::ranges::count(keys, value.key) == 0) return value.UnknownKey(keys);
  }
  ColumnOptions column;
  if (const std::string& name = node["type"].is_null() ? node.text : node["type"].text;
      !name.empty()) {
    const absl::StatusOr<ColumnType> type = ParseColumnType(absl::AsciiStrToLower(name));
    SCULL_RETURN_IF_ERROR(WithContext(type.status(), node.Where()));
    if (*type == ColumnType::kWordPieces)
      return node.Error("give this column and its vocab in data.text");
    column.type = *type;
  }
  SCULL_ASSIGN_OR_RETURN(column.size, ReadCount(node["size"]));
  SCULL_ASSIGN_OR_RETURN(column.max_length, ReadCount(node["max_length"]));
  return column;
}

// The size that an imported model declares along an axis of its first input, if it does.
std::optional<int64_t> DeclaredSize(const ImportedModel* imported, size_t rank, size_t axis) {
  if (imported == nullptr || imported->inputs().empty()) return std::nullopt;
  const std::optional<Type> type = imported->InputType(imported->inputs()[0]);
  if (!type || type->shape.size() != rank || !type->shape[axis].is_constant()) return std::nullopt;
  return ToInts({type->shape[axis]})[0];
}

absl::Status ReadText(ConfigNode& config, const RawData& data, const ImportedModel* imported,
                      FileSystem& files, FitOptions& options) {
  if (config["data"]["text"].is_null()) return {};
  const bool limits_memory = config["run"]["memory_limit_mb"].AsInt().value_or(0) > 0;
  ConfigNode& text = config.Child("data").Child("text");
  if (text["column"].is_null()) return text.Error("needs 'column'");
  SCULL_RETURN_IF_ERROR(CheckColumn(text["column"], text["column"].text, data));
  ColumnOptions& column = options.columns[text["column"].text];
  column.type = text["vocab"].is_null() ? ColumnType::kWords : ColumnType::kWordPieces;
  if (!text["max_length"].is_null()) column.max_length = *text["max_length"].AsInt();
  if (text["vocab"].is_null()) {
    if (imported != nullptr) return text.Error("needs 'vocab', the vocab.txt of model.import");
    for (const char* key : {"lowercase", "pad_to_batch"}) {
      if (!text[key].is_null()) return text[key].Error("needs data.text.vocab");
    }
    return {};
  }
  const absl::StatusOr<std::vector<std::string>> vocabulary =
      ReadVocabulary(text["vocab"].text, files);
  SCULL_RETURN_IF_ERROR(WithContext(vocabulary.status(), text["vocab"].Where()));
  column.vocabulary = *vocabulary;
  const std::optional<int64_t> fixed_length = DeclaredSize(imported, 2, 1);
  if (!column.max_length) column.max_length = fixed_length;
  column.lowercase = text["lowercase"].AsBool().value_or(BertTokenizer::IsLowercase(*vocabulary));
  // Only a model that masks its padding gives the same answer at any length.
  const bool masks =
      imported != nullptr && std::ranges::count(imported->inputs(), kAttentionMaskField) > 0;
  column.pads_to_batch =
      text["pad_to_batch"].AsBool().value_or(masks && !fixed_length && !limits_memory);
  text.Child("lowercase").Set(*column.lowercase ? "true" : "false");
  text.Child("pad_to_batch").Set(column.pads_to_batch ? "true" : "false");
  options.only_listed = imported != nullptr;
  return {};
}

absl::Status ReadNormalization(const ConfigNode& image, ImageOptions& options) {
  const ConfigNode& named = image["normalize"];
  if (named.text == "imagenet") {
    options.mean = {0.485, 0.456, 0.406};
    options.deviation = {0.229, 0.224, 0.225};
  } else if (named.text == "centered") {
    options.mean = options.deviation = {0.5};
  } else if (named.text == "none") {
    options.deviation = {1.0 / 255};
  } else if (!named.is_null() && named.text != "unit") {
    return named.Expected("imagenet, unit, centered or none");
  }
  for (const auto& [key, values] :
       {std::pair{"mean", &options.mean}, std::pair{"std", &options.deviation}}) {
    if (!image[key].children.empty()) values->clear();
    for (const ConfigNode& value : image[key].children) values->push_back(*value.AsDouble());
  }
  return {};
}

absl::StatusOr<ImageOptions> ReadImage(const ConfigNode& image, const ImportedModel* imported) {
  const int64_t usual = imported != nullptr ? kImportedImageSize : kNativeImageSize;
  const int64_t channels = DeclaredSize(imported, 4, 1) == 1 ? 1 : 3;
  ImageOptions options{
      DeclaredSize(imported, 4, 2).value_or(usual), DeclaredSize(imported, 4, 3).value_or(usual),
      image["channels"].AsInt().value_or(channels), image["stretch"].AsBool().value_or(false)};
  if (const std::vector<ConfigNode>& sizes = image["size"].children; !sizes.empty()) {
    if (sizes.size() > 2) return image["size"].Expected("one size, or [height, width]");
    options.height = *sizes.front().AsInt();
    options.width = *sizes.back().AsInt();
  }
  for (const ConfigNode& kind : image["augment"].children) {
    if (kind.text != "crop" && kind.text != "flip") return kind.Expected("crop or flip");
    (kind.text == "crop" ? options.random_crop : options.random_flip) = true;
  }
  SCULL_RETURN_IF_ERROR(ReadNormalization(image, options));
  return options;
}

std::string TypeOf(const ConfigNode& node) {
  return absl::AsciiStrToLower(node["type"].is_null() ? node.text : node["type"].text);
}

// The type of label that a loss or a metric needs, if it says.
std::optional<ColumnType> LabelTypeFor(const ConfigNode& node) {
  const std::string type = TypeOf(node);
  if (type.ends_with("cross_entropy") || type == "nll" || !node["class_weights"].is_null())
    return ColumnType::kCategory;
  if (type == "mse" || type == "l1" || type == "huber" || type == "mae" || type == "rmse" ||
      type == "r2")
    return ColumnType::kNumber;
  return std::nullopt;
}

// What the rest of the config says about a label of whole numbers.
std::optional<ColumnType> LabelTypeOf(const ConfigNode& config) {
  const ConfigNode& loss = config["loss"];
  if (const std::optional<ColumnType> type = LabelTypeFor(loss)) return type;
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
  std::vector<std::string> typed;
  for (const auto& [name, column] : options.columns) typed.push_back(name);
  for (const ConfigNode& loss : losses.children) {
    const std::string& target = loss["target"].text;
    if (std::ranges::count(options.labels, target) > 0 && FindColumn(typed, target) < 0 &&
        LabelTypeFor(loss))
      options.columns[target].type = LabelTypeFor(loss);
  }
}

}  // namespace

CsvOptions ReadCsvOptions(const ConfigNode& csv) {
  const std::string& delimiter = csv["delimiter"].text;
  return CsvOptions{delimiter == "tab" || delimiter == "\\t" ? "\t" : delimiter,
                    csv["decimal"].text, csv["encoding"].text,
                    csv["header_line"].AsInt().value_or(0), csv["quotes"].AsBool().value_or(true)};
}

absl::StatusOr<FitOptions> ReadFitOptions(ConfigNode& config, const RawData& data,
                                          const ImportedModel* imported, FileSystem& files) {
  if (ConfigNode& label = config.Child("data").Child("label");
      label.is_null() && ColumnNamed(data, kFolderColumn).ok())
    label.Set(kFolderColumn);
  const ConfigNode section = config["data"];
  FitOptions options{.label_type = LabelTypeOf(config),
                     .positive = section["positive"].text,
                     .validation = section["validation"].AsDouble().value_or(0),
                     .stratify = section["stratify"].AsBool().value_or(true)};
  SCULL_ASSIGN_OR_RETURN(options.labels, ReadColumnNames(section["label"], data));
  SCULL_ASSIGN_OR_RETURN(options.keep, ReadColumnNames(section["keep"], data));
  SCULL_ASSIGN_OR_RETURN(options.ignore, ReadColumnNames(section["ignore"], data));
  if (!section["columns"].is_map() && !section["columns"].is_null())
    return section["columns"].Expected("a map from each column to its type");
  for (const ConfigNode& column : section["columns"].children) {
    if (column.is_null()) continue;
    SCULL_RETURN_IF_ERROR(CheckColumn(column, column.key, data));
    SCULL_ASSIGN_OR_RETURN(options.columns[column.key], ReadColumn(column));
  }
  if (config["loss"].is_list()) {
    TypeLabelsByLosses(config["loss"], options);
  } else if (options.labels.size() > 1 && config["loss"]["target"].is_null() &&
             std::ranges::count(options.labels, kLabelsField) > 0) {
    return section["label"].Error(
        "'label' stands for all the labels together; write that column as 'Label'");
  }
  SCULL_RETURN_IF_ERROR(ReadText(config, data, imported, files, options));
  SCULL_ASSIGN_OR_RETURN(options.image, ReadImage(section["image"], imported));
  return options;
}

}  // namespace scull
