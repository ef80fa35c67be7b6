#include "scull/estimator/config/syntax/template.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_split.h"
#include "scull/estimator/config/syntax/yaml.h"

namespace scull {
namespace {

constexpr size_t kCommentColumn = 32;

const std::map<std::string, std::string>& Comments() {
  static const std::map<std::string, std::string> comments = {
      {"model.layers", "each reads the one before; 'scull catalogue' lists them"},
      {"model.import", "the pretrained model"},
      {"model.head", "replaces its last layer"},
      {"data.train", "a file, a pattern or a list"},
      {"data.label", "what to predict"},
      {"data.batch_size", "rows in a step"},
      {"data.shuffle", "a new order in each epoch"},
      {"data.validation", "the fraction of rows to hold out"},
      {"data.stratify", "hold out that fraction of each class"},
      {"data.keep", "columns to copy to the predictions, such as an id"},
      {"data.ignore", "columns to leave out"},
      {"data.columns", "each is number, date, category, hash, text or image"},
      {"data.image", "normalize: imagenet, unit, centered or none; augment: crop, flip"},
      {"loss", "what training makes small"},
      {"optimizer", "learning_rate may be a schedule, such as {type: cosine, rate: 0.001}"},
      {"metrics", "reported at each evaluation"},
      {"run.model_dir", "checkpoints, logs, report.html and exports; a run resumes from here"},
      {"run.epochs", "or max_steps"},
      {"run.seed", "keys the weights, the order and dropout"},
      {"run.threads", "0 is one for each CPU; results do not depend on it"},
      {"run.device", "'scull devices' lists them"},
      {"run.log_steps", "this and the next two also happen at the end"},
      {"run.keep_checkpoints", "0 keeps all"},
      {"run.save_seconds", "also save this often; 0 never"},
      {"run.keep_every_steps", "checkpoints to keep for good; 0 none"},
      {"run.memory_limit_mb", "batches are split to meet it; 0 is no limit"},
      {"export.best", "kept in export/best; patience above 0 stops early"}};
  return comments;
}

void SetIfNull(ConfigNode& node, const std::string& value) {
  if (node.is_null()) node.Set(value);
}

void SpellImage(const ImageOptions& options, ConfigNode& image) {
  if (ConfigNode& size = image.Child("size"); size.is_null()) {
    size.Append().Set(Text(options.height));
    size.Append().Set(Text(options.width));
  }
  SetIfNull(image.Child("channels"), Text(options.channels));
  SetIfNull(image.Child("stretch"), "false");
  SetIfNull(image.Child("normalize"), "unit");
  image.Child("augment").kind = ConfigNode::Kind::kList;
}

void SpellDefaults(ConfigNode& config, const Preprocessing* preprocessing) {
  ConfigNode& run = config.Child("run");
  if (run["model_dir"].is_default) run.Child("model_dir").Set("out");
  for (const char* key : {"save_seconds", "keep_every_steps", "memory_limit_mb"})
    SetIfNull(run.Child(key), "0");
  if (preprocessing == nullptr) return;
  ConfigNode& data = config.Child("data");
  SetIfNull(data.Child("stratify"), "true");
  for (const Column& column : preprocessing->features) {
    if (column.type == ColumnType::kImage) SpellImage(column.image, data.Child("image"));
  }
  if (data["columns"].is_null()) return;
  for (const char* key : {"keep", "ignore"}) data.Child(key).kind = ConfigNode::Kind::kList;
}

}  // namespace

std::string ToTemplate(ConfigNode config, const Preprocessing* preprocessing) {
  SpellDefaults(config, preprocessing);
  const std::vector<std::string> order = {"data",    "model", "loss",  "optimizer",
                                          "metrics", "run",   "export"};
  std::ranges::sort(config.children, {},
                    [&](const ConfigNode& node) { return std::ranges::find(order, node.key); });
  std::string text, section;
  const std::vector<std::string> lines = absl::StrSplit(ToYaml(config), '\n', absl::SkipEmpty());
  for (std::string line : lines) {
    const size_t indent = line.find_first_not_of(' ');
    const std::string key = line.substr(indent, line.find(':') - indent);
    if (indent == 0) section = key;
    const auto comment = Comments().find(indent == 0   ? key
                                         : indent == 2 ? Text(section, ".", key)
                                                       : "");
    if (comment != Comments().end()) {
      line.resize(std::max(kCommentColumn, line.size() + 2), ' ');
      line += Text("# ", comment->second);
    }
    text += Text(indent == 0 ? "\n" : "", line, "\n");
  }
  return text;
}

}  // namespace scull
