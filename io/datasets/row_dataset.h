// A dataset that is defined by the rows of each epoch, one at a time.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "scull/io/dataset.h"
#include "scull/io/datasets/example.h"

namespace scull {

struct SourceRow {
  Example example;
  int64_t source_row = 0;
  std::map<std::string, std::string> kept;
};

using RowReader = std::function<absl::StatusOr<std::optional<SourceRow>>()>;
// Of the options, only `shuffle` and `seed` matter.
using EpochOpener =
    std::function<absl::StatusOr<RowReader>(const BatchOptions& options, int64_t epoch)>;

// `sources` are the datasets that `open` reads.
DatasetPtr DatasetOfRows(std::vector<DatasetPtr> sources, std::vector<Field> fields,
                         std::optional<int64_t> row_count, EpochOpener open, Padding padding = {});

// For a dataset that is made from these. It is not complete, as it does not say how.
absl::StatusOr<DataFingerprint> FingerprintOfSources(const std::vector<DatasetPtr>& sources);

// One epoch of any dataset. Its order may not be that of the same epoch of Dataset::Open.
absl::StatusOr<RowReader> ReadEpoch(const Dataset& data, const BatchOptions& options,
                                    int64_t epoch);

// The rows along a new first axis. Refuses one that does not fit its field.
absl::StatusOr<TensorMap> Stacked(const std::vector<Field>& fields,
                                  const std::vector<SourceRow>& rows, const Padding& padding);

}  // namespace scull
