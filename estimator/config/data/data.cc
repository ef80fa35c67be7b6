#include "scull/estimator/config/data/data.h"

#include <algorithm>
#include <set>

#include "scull/estimator/config/data/columns.h"
#include "scull/estimator/config/data/split_keys.h"
#include "scull/estimator/config/tasks/folder_task.h"
#include "scull/io/data/columns/cells.h"
#include "scull/io/in_memory_dataset.h"

namespace scull {
namespace {

constexpr int64_t kMostNotedLabels = 10;

absl::StatusOr<std::shared_ptr<InMemoryDataset>> ReadTensorData(const ConfigNode& source,
                                                                FileSystem& files) {
  if (source.is_map()) {
    std::map<std::string, std::string> path_of_field;
    for (const ConfigNode& file : source.children) path_of_field[file.key] = file.text;
    return source.Blame(InMemoryDataset::FromFiles(path_of_field, files));
  }
  std::vector<std::string> paths;
  for (const std::string& pattern : source.Texts()) {
    SCULL_ASSIGN_OR_RETURN(const auto matches, source.Blame(ExpandPattern(pattern, files)));
    paths.insert(paths.end(), matches.begin(), matches.end());
  }
  return source.Blame(InMemoryDataset::FromShards(paths, files));
}

absl::StatusOr<JobData> ReadTensorSets(const ConfigNode& data, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const auto train, ReadTensorData(data["train"], files));
  for (const char* key : {"positive", "keep", "ignore", "columns", "text", "image", "csv",
                          "column_order", "standardize", "missing", "preprocessing",
                          "allow_changed_columns", "split", "time", "group", "forecast"}) {
    if (!data[key].is_null())
      return data[key].Error("is for tables and images, but data.train holds tensors");
  }
  if (!data["classes"].is_null() && data["classes"].text != "positions")
    return data["classes"].Expected("'positions', as data.train holds tensors");
  if (data["label"].is_list())
    return data["label"].Expected("one field, as data.train holds tensors");
  JobData result{train};
  if (const double fraction = data["validation"].AsDouble().value_or(0); fraction > 0) {
    // Not run.seed: a resume with another seed must not train on what was held out.
    const auto split =
        data["stratify"].AsBool().value_or(false)
            ? train->Split(fraction, /*seed=*/0, data["label"].AsString().value_or("label"))
            : train->Split(fraction, /*seed=*/0);
    SCULL_RETURN_IF_ERROR(WithContext(split.status(), data["validation"].Where()));
    result = {split->train, split->held_out};
  }
  SCULL_ASSIGN_OR_RETURN(const auto sources, EvalSourcesOf(data["eval"]));
  for (const auto& [name, source] : sources) {
    SCULL_ASSIGN_OR_RETURN(const auto eval, ReadTensorData(*source, files));
    result.evals.push_back({name, eval});
  }
  return result;
}

// Adds the type of each column that data.columns does not list.
void WriteTypes(const FittedData& fitted, ConfigNode& data) {
  std::set<std::string> listed;
  const auto list = [&](const std::string& given) {
    listed.insert(ColumnNamed(fitted.train, given).value_or(given));
  };
  for (const ConfigNode& column : data["columns"].children) list(column.key);
  std::ranges::for_each(data["text"]["column"].Texts(), list);
  ConfigNode& types = data.Child("columns");
  for (const auto* columns : {&fitted.preprocessing.features, &fitted.preprocessing.labels}) {
    for (const Column& column : *columns) {
      // Only data.text can ask for word pieces.
      if (column.type == ColumnType::kWordPieces ||
          listed.contains(ColumnNamed(fitted.train, column.name).value_or(column.name)))
        continue;
      // ConfigNode::Child would search all columns for each.
      types.kind = ConfigNode::Kind::kMap;
      types.children.push_back(
          {.key = column.name, .path = Text(types.path, ".", column.name), .place = types.place});
      types.children.back().Set(Text(column.type));
    }
  }
}

// Writes each column's type into data.columns, and says what was found.
void ReportColumns(const FittedData& fitted, ConfigNode& data, std::vector<std::string>& notes) {
  const Preprocessing& preprocessing = fitted.preprocessing;
  const bool is_folder = fitted.train.is_image_files();
  if (!is_folder) WriteTypes(fitted, data);
  std::map<ColumnType, std::vector<std::string>> names;
  for (const Column& column : preprocessing.features) names[column.type].push_back(column.name);
  constexpr size_t kMostNamed = 20;
  for (const auto& [type, columns] : names) {
    if (is_folder) continue;
    notes.push_back(Text("these columns as ", type, ": ", NameList(columns, kMostNamed),
                         columns.size() > kMostNamed ? " (the run's config.yaml lists all)" : ""));
  }
  const int64_t rows = fitted.train.row_count();
  notes.push_back(
      Text(rows, " rows for training",
           fitted.held_out ? Text(" and ", fitted.held_out->row_count(), " for validation") : ""));
  if (preprocessing.forecast) return;
  for (const Column& label : preprocessing.labels) {
    const std::string as_label = is_folder && label.type == ColumnType::kCategory
                                     ? "the folders' names as the label: "
                                     : Text("'", label.name, "' as the label: ");
    if (label.type == ColumnType::kTags || label.type == ColumnType::kYesNo ||
        LabelsPositions(label)) {
      if (&label - preprocessing.labels.data() < kMostNotedLabels)
        notes.push_back(as_label + Describe(label));
      continue;
    }
    if (label.type != ColumnType::kCategory) {
      const bool is_standardised = label.mean != 0 || label.deviation != 1;
      notes.push_back(
          Text(as_label, "a number", is_standardised ? ", standardised for training" : ""));
      continue;
    }
    const Ints& counts = fitted.class_counts.at(label.field);
    const auto most = std::ranges::max_element(counts);
    const int64_t permille = (1000 * *most + rows / 2) / rows;
    notes.push_back(Text(as_label, counts.size(), " classes (", NameList(label.vocabulary),
                         "); the majority baseline is ", permille / 10, ".", permille % 10,
                         "%, for always saying ", label.vocabulary[most - counts.begin()]));
  }
}

bool AsksForOtherSplit(const FitOptions& asked, const RowSplit& stored) {
  if (asked.split.value_or(stored.by) != stored.by) return true;
  if (asked.split == SplitBy::kRandom) return false;
  const auto is_same = [](const std::string& a, const std::string& b) {
    return FoldedName(a) == FoldedName(b);
  };
  return (!asked.group.empty() && !is_same(asked.group, stored.group)) ||
         (asked.time && !std::ranges::equal(*asked.time, stored.time.names, is_same));
}

// Stored preprocessing leaves out how training augments its images, which the config says.
absl::StatusOr<FittedData> SplitWithStored(const RawData& rows, const ConfigNode& data,
                                           Preprocessing stored) {
  SCULL_ASSIGN_OR_RETURN(const ImageOptions image, ReadImageOptions(data["image"]));
  for (Column& column : stored.features) {
    column.image.random_crop = image.random_crop;
    column.image.random_flip = image.random_flip;
  }
  // The split is the stored one, unless the job now asks for another.
  FitOptions asked{.labels = NamesOf(stored.labels),
                   .validation = data["validation"].AsDouble().value_or(0),
                   .stratify = data["stratify"].AsBool().value_or(true)};
  SCULL_RETURN_IF_ERROR(ReadSplitKeys(data, rows, asked));
  if (!stored.forecast && AsksForOtherSplit(asked, stored.split))
    return data.Blame(SplitAnew(rows, stored, asked));
  return data.Blame(SplitWith(rows, stored, asked.validation, asked.stratify));
}

EncoderOptions EncoderOptionsOf(const ConfigNode& config) {
  // Under a memory limit, each set of rows may keep this share of it.
  constexpr int64_t kKeptBytesPerMegabyte = (int64_t{1} << 20) / 32;
  EncoderOptions options;
  options.allow_changed_columns = config["data"]["allow_changed_columns"].AsBool().value_or(false);
  const int64_t limit = config["run"]["memory_limit_mb"].AsInt().value_or(0);
  if (limit > 0 && limit < options.most_kept_bytes / kKeptBytesPerMegabyte)
    options.most_kept_bytes = limit * kKeptBytesPerMegabyte;
  return options;
}

absl::StatusOr<JobData> ReadRawData(ConfigNode& config, const ImportedModel* imported,
                                    const JobOptions& options, bool follows_recipe) {
  ConfigNode data = config["data"];
  for (const char* key : {"pack", "pack_length"}) {
    if (!data["text"][key].is_null()) return data["text"][key].Error("is for a language model");
  }
  const std::vector<std::string> labels = data["label"].Texts();
  RawDataOptions reading{.csv = ReadCsvOptions(data["csv"]),
                         .known_column = labels.empty() ? kFolderColumn : labels[0],
                         .files = options.files,
                         .trained = options.trained_csv,
                         .continues_old_run = options.continues_old_run};
  SCULL_ASSIGN_OR_RETURN(const RawData rows,
                         data["train"].Blame(RawData::Open(data["train"].Texts(), reading)));
  reading.trained = rows.saved_as();  // For the evaluation sets.
  if (labels.empty() && ColumnNamed(rows, kFolderColumn).ok())
    config.Child("data").Child("label").Set(kFolderColumn);
  if (follows_recipe) {
    InferHeldOutShare(config, rows.row_count());
    data = config["data"];
  }
  ColumnContext columns{config, rows, imported, options};
  SCULL_RETURN_IF_ERROR(InferTextTask(columns));
  SCULL_ASSIGN_OR_RETURN(const FittedData fitted,
                         options.preprocessing ? SplitWithStored(rows, data, *options.preprocessing)
                                               : FitColumns(columns));
  if (options.preprocessing) SCULL_RETURN_IF_ERROR(SettleFolderHead(columns, fitted.preprocessing));

  JobData result{.preprocessing = fitted.preprocessing,
                 .class_counts = fitted.class_counts,
                 .columns = rows.columns(),
                 .saved_as = rows.saved_as(),
                 .notes = fitted.notes,
                 .warnings = fitted.warnings};
  ReportColumns(fitted, config.Child("data"), result.notes);
  const auto threads = static_cast<int>(*config["run"]["threads"].AsInt());
  EncoderOptions encoding = EncoderOptionsOf(config);
  encoding.history = rows;
  SCULL_ASSIGN_OR_RETURN(const Encoder encoder,
                         data.Blame(Encoder::Create(*result.preprocessing, threads, encoding)));
  const auto encode = [&](const RawData& raw, DataUse use, const ConfigNode& source) {
    return source.Blame(encoder.Encode(raw, use, std::nullopt, &result.notes));
  };
  SCULL_ASSIGN_OR_RETURN(result.train, encode(fitted.train, DataUse::kTraining, data["train"]));
  if (fitted.held_out) {
    SCULL_ASSIGN_OR_RETURN(result.held_out,
                           encode(*fitted.held_out, DataUse::kHeldOut, data["train"]));
  }
  SCULL_ASSIGN_OR_RETURN(const auto sources, EvalSourcesOf(data["eval"]));
  const auto earlier_notes = std::ssize(result.notes);
  for (const auto& [name, source] : sources) {
    if (source->is_map()) return source->Expected("a table or images, as data.train is");
    SCULL_ASSIGN_OR_RETURN(const RawData raw,
                           source->Blame(RawData::Open(source->Texts(), reading)));
    result.notes.insert(result.notes.end(), raw.notes().begin(), raw.notes().end());
    SCULL_ASSIGN_OR_RETURN(const auto eval, encode(raw, DataUse::kEvaluation, *source));
    result.evals.push_back({name, eval});
  }
  result.evaluation_notes.assign(result.notes.begin() + earlier_notes, result.notes.end());
  return result;
}

}  // namespace

absl::StatusOr<std::vector<EvalSource>> EvalSourcesOf(const ConfigNode& eval) {
  std::vector<EvalSource> sources;
  if (!eval.is_list() && !eval.is_null()) sources.push_back({"", &eval});
  std::set<std::string> names;
  for (size_t i = 0; eval.is_list() && i < eval.children.size(); ++i) {
    const ConfigNode& item = eval.children[i];
    const ConfigNode& files = item.is_map() ? item["path"] : item;
    const std::string base = BaseName(files.text);
    const std::string name =
        item["name"].is_null() ? base.substr(0, base.find('.')) : item["name"].text;
    if (name.empty() || !names.insert(name).second) return item.Error("needs a 'name' of its own");
    sources.push_back({name, &files});
  }
  return sources;
}

CsvOptions ReadCsvOptions(const ConfigNode& csv) {
  const std::string& delimiter = csv["delimiter"].text;
  CsvOptions options{.delimiter = delimiter == "tab" || delimiter == "\\t" ? "\t" : delimiter,
                     .decimal = csv["decimal"].text,
                     .encoding = csv["encoding"].text,
                     .header_line = csv["header_line"].AsInt().value_or(0),
                     .header = csv["header"].Texts(),
                     .sheet = csv["sheet"].text};
  if (!csv["quotes"].is_null()) options.quotes = *csv["quotes"].AsBool();
  return options;
}

absl::StatusOr<bool> TrainsOnRawData(const ConfigNode& data, FileSystem& files) {
  const ConfigNode& train = data["train"];
  if (train.is_null()) return data.Error("needs 'train', a file or a map of files");
  if (train.is_list() && std::ranges::any_of(train.children, &ConfigNode::is_map))
    return train.Expected("a list of files");
  return !train.is_map() && IsRawData(train.Texts()[0], files);
}

absl::StatusOr<JobData> ReadData(ConfigNode& config, const ImportedModel* imported,
                                 const JobOptions& options, bool follows_recipe) {
  const ConfigNode& data = config["data"];
  SCULL_ASSIGN_OR_RETURN(const bool is_raw, TrainsOnRawData(data, *options.files));
  return is_raw ? ReadRawData(config, imported, options, follows_recipe)
                : ReadTensorSets(data, *options.files);
}

}  // namespace scull
