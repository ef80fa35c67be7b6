#include "scull/estimator/config/review/input_columns.h"

#include <algorithm>
#include <map>
#include <set>

#include "scull/io/data/raw_data.h"

namespace scull {
namespace {

ColumnSummary SummaryOf(const Column& column, const char* role) {
  return {column.name, role, Describe(column)};
}

// The fields that the column would fill if it were the only one. Asking the encoder keeps all
// knowledge of the types of columns out of this file.
absl::StatusOr<std::vector<Field>> FieldsOfAlone(const Column& column) {
  SCULL_ASSIGN_OR_RETURN(const Encoder encoder, Encoder::Create({.features = {column}}, 1));
  const RawRow empty_row = {{column.name, ""}};
  SCULL_ASSIGN_OR_RETURN(const auto rows,
                         encoder.Encode(RawData::FromRows({empty_row}), DataUse::kPrediction));
  return rows->fields();
}

int64_t LastSize(const Ints& dims) { return dims.empty() ? 1 : dims.back(); }

// A forecast also reads the label's own past, the past of some features, and the calendar.
void AddWindowParts(const Preprocessing& preprocessing, std::vector<InputColumn>& columns) {
  const Forecast& forecast = *preprocessing.forecast;
  int64_t place = 0;
  for (const Column* feature : PastColumns(forecast, preprocessing.features)) {
    columns[feature - preprocessing.features.data()].parts.push_back(
        {.field = kPastField, .is_whole = false, .start = place++, .width = 1});
  }
  columns.push_back({Text(preprocessing.labels[0].name, " (its past)"), {{kHistoryField}}});
  if (!forecast.calendar.empty()) columns.push_back({"the calendar", {{kCalendarField}}});
}

std::vector<Column> KnownColumns(const Preprocessing& preprocessing) {
  return preprocessing.forecast ? preprocessing.forecast->known : std::vector<Column>();
}

void RotatePart(const Tensor& from, const FieldPart& part, int64_t distance, Tensor& to) {
  const int64_t rows = from.dims()[0];
  const size_t row_bytes = from.byte_size() / rows, element = SizeOf(from.dtype());
  // A row consists of lines along its last axis, and the part lies at the same place in each.
  const size_t line_bytes = part.is_whole ? row_bytes : LastSize(from.dims()) * element;
  const size_t part_bytes = part.is_whole ? row_bytes : part.width * element;
  std::byte* const written = to.mutable_bytes();
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* const source = from.bytes() + (row + distance) % rows * row_bytes;
    for (size_t at = part.start * element; at < row_bytes; at += line_bytes)
      std::copy_n(source + at, part_bytes, written + row * row_bytes + at);
  }
}

}  // namespace

std::vector<ColumnSummary> SummarizeColumns(const Preprocessing& preprocessing,
                                            const std::vector<std::string>& columns) {
  std::vector<ColumnSummary> summaries, features;
  std::set<std::string> used;
  for (const Column& label : preprocessing.labels) {
    summaries.push_back(SummaryOf(label, "label"));
    used.insert(label.name);
  }
  for (const Column& feature : preprocessing.features) {
    features.push_back(SummaryOf(feature, "feature"));
    used.insert(feature.name);
    used.insert(feature.partners.begin(), feature.partners.end());
  }
  if (preprocessing.forecast) {
    for (const Column* past : PastColumns(*preprocessing.forecast, preprocessing.features))
      features[past - preprocessing.features.data()].description += "; seen over the window";
  }
  for (const Column& known : KnownColumns(preprocessing)) {
    features.push_back(SummaryOf(known, "feature"));
    features.back().description += "; known in advance";
    used.insert(known.name);
  }
  for (const std::string& name : preprocessing.kept) {
    if (used.insert(name).second) summaries.push_back({name, "kept", "copied to the predictions"});
  }
  for (const auto& [name, reason] : preprocessing.left_out) {
    if (used.insert(name).second) summaries.push_back({name, "left out", reason});
  }
  for (const std::string& name : columns) {
    if (!used.contains(name)) summaries.push_back({name, "left out", ""});
  }
  std::ranges::move(features, std::back_inserter(summaries));
  return summaries;
}

absl::StatusOr<std::vector<InputColumn>> FindInputColumns(const Preprocessing& preprocessing,
                                                          const std::vector<Field>& fields) {
  // Columns that share a field lie side by side on its last axis, in the order of the features.
  struct Use {
    int64_t columns = 0, width = 0;
  };
  std::map<std::string, Use> uses;
  std::vector<InputColumn> columns;
  std::vector<Column> features = preprocessing.features;
  std::ranges::move(KnownColumns(preprocessing), std::back_inserter(features));
  for (const Column& feature : features) {
    SCULL_ASSIGN_OR_RETURN(const std::vector<Field> own_fields, FieldsOfAlone(feature));
    InputColumn& column = columns.emplace_back(InputColumn{feature.name});
    for (const Field& field : own_fields) {
      Use& use = uses[field.name];
      const int64_t width = LastSize(field.row_dims);
      column.parts.push_back({.field = field.name, .start = use.width, .width = width});
      ++use.columns;
      use.width += width;
    }
  }
  std::map<std::string, int64_t> widths;
  for (const Field& field : fields) widths[field.name] = LastSize(field.row_dims);
  for (InputColumn& column : columns) {
    for (FieldPart& part : column.parts) {
      const Use& use = uses[part.field];
      part.is_whole = use.columns == 1;
      if (!widths.contains(part.field) || (!part.is_whole && widths[part.field] != use.width))
        return InvalidArgument("the column '", column.name, "' has no place of its own in a batch");
    }
  }
  if (preprocessing.forecast) AddWindowParts(preprocessing, columns);
  return columns;
}

TensorMap WithColumnsRotated(const TensorMap& batch, std::span<const InputColumn> columns,
                             int64_t distance) {
  TensorMap rotated = batch;
  for (const InputColumn& column : columns) {
    for (const FieldPart& part : column.parts)
      RotatePart(batch.at(part.field), part, distance, rotated.at(part.field));
  }
  return rotated;
}

}  // namespace scull
