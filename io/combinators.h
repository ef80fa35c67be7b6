// Datasets made from datasets. Each is immutable, streams, and resumes exactly.
//
// Those that return a new order ignore BatchOptions::shuffle themselves, and pass it on to their
// sources. To resume they read again up to the position: from its epoch's start if they know their
// row count, and otherwise from the start of the run.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/io/dataset.h"
#include "scull/io/datasets/example.h"

namespace scull {

// Gives the next row, or no value after the last.
using ExampleSource = std::function<absl::StatusOr<std::optional<Example>>()>;

// Rows from your own code. `open` is called for each epoch, and may be on any thread. A field with
// kAnyLength among its sizes is padded with zeros to its batch's longest.
DatasetPtr Generate(std::vector<Field> fields,
                    std::function<absl::StatusOr<ExampleSource>(int64_t epoch)> open);

// Changes whole batches, and must keep their rows. It is tried on the first row, to learn the
// fields; an axis that has the size of a source's kAnyLength axis there is taken to be that axis.
absl::StatusOr<DatasetPtr> Map(DatasetPtr source,
                               std::function<absl::StatusOr<TensorMap>(TensorMap batch)> change);

DatasetPtr Filter(DatasetPtr source, std::function<bool(const Example& row)> keeps);

// Draws each row at random from a buffer of the next `buffer_rows`, by BatchOptions::seed and
// epoch.
absl::StatusOr<DatasetPtr> Shuffle(DatasetPtr source, int64_t buffer_rows);

// Rows `index`, `index + count` and so on of each epoch.
absl::StatusOr<DatasetPtr> Shard(DatasetPtr source, int64_t count, int64_t index);

// Takes `run` rows from each source in turn, until all have ended. They need the same fields.
absl::StatusOr<DatasetPtr> Interleave(std::vector<DatasetPtr> sources, int64_t run = 1);

// An epoch is `count` of the source's.
absl::StatusOr<DatasetPtr> Repeat(DatasetPtr source, int64_t count);

// Each row is `size` of the source's, along a new first axis. An epoch's last few are dropped.
// Batches for a model need none of this: Dataset::Open makes them.
absl::StatusOr<DatasetPtr> Batched(DatasetPtr source, int64_t size);

// Changes how the kAnyLength axes are padded in a batch.
absl::StatusOr<DatasetPtr> Padded(DatasetPtr source, Padding padding);

// Reads the source ahead on a thread of its own, as BatchOptions::prefetch does.
DatasetPtr Prefetched(DatasetPtr source);

}  // namespace scull
