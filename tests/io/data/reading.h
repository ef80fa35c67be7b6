// Raw data read to its end.
#pragma once

#include <string>
#include <vector>

#include "scull/io/data/fit.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {

inline absl::StatusOr<FittedData> FitFile(const std::string& path, const FitOptions& options,
                                          const CsvOptions& csv = {}) {
  SCULL_ASSIGN_OR_RETURN(
      const RawData data,
      RawData::Open({path}, {csv, options.labels.empty() ? "" : options.labels[0]}));
  return Fit(data, options);
}

inline absl::StatusOr<Batch> AllRows(const RawData& data, const Preprocessing& preprocessing,
                                     DataUse use = DataUse::kEvaluation,
                                     const BatchOptions& options = {1 << 20}) {
  SCULL_ASSIGN_OR_RETURN(const Encoder encoder, Encoder::Create(preprocessing));
  SCULL_ASSIGN_OR_RETURN(const auto dataset, encoder.Encode(data, use));
  SCULL_ASSIGN_OR_RETURN(const auto batches, dataset->Open(options));
  SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> batch, batches->Next());
  return batch.value_or(Batch());
}

template <typename T>
std::vector<T> Elements(const Batch& batch, const std::string& field) {
  const std::span<const T> values = batch.tensors.at(field).data<T>();
  return {values.begin(), values.end()};
}

}  // namespace scull
