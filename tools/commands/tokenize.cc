// `scull tokenize` shows rows of text as a model sees them, and which tokens it is trained on.
#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "scull/estimator/predictions/position_labels.h"
#include "scull/io/data/text/bert_vocabulary.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/trained_tokens.h"

DECLARE_string(ignore_settings);

namespace scull {
namespace {

constexpr int64_t kRowsAtOnce = 64;

// The rows to show, and how they were made.
struct EncodedRows {
  DatasetPtr rows;
  Preprocessing preprocessing;
};

absl::StatusOr<EncodedRows> RowsOfModel(Arguments arguments, InferenceModel model,
                                        const std::vector<NamedFile>& files) {
  SCULL_RETURN_IF_ERROR(SetTextColumns(TakeTextColumns(arguments.assignments), model.info));
  SCULL_ASSIGN_OR_RETURN(const auto stored, StoredPreprocessing(model.info));
  SCULL_ASSIGN_OR_RETURN(
      const RawData data,
      OpenRawData(files, model.info, stored ? &*stored : nullptr, arguments.assignments));
  const Column* words = LabelOfType(ColumnType::kWordLabels, &*stored);
  std::vector<std::string> fields = {kTokenIdsField};
  const bool has_labels = words != nullptr && ColumnNamed(data, words->name).ok();
  if (has_labels) fields.push_back(words->field);
  SCULL_ASSIGN_OR_RETURN(const Encoder encoder, Encoder::Create(*stored));
  std::vector<std::string> notes;
  SCULL_ASSIGN_OR_RETURN(
      DatasetPtr rows,
      encoder.Encode(data, has_labels ? DataUse::kHeldOut : DataUse::kPrediction, fields, &notes));
  for (const std::string& note : notes) Log(Text("using ", note));
  return EncodedRows{std::move(rows), *stored};
}

class RowPrinter {
 public:
  RowPrinter(Tokenizer tokenizer, const Column* label)
      : tokenizer_(std::move(tokenizer)), label_(label) {}

  // Prints each of the row's texts that is encoded apart on a line of its own.
  void Print(const Batch& batch, int64_t row) const {
    for (size_t text = 0; batch.tensors.contains(FieldOfText(kTokenIdsField, text)); ++text) {
      const std::span<const int64_t> mask =
          RowOf(batch, FieldOfText(kAttentionMaskField, text), row);
      const size_t length = std::ranges::count(mask, 1);
      const auto ids = RowOf(batch, FieldOfText(kTokenIdsField, text), row).first(length);
      Ints labels(length, kNoLabel);
      if (label_ != nullptr && batch.tensors.contains(label_->field))
        std::ranges::copy(RowOf(batch, label_->field, row).first(length), labels.begin());
      scull::Print((FLAGS_json ? AsJson(ids, labels)
                               : Text(batch.source_rows[row], ":", AsText(ids, labels))) +
                   "\n");
    }
  }

 private:
  static std::span<const int64_t> RowOf(const Batch& batch, const std::string& field, int64_t row) {
    const Tensor& rows = batch.tensors.at(field);
    return rows.data<int64_t>().subspan(row * rows.dims()[1], rows.dims()[1]);
  }

  static std::string AsJson(std::span<const int64_t> ids, const Ints& labels) {
    std::vector<bool> trained;
    for (const int64_t label : labels) trained.push_back(label != kNoLabel);
    return nlohmann::json{{"input_ids", Ints(ids.begin(), ids.end())}, {"trained", trained}}.dump();
  }

  // A token may hold a line's end or an escape, which must not reach the terminal as it is.
  std::string AsText(std::span<const int64_t> ids, const Ints& labels) const {
    std::string line;
    for (size_t at = 0; at < ids.size(); ++at) {
      line += " ";
      for (const char c : tokenizer_.TokenOf(ids[at]).value_or("?"))
        line += absl::ascii_iscntrl(c) ? absl::CEscape(std::string(1, c)) : std::string(1, c);
      if (labels[at] != kNoLabel) line += Text("{", label_->vocabulary[labels[at]], "}");
    }
    return line;
  }

  Tokenizer tokenizer_;
  const Column* label_;  // Null unless words have labels.
};

absl::Status PrintEncoded(const EncodedRows& shown, const Arguments& arguments) {
  const std::vector<Column>& features = shown.preprocessing.features;
  const auto text = std::ranges::find(features, ColumnType::kWordPieces, &Column::type);
  if (text == features.end()) return UsageError(arguments.path, " has no tokeniser");
  SCULL_ASSIGN_OR_RETURN(Tokenizer tokenizer, text->tokenizer.json.empty()
                                                  ? BertTokenizer(text->vocabulary, text->lowercase,
                                                                  text->special_tokens)
                                                  : Tokenizer::FromJson(text->tokenizer.json));
  const RowPrinter printer(std::move(tokenizer),
                           LabelOfType(ColumnType::kWordLabels, &shown.preprocessing));
  SCULL_ASSIGN_OR_RETURN(const auto batches, shown.rows->Open({.batch_size = kRowsAtOnce}));
  while (true) {
    SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> batch, batches->Next());
    if (!batch) return {};
    for (int64_t row = 0; row < batch->size(); ++row) printer.Print(*batch, row);
  }
}

absl::Status TokenizeJob(const Arguments& arguments) {
  if (IsGiven("input"))
    return UsageError("a config has its own rows; set data.train, and not --input");
  SCULL_ASSIGN_OR_RETURN(const Job job, OpenJob(arguments));
  if (job.tokenizer) return PrintTokenRows(*job.train_tokens, *job.tokenizer);
  if (job.run.counts_tokens) return UsageError(arguments.path, " trains on tensors, not on text");
  SCULL_ASSIGN_OR_RETURN(const auto preprocessing, StoredPreprocessing(job.run.model_info));
  return PrintEncoded({job.train, preprocessing.value_or(Preprocessing())}, arguments);
}

// The rows are cut as those of a job with no data.text.max_length would be.
absl::Status TokenizeForLanguageModel(Arguments arguments, const std::vector<NamedFile>& files) {
  const TokenRowOptions options{.columns = TakeTextColumns(arguments.assignments)};
  const absl::StatusOr<CsvOptions> csv = ParseCsvOptions(arguments.assignments);
  SCULL_RETURN_IF_ERROR(AsUsageError(csv.status()));
  ImportOptions loading;
  loading.ignored_settings = absl::StrSplit(FLAGS_ignore_settings, ',', absl::SkipEmpty());
  SCULL_ASSIGN_OR_RETURN(const ImportedModel model,
                         NeedsImport(arguments.path)
                             ? OpenImport(arguments.path, ModelUse::kResults)
                             : LoadLanguageModel(arguments.path, loading));
  SCULL_ASSIGN_OR_RETURN(const Language language, model.ReadLanguage());
  std::vector<std::string> paths;
  std::ranges::transform(files, std::back_inserter(paths), &NamedFile::path);
  const RawDataOptions reading{.csv = *csv, .keeps_nested_values = true};
  SCULL_ASSIGN_OR_RETURN(const RawData data,
                         IsStandardInput(files)
                             ? RawData::FromStream(std::cin, "standard input", reading)
                             : RawData::Open(paths, reading));
  for (const std::string& note : data.notes()) Log(Text("using ", note));
  SCULL_ASSIGN_OR_RETURN(TokenRows rows, EncodeTokenRows(data, language, options));
  const int64_t limit = UsualTokenLimit(rows, language);
  std::vector<std::string> warnings;
  SCULL_ASSIGN_OR_RETURN(rows, FitTokenRows(std::move(rows), limit, warnings));
  for (const std::string& warning : warnings) Log(Text("warning: ", warning));
  return PrintTokenRows(rows, language.tokenizer);
}

absl::Status Tokenize(const Arguments& arguments) {
  if (NamesConfig(arguments.path)) return TokenizeJob(arguments);
  SCULL_ASSIGN_OR_RETURN(const std::vector<NamedFile> files, ExpandFileList(FLAGS_input));
  if (files.empty()) return UsageError("'scull tokenize' needs --input=DATA");
  SCULL_ASSIGN_OR_RETURN(InferenceModel model, OpenModel(arguments.path));
  const auto task = model.info.metadata.find(Text(kFolderKeys, "task"));
  if (task != model.info.metadata.end() && task->second == ToString(Task::kGeneration))
    return TokenizeForLanguageModel(arguments, files);
  SCULL_ASSIGN_OR_RETURN(const EncodedRows rows, RowsOfModel(arguments, std::move(model), files));
  return PrintEncoded(rows, arguments);
}

}  // namespace

Command TokenizeCommand() {
  return {
      .name = "tokenize",
      .summary = "Shows each row of text as the model will see it.",
      .usage = "MODEL --input=DATA [text.column=NAME] [csv.KEY=VALUE ...], or CONFIG",
      .details =
          R"(A token that is trained on is followed by its label, in braces. For a language model,
what is trained stands between « and ». With --json, each line is an object with input_ids
and trained. A config shows its own training rows.

  scull tokenize hf:google-bert/bert-base-uncased --input=tickets.csv text.column=body
  scull tokenize hf:HuggingFaceTB/SmolLM2-135M-Instruct --input=chats.jsonl
  scull tokenize tagger.yaml)",
      .flags = {"input", "json", "ignore-settings"},
      .opens_export = true,
      .run = Tokenize};
}

}  // namespace scull
