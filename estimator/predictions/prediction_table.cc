#include "scull/estimator/predictions/prediction_table.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_split.h"
#include "scull/estimator/predictions/position_labels.h"
#include "scull/estimator/preprocessed.h"
#include "scull/io/data/columns/tag_lists.h"

namespace scull {
namespace {

TableCell TextCell(std::string text) { return {TableCell::Kind::kText, std::move(text)}; }
TableCell NumberCell(std::string digits) { return {TableCell::Kind::kNumber, std::move(digits)}; }

// One element, with all the digits of its own type. The unary plus widens bools and bytes to int.
TableCell NumberCell(const Tensor& tensor, int64_t index) {
  return NumberCell(
      VisitDType(tensor.dtype(), [&]<typename T>(T) { return Text(+tensor.data<T>()[index]); }));
}

int64_t RowWidth(const Tensor& tensor) { return tensor.size() / tensor.dims()[0]; }

// -1 if the probabilities are NaN, as one NaN among the logits makes them all.
int64_t LikeliestClass(const Tensor& probabilities, int64_t row) {
  const int64_t width = RowWidth(probabilities), first = row * width;
  int64_t best = 0;
  for (int64_t i = 1; i < width; ++i) {
    if (probabilities.At(first + i) > probabilities.At(first + best)) best = i;
  }
  return std::isnan(probabilities.At(first + best)) ? -1 : best;
}

std::vector<std::string> LikelyTags(const Tensor& probabilities, int64_t row,
                                    const std::vector<std::string>& tags) {
  std::vector<std::string> likely;
  for (int64_t i = 0; i < std::ssize(tags); ++i) {
    if (probabilities.At(row * std::ssize(tags) + i) > 0.5) likely.push_back(tags[i]);
  }
  return likely;
}

// Yes-or-no labels are written as a column whose tags are their names.
Column AsTags(std::vector<std::string> names, Column label) {
  if (label.type != ColumnType::kTags) label.separator = ";";
  label.type = ColumnType::kTags;
  label.vocabulary = std::move(names);
  return label;
}

// The probability of the second of two classes, as one for each.
absl::StatusOr<Tensor> ForBothClasses(const Tensor& probability) {
  std::vector<float> both;
  for (int64_t row = 0; row < probability.size(); ++row) {
    const auto second = static_cast<float>(probability.At(row));
    both.insert(both.end(), {1 - second, second});
  }
  return Tensor::FromValues({probability.size(), 2}, both);
}

// A row for each example and a column for each class; no value if the outputs have none.
absl::StatusOr<std::optional<Tensor>> ProbabilitiesIn(const TensorMap& outputs,
                                                      const std::string& prefix, size_t classes) {
  if (const auto one = outputs.find(prefix + "probability");
      one != outputs.end() && RowWidth(one->second) == 1 && classes == 2)
    return ForBothClasses(one->second);
  const auto all = outputs.find(prefix + "probabilities");
  if (all == outputs.end() || all->second.rank() != 2 || RowWidth(all->second) < 2)
    return std::nullopt;
  return all->second;
}

// An output beyond the named ones goes by its number, unless that is the name of another.
std::string ClassName(const std::vector<std::string>& classes, int64_t index) {
  if (index < 0) return "";
  if (index < std::ssize(classes)) return classes[index];
  const std::string number = Text(index);
  return std::ranges::count(classes, number) == 0 ? number : "output_" + number;
}

std::vector<std::string> ClassHeadings(const std::string& suffix, const Tensor& probabilities,
                                       const std::vector<std::string>& classes) {
  std::vector<std::string> headings = {"prediction" + suffix};
  for (int64_t i = 0; i < RowWidth(probabilities); ++i)
    headings.push_back(Text("probability", suffix, "_", ClassName(classes, i)));
  return headings;
}

// An imported model also has its scores under its file's own name, so those of that shape pass.
std::vector<std::string> OtherOutputs(const TensorMap& outputs, const Tensor& probabilities) {
  std::vector<std::string> others;
  for (const auto& [name, tensor] : outputs) {
    if (name != "logits" && name != "class" && name != "probability" &&
        tensor.dims() != probabilities.dims())
      others.push_back(name);
  }
  return others;
}

}  // namespace

PredictionTable::PredictionTable(const Predictor& predictor)
    : class_names_(predictor.model().info.class_names) {
  if (predictor.preprocessing() == nullptr) return;
  kept_ = predictor.preprocessing()->kept;
  labels_words_ = LabelOfType(ColumnType::kWordLabels, predictor.preprocessing()) != nullptr;
  if (const std::optional<Forecast>& forecast = predictor.preprocessing()->forecast) {
    const std::vector<std::string>& time = predictor.preprocessing()->split.time.names;
    series_and_time_ = forecast->series;
    series_and_time_.push_back(time.size() == 1 ? time[0] : time.empty() ? "row" : "time");
  }
  const std::vector<Column>& labels = predictor.preprocessing()->labels;
  for (const Column& label : labels) {
    if (label.type == ColumnType::kNumber) number_labels_.push_back(label.field);
  }
  const std::vector<std::string> tags =
      TagNames(*predictor.preprocessing(), labels.size() == 1 ? labels[0].field : kLabelsField);
  if (!tags.empty()) tags_ = AsTags(tags, labels[0]);
  const auto& metadata = predictor.model().info.metadata;
  if (!metadata.contains(kOutputLabelsKey)) return;
  const std::vector<std::string> lines = absl::StrSplit(metadata.at(kOutputLabelsKey), '\n');
  for (const std::string& line : lines) {
    const std::pair<std::string, std::string> names =
        absl::StrSplit(line, absl::MaxSplits('\t', 1));
    const auto label = std::ranges::find(labels, names.second, &Column::field);
    if (label == labels.end()) continue;
    const bool is_yes_no = label->type == ColumnType::kYesNo;
    bound_.emplace_back(names.first, is_yes_no ? AsTags({label->field}, *label) : *label);
  }
}

std::optional<PredictionTable::Part> PredictionTable::PartForTags(const TensorMap& outputs,
                                                                  const std::string& prefix,
                                                                  const std::string& suffix,
                                                                  const Column& label) {
  const auto found = outputs.find(prefix + "probability");
  if (found == outputs.end() || RowWidth(found->second) != std::ssize(label.vocabulary))
    return std::nullopt;
  return Part{.values = found->second,
              .headings = ClassHeadings(suffix, found->second, label.vocabulary),
              .classes = &label.vocabulary,
              .tag_separator = label.separator};
}

absl::StatusOr<std::vector<PredictionTable::Part>> PredictionTable::PartsByLabel(
    const TensorMap& outputs) const {
  std::vector<Part> parts;
  for (const auto& [output, label] : bound_) {
    const std::string prefix = output.empty() ? "" : output + ".", suffix = "_" + label.field;
    if (label.type == ColumnType::kNumber) {
      const auto found = outputs.find(prefix + "prediction");
      if (found == outputs.end() || RowWidth(found->second) != 1) return std::vector<Part>();
      parts.push_back({found->second, {"prediction" + suffix}});
      continue;
    }
    if (const std::optional<Part> tags = PartForTags(outputs, prefix, suffix, label);
        tags && label.type == ColumnType::kTags) {
      parts.push_back(*tags);
      continue;
    }
    SCULL_ASSIGN_OR_RETURN(const std::optional<Tensor> found,
                           ProbabilitiesIn(outputs, prefix, label.vocabulary.size()));
    if (!found) return std::vector<Part>();
    parts.push_back({*found, ClassHeadings(suffix, *found, label.vocabulary), &label.vocabulary});
  }
  return parts;
}

absl::StatusOr<std::vector<PredictionTable::Part>> PredictionTable::PartsOf(
    const TensorMap& outputs, std::vector<std::string>& left_out) const {
  SCULL_ASSIGN_OR_RETURN(std::vector<Part> parts, PartsByLabel(outputs));
  if (!parts.empty()) return parts;
  if (const std::optional<Part> tags = tags_ ? PartForTags(outputs, "", "", *tags_) : std::nullopt)
    return std::vector<Part>{*tags};
  SCULL_ASSIGN_OR_RETURN(const std::optional<Tensor> found,
                         ProbabilitiesIn(outputs, "", class_names_.size()));
  if (found) {
    left_out = OtherOutputs(outputs, *found);
    return std::vector<Part>{{*found, ClassHeadings("", *found, class_names_), &class_names_}};
  }
  for (const auto& [name, tensor] : outputs) {
    // An imported model also has them under its file's own name.
    if (!number_labels_.empty() && outputs.contains("prediction") && name != "prediction") continue;
    const int64_t width = RowWidth(tensor);
    const bool has_labels = name == "prediction" && width == std::ssize(number_labels_);
    Part& part = parts.emplace_back(Part{tensor});
    for (int64_t i = 0; i < width; ++i) {
      const std::string suffix = has_labels ? number_labels_[i] : Text(i);
      part.headings.push_back(width == 1 ? name : Text(name, "_", suffix));
    }
  }
  // A fine-tuned model's ONNX file has only the output of the file that it came from.
  if (const Tensor scores = parts.size() == 1 ? parts[0].values : Tensor();
      !tags_ && scores.rank() == 2 && class_names_.size() > 1 &&
      RowWidth(scores) == std::ssize(class_names_))
    parts.push_back({scores, {"prediction"}, &class_names_, /*shows_values=*/false});
  return parts;
}

absl::StatusOr<TableRows> PredictionTable::RowsOf(const Batch& batch,
                                                  const TensorMap& outputs) const {
  for (const auto& [name, tensor] : outputs) {
    if (tensor.rank() > 0 && tensor.dims()[0] == batch.size()) continue;
    return InvalidArgument("the output '", name, "' is ", tensor, " for ", batch.size(),
                           " rows, so it has no place in a table; use 'scull run'");
  }
  if (!series_and_time_.empty()) return RowsOfForecasts(batch, outputs);
  if (labels_words_) return RowsOfWords(batch, outputs);
  TableRows table;
  SCULL_ASSIGN_OR_RETURN(const std::vector<Part> parts, PartsOf(outputs, table.left_out));
  table.headings = Headings(batch, parts);
  std::vector<TableCell>& cells = table.cells;
  for (int64_t row = 0; row < batch.size(); ++row) {
    StartRow(batch, row, cells);
    for (const auto& [values, headings, classes, shows_values, tag_separator] : parts) {
      if (tag_separator) {
        cells.push_back(TextCell(JoinTags(LikelyTags(values, row, *classes), *tag_separator)));
      } else if (classes != nullptr) {
        cells.push_back(TextCell(ClassName(*classes, LikeliestClass(values, row))));
      }
      const int64_t width = shows_values ? RowWidth(values) : 0;
      for (int64_t i = 0; i < width; ++i) cells.push_back(NumberCell(values, row * width + i));
    }
  }
  return table;
}

bool PredictionTable::HasKeptColumns(const Batch& batch) const {
  return std::ranges::any_of(kept_,
                             [&](const std::string& name) { return batch.kept.contains(name); });
}

void PredictionTable::StartRow(const Batch& batch, int64_t row,
                               std::vector<TableCell>& cells) const {
  if (!HasKeptColumns(batch)) cells.push_back(NumberCell(Text(batch.source_rows[row])));
  for (const std::string& name : kept_) {
    if (batch.kept.contains(name))
      cells.push_back({TableCell::Kind::kKept, batch.kept.at(name)[row]});
  }
}

absl::StatusOr<TableRows> PredictionTable::RowsOfWords(const Batch& batch,
                                                       const TensorMap& outputs) const {
  TableRows table{Headings(batch, {{.headings = {"word", "prediction", "probability"}}})};
  for (int64_t row = 0; row < batch.size(); ++row) {
    SCULL_ASSIGN_OR_RETURN(const std::vector<LabelledWord> words, LabelWords(batch, outputs, row));
    for (const auto& [word, label, probability] : words) {
      StartRow(batch, row, table.cells);
      table.cells.push_back(TextCell(word));
      table.cells.push_back(TextCell(ClassName(class_names_, label)));
      table.cells.push_back(NumberCell(label < 0 ? "" : Text(probability)));
    }
  }
  return table;
}

absl::StatusOr<TableRows> PredictionTable::RowsOfForecasts(const Batch& batch,
                                                           const TensorMap& outputs) const {
  TableRows table;
  for (const std::string& name : series_and_time_) table.headings.push_back(TextCell(name));
  table.headings.push_back(TextCell("prediction"));
  const auto found = outputs.find("prediction");
  for (int64_t row = 0; row < batch.size(); ++row) {
    const std::vector<std::string> times =
        absl::StrSplit(batch.kept.at(kForecastTimesKey)[row], ',');
    const int64_t horizon = std::ssize(times);
    if (found == outputs.end() || RowWidth(found->second) != horizon)
      return InvalidArgument("the model has no output 'prediction' with a value for each step");
    for (int64_t step = 0; step < horizon; ++step) {
      for (size_t i = 0; i + 1 < series_and_time_.size(); ++i)
        table.cells.push_back(TextCell(batch.kept.at(series_and_time_[i])[row]));
      table.cells.push_back(TextCell(times[step]));
      table.cells.push_back(NumberCell(found->second, row * horizon + step));
    }
  }
  return table;
}

std::vector<TableCell> PredictionTable::Headings(const Batch& batch,
                                                 const std::vector<Part>& parts) const {
  std::vector<TableCell> headings;
  if (!HasKeptColumns(batch)) headings.push_back(TextCell("row"));
  for (const std::string& name : kept_) {
    if (batch.kept.contains(name)) headings.push_back({TableCell::Kind::kKept, name});
  }
  for (const Part& part : parts) {
    for (const std::string& heading : part.headings) headings.push_back(TextCell(heading));
  }
  return headings;
}

}  // namespace scull
