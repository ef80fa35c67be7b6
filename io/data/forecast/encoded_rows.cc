#include "scull/io/data/forecast/encoded_rows.h"

#include <algorithm>
#include <cstring>
#include <set>

namespace scull {

std::vector<const Column*> PastColumns(const Forecast& forecast,
                                       const std::vector<Column>& features) {
  const std::set<std::string> names(forecast.past.begin(), forecast.past.end());
  std::vector<const Column*> columns;
  for (const Column& feature : features) {
    const bool is_number = feature.type == ColumnType::kNumber && feature.field == kNumbersField;
    if (is_number && names.contains(feature.name)) columns.push_back(&feature);
  }
  return columns;
}

std::vector<size_t> PlacesAmongNumbers(const std::vector<const Column*>& columns,
                                       const std::vector<Column>& features) {
  std::vector<size_t> places;
  size_t place = 0;
  for (const Column& feature : features) {
    if (places.size() < columns.size() && columns[places.size()] == &feature)
      places.push_back(place);
    if (feature.field == kNumbersField) place += feature.values.size();
  }
  return places;
}

Preprocessing PreprocessingOfRows(const Preprocessing& preprocessing) {
  Preprocessing rows{.features = preprocessing.features};
  std::ranges::copy(preprocessing.forecast->known, std::back_inserter(rows.features));
  rows.features.push_back(preprocessing.labels[0]);
  rows.features.back().field = kHistoryField;
  return rows;
}

size_t EncodedRows::Values::row_bytes() const {
  return ElementCount(field.row_dims) * SizeOf(field.dtype);
}

float EncodedRows::Values::At(int64_t row, size_t place) const {
  float value = 0;
  std::memcpy(&value, Row(row) + place * sizeof(float), sizeof(float));
  return value;
}

absl::Status EncodedRows::Append(const Dataset& rows) {
  // What a row takes in its Series, and as the end of a window.
  constexpr int64_t kIndexBytes = 48;
  constexpr int64_t kBatchRows = 1024;
  size_ += rows.row_count().value_or(0);
  int64_t row_bytes = kIndexBytes;
  for (const Field& field : rows.fields()) {
    const Values& values = by_field_.try_emplace(field.name, Values{field}).first->second;
    row_bytes += static_cast<int64_t>(values.row_bytes());
  }
  if (size_ > kMaxForecastBytes / row_bytes) {
    return absl::ResourceExhaustedError(
        Text("a forecast holds its rows in memory, and ", size_, " rows of ", row_bytes,
             " bytes are over its limit of 4 GiB; use fewer rows, or list columns in data.ignore"));
  }
  for (auto& [name, values] : by_field_) values.bytes.reserve(size_ * values.row_bytes());
  SCULL_ASSIGN_OR_RETURN(const auto batches, rows.Open({.batch_size = kBatchRows}));
  while (true) {
    SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> batch, batches->Next());
    if (!batch) return {};
    for (auto& [name, values] : by_field_) {
      const Tensor& part = batch->tensors.at(name);
      values.bytes.insert(values.bytes.end(), part.bytes(), part.bytes() + part.byte_size());
    }
  }
}

}  // namespace scull
