// Reads the `data` section of a language model's job; see language_job.h.
#include <algorithm>

#include "scull/estimator/config/data/split_keys.h"
#include "scull/estimator/config/language/language_job.h"
#include "scull/io/data/language/token_dataset.h"

namespace scull {
namespace {

using SharedRows = std::shared_ptr<const TokenRows>;

absl::Status CheckDataKeys(const ConfigNode& data, const Language& language) {
  constexpr char kNotUsed[] = "is not for a language model";
  for (const char* key : {"positive", "keep", "ignore", "columns", "image", "column_order",
                          "standardize", "classes", "missing", "preprocessing", "forecast"}) {
    if (!data[key].is_null()) return data[key].Error(kNotUsed);
  }
  const ConfigNode& text = data["text"];
  for (const char* key : {"vocab", "lowercase", "pad_to_batch", "special_tokens", "padding_token",
                          "group_by_length"}) {
    if (!text[key].is_null()) return text[key].Error(kNotUsed);
  }
  if (!text["pack"].AsBool().value_or(true) && !text["pack_length"].is_null())
    return text["pack_length"].Error("cannot go with 'pack: false'");
  if (const int64_t most = text["max_length"].AsInt().value_or(0); most > language.most_tokens) {
    return text["max_length"].Error("is ", most, ", but the model has positions for only ",
                                    language.most_tokens, " tokens");
  }
  return {};
}

// Makes datasets of the rows of one job. The training rows come first, as they settle the lengths.
class SetMaker {
 public:
  SetMaker(ConfigNode& config, const Language& language, JobData& result)
      : config_(config), language_(language), result_(result) {}

  absl::Status AddTraining(const RawData& raw) {
    const ConfigNode source = config_["data"]["train"];
    SCULL_ASSIGN_OR_RETURN(TokenRows rows, Encode(raw, source));
    ConfigNode& text = config_.Child("data").Child("text");
    const int64_t given_length = text["pack_length"].AsInt().value_or(0);
    may_cut_ = given_length > 0 || !text["max_length"].is_null();
    most_tokens_ = text["max_length"].AsInt().value_or(
        given_length > 0 ? std::min(given_length, language_.most_tokens)
                         : UsualTokenLimit(rows, language_));
    SCULL_ASSIGN_OR_RETURN(
        result_.train_tokens,
        Fit(std::move(rows), given_length > 0 ? std::min(given_length, most_tokens_) : most_tokens_,
            source));
    if (text["pack"].AsBool().value_or(true)) {
      pack_length_ =
          given_length > 0 ? given_length : ChoosePackLength(*result_.train_tokens, most_tokens_);
      text.Child("pack_length").Set(Text(pack_length_));
    }
    text.Child("max_length").Set(Text(most_tokens_));
    text.Child("pack").Set(pack_length_ > 0 ? "true" : "false");
    result_.train = DatasetOf(result_.train_tokens, !*config_["data"]["shuffle"].AsBool());
    NoteTraining();
    return {};
  }

  absl::StatusOr<DatasetPtr> ForEvaluation(const RawData& raw, const ConfigNode& source) {
    SCULL_ASSIGN_OR_RETURN(TokenRows rows, Encode(raw, source));
    SCULL_ASSIGN_OR_RETURN(const SharedRows fitted, Fit(std::move(rows), most_tokens_, source));
    if (result_.validation_tokens == nullptr) result_.validation_tokens = fitted;
    return DatasetOf(fitted, /*keeps_order=*/false);
  }

 private:
  absl::StatusOr<TokenRows> Encode(const RawData& raw, const ConfigNode& source) const {
    return source.Blame(
        EncodeTokenRows(raw, language_,
                        {.columns = config_["data"]["text"]["column"].Texts(),
                         .threads = static_cast<int>(*config_["run"]["threads"].AsInt())}));
  }

  absl::StatusOr<SharedRows> Fit(TokenRows rows, int64_t most_tokens, const ConfigNode& source) {
    const auto longest = std::ranges::max_element(
        rows, {}, [](const TokenRow& row) { return row.is_plain_text ? 0 : row.size(); });
    const bool has_long_rows =
        longest != rows.end() && !longest->is_plain_text && longest->size() > most_tokens;
    if (has_long_rows && !may_cut_) {
      return source.Error("the longest row, ", longest->place, ", has ", longest->size(),
                          " tokens, and the default limit is ", most_tokens,
                          ". Set data.text.max_length, to at most the model's ",
                          language_.most_tokens, " positions; longer rows are then cut to it");
    }
    const std::string advice =
        !has_long_rows || most_tokens == language_.most_tokens
            ? ""
            : Text(". The model has positions for ", language_.most_tokens, "; raise data.text.",
                   most_tokens < most_tokens_ ? "pack_length" : "max_length");
    absl::StatusOr<TokenRows> fitted = FitTokenRows(std::move(rows), most_tokens, result_.warnings);
    if (!fitted.ok()) return source.Error(fitted.status().message(), advice);
    if (!advice.empty()) result_.warnings.back() += advice;
    return std::make_shared<const TokenRows>(*std::move(fitted));
  }

  DatasetPtr DatasetOf(const SharedRows& rows, bool keeps_order) const {
    return pack_length_ > 0 ? PackedTokens(rows, pack_length_, keeps_order) : PaddedTokens(rows);
  }

  void NoteTraining() {
    int64_t tokens = 0, trained = 0;
    for (const TokenRow& row : *result_.train_tokens) {
      tokens += row.size();
      trained += std::count(row.trained.begin(), row.trained.end(), true);
    }
    result_.notes.push_back(
        Text(tokens, " tokens, of which ", trained, " are trained ('scull tokenize' shows which)"));
    if (pack_length_ == 0) return;
    const int64_t packs = *result_.train->row_count();
    result_.notes.push_back(Text("data.text.pack_length: ", pack_length_, " (", packs,
                                 " packed rows, which are ", 100 * tokens / (packs * pack_length_),
                                 "% full)"));
  }

  ConfigNode& config_;
  const Language& language_;
  JobData& result_;
  int64_t most_tokens_ = 0;
  bool may_cut_ = false;     // Only a length that the user gives may cost a row its end.
  int64_t pack_length_ = 0;  // 0 if rows are not packed.
};

}  // namespace

absl::StatusOr<JobData> ReadLanguageData(ConfigNode& config, const ImportedModel& imported,
                                         const JobOptions& options, bool follows_recipe) {
  SCULL_ASSIGN_OR_RETURN(const bool is_raw, TrainsOnRawData(config["data"], *options.files));
  if (!is_raw) return ReadData(config, &imported, options, follows_recipe);
  SCULL_ASSIGN_OR_RETURN(const Language language,
                         config["model"]["import"].Blame(imported.ReadLanguage()));
  ConfigNode data = config["data"];
  SCULL_RETURN_IF_ERROR(CheckDataKeys(data, language));
  RawDataOptions reading{
      .csv = ReadCsvOptions(data["csv"]), .files = options.files, .keeps_nested_values = true};
  SCULL_ASSIGN_OR_RETURN(const RawData rows,
                         data["train"].Blame(RawData::Open(data["train"].Texts(), reading)));
  reading.trained = rows.saved_as();  // For the evaluation sets.
  if (follows_recipe) InferHeldOutShare(config, rows.row_count());
  FitOptions splitting{.validation = config["data"]["validation"].AsDouble().value_or(0)};
  SCULL_RETURN_IF_ERROR(ReadSplitKeys(data, rows, splitting));
  SCULL_ASSIGN_OR_RETURN(const FittedData split, data.Blame(SplitAnew(rows, {}, splitting)));

  JobData result{.notes = split.notes, .warnings = split.warnings, .tokenizer = language.tokenizer};
  result.notes.push_back(
      Text(split.train.row_count(), " rows for training",
           split.held_out ? Text(" and ", split.held_out->row_count(), " for validation") : ""));
  SetMaker sets(config, language, result);
  SCULL_RETURN_IF_ERROR(sets.AddTraining(split.train));
  if (split.held_out) {
    SCULL_ASSIGN_OR_RETURN(result.held_out, sets.ForEvaluation(*split.held_out, data["train"]));
  }
  SCULL_ASSIGN_OR_RETURN(const auto sources, EvalSourcesOf(data["eval"]));
  const auto earlier_notes = std::ssize(result.notes);
  for (const auto& [name, source] : sources) {
    if (source->is_map()) return source->Expected("a table, as data.train is");
    SCULL_ASSIGN_OR_RETURN(const RawData raw,
                           source->Blame(RawData::Open(source->Texts(), reading)));
    result.notes.insert(result.notes.end(), raw.notes().begin(), raw.notes().end());
    SCULL_ASSIGN_OR_RETURN(const DatasetPtr set, sets.ForEvaluation(raw, *source));
    result.evals.push_back({name, set});
  }
  result.evaluation_notes.assign(result.notes.begin() + earlier_notes, result.notes.end());
  return result;
}

}  // namespace scull
