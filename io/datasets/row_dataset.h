// Makes a Dataset from a function that reads an epoch one row at a time. Batching, padding and
// resuming are done here once, so that each combinator only has to say which row comes next.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "scull/io/dataset.h"

namespace scull {

// One row, with what Batch::source_rows and Batch::kept hold for it.
struct SourceRow {
  Example example;
  int64_t source_row = 0;
  std::map<std::string, std::string> kept;
};

// Gives the next row of one epoch, or no value after the last.
using RowReader = std::function<absl::StatusOr<std::optional<SourceRow>>()>;
// Of the options, only `shuffle` and `seed` matter.
using EpochOpener =
    std::function<absl::StatusOr<RowReader>(const BatchOptions& options, int64_t epoch)>;

// `sources` are the datasets that `open` reads; they make the fingerprint.
DatasetPtr DatasetOfRows(std::vector<DatasetPtr> sources, std::vector<Field> fields,
                         std::optional<int64_t> row_count, EpochOpener open, Padding padding = {});

// The fingerprint of a dataset that is made from these. It is never marked complete, because it
// does not cover what is done to their rows.
absl::StatusOr<DataFingerprint> FingerprintOfSources(const std::vector<DatasetPtr>& sources);

// Reads one epoch of any dataset. Its order may differ from that of the same epoch in
// Dataset::Open.
absl::StatusOr<RowReader> ReadEpoch(const Dataset& data, const BatchOptions& options,
                                    int64_t epoch);

// Stacks the rows along a new first axis. Refuses one that does not fit its field.
absl::StatusOr<TensorMap> Stacked(const std::vector<Field>& fields,
                                  const std::vector<SourceRow>& rows, const Padding& padding);

}  // namespace scull
