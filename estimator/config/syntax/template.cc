#include "scull/estimator/config/syntax/template.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_split.h"
#include "scull/estimator/config/syntax/yaml.h"
#include "scull/estimator/settings/declared_settings.h"
#include "scull/io/data/columns/cells.h"

namespace scull {
namespace {

constexpr size_t kCommentColumn = 32;

// The comment for each key that has one, by its path.
std::map<std::string, std::string> Comments() {
  std::map<std::string, std::string> comments = {
      {"model.layers", "each reads the one before; 'scull catalogue' lists them"},
      {"model.average_members", "each member is trained by itself; their mean predicts"},
      {"model.import", "the pretrained model"},
      {"model.task", "classification, token_classification, embedding, segmentation or generation"},
      {"model.lora", "trains small adapters, and leaves the model's own weights as they are"},
      {"model.fit_head", "fit the new last layer to the frozen features first"},
      {"model.freeze_statistics", "batch norm keeps the statistics that it came with"},
      {"model.head", "replaces its last layer"},
      {"data.train", "a file, a pattern or a list"},
      {"data.label", "what to predict"},
      {"data.validation", "the fraction of rows to hold out"},
      {"data.stratify", "hold out that fraction of each class"},
      {"data.split", "which rows: random, time (the latest) or group"},
      {"data.keep", "columns to copy to the predictions, such as an id"},
      {"data.ignore", "columns to leave out"},
      {"data.columns", "each is number, date, category, tags, hash, text or image"},
      {"data.image", "normalize: imagenet, unit, centered or none; augment: crop, flip"},
      {"loss", "what training makes small"},
      {"optimizer", "learning_rate may be a schedule, such as {type: cosine, rate: 0.001}"},
      {"metrics", "reported at each evaluation"},
      {"export.best", "kept in export/best; patience above 0 stops early"}};
  for (const RunSetting& setting : DefaultSettings()) {
    if (!setting.key.empty() && !setting.doc.empty()) comments[setting.key] = setting.doc;
  }
  return comments;
}

void SetIfNull(ConfigNode& node, const std::string& value) {
  if (node.is_null()) node.Set(value);
}

void SpellImage(const ImageOptions& options, ConfigNode& image) {
  if (image["size"].is_null())
    image.Child("size").AppendAll({Text(options.height), Text(options.width)});
  SetIfNull(image.Child("channels"), Text(options.channels));
  SetIfNull(image.Child("stretch"), "false");
  if (image["mean"].is_null()) SetIfNull(image.Child("normalize"), "unit");
  image.Child("augment").kind = ConfigNode::Kind::kList;
}

void SpellDefaults(ConfigNode& config, const std::optional<Preprocessing>& preprocessing) {
  for (const RunSetting& setting : DefaultSettings()) {
    const ConfigNode& node = NodeAt(config, setting.key);
    const bool has_section =
        !NodeAt(config, setting.key.substr(0, setting.key.rfind('.'))).is_null();
    const bool is_missing =
        node.is_null() && has_section && setting.printed == Printed::kInTemplate;
    const std::string text = setting.config_default.value_or(ValueText(setting));
    // A default path is written anew, since the schema has made it absolute.
    if (!text.empty() && (is_missing || (node.is_default && node.is_path)))
      MakeNodeAt(config, setting.key).Set(text);
  }
  if (!preprocessing) return;
  ConfigNode& data = config.Child("data");
  SetIfNull(data.Child("stratify"), "true");
  for (const Column& column : preprocessing->features) {
    if (column.type == ColumnType::kImage) SpellImage(column.image, data.Child("image"));
  }
  if (data["columns"].is_null()) return;
  for (const char* key : {"keep", "ignore"}) data.Child(key).kind = ConfigNode::Kind::kList;
  // The columns that the fit left out by itself, such as ids, are shown as ignored.
  std::set<std::string> ignored;
  for (const std::string& name : data["ignore"].Texts()) ignored.insert(FoldedName(name));
  for (const LeftOutColumn& column : preprocessing->left_out) {
    if (!ignored.contains(FoldedName(column.name))) data.Child("ignore").Append().Set(column.name);
  }
}

}  // namespace

std::string ToTemplate(ConfigNode config, const std::optional<Preprocessing>& preprocessing) {
  SpellDefaults(config, preprocessing);
  const std::vector<std::string> order = {"data",    "model", "loss",  "optimizer",
                                          "metrics", "run",   "export"};
  std::ranges::sort(config.children, {},
                    [&](const ConfigNode& node) { return std::ranges::find(order, node.key); });
  const std::map<std::string, std::string> comments = Comments();
  std::string text, section;
  const std::vector<std::string> lines = absl::StrSplit(ToYaml(config), '\n', absl::SkipEmpty());
  for (std::string line : lines) {
    const size_t indent = line.find_first_not_of(' ');
    const std::string key = line.substr(indent, line.find(':') - indent);
    if (indent == 0) section = key;
    // Only the sections and their own keys have comments.
    const auto comment = comments.find(indent == 0 ? key : Text(section, ".", key));
    if (comment != comments.end() && (indent == 0 || indent == 2)) {
      line.resize(std::max(kCommentColumn, line.size() + 2), ' ');
      line += Text("# ", comment->second);
    }
    text += Text(indent == 0 ? "\n" : "", line, "\n");
  }
  return text;
}

}  // namespace scull
