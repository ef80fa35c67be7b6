// These functions make datasets from other datasets, or from your own code. Each result is
// immutable, streams its rows, and resumes exactly.
//
// None of them shuffles because of BatchOptions::shuffle; they pass that option on to their
// sources. To resume, those that work row by row read again up to the position: from the start of
// its epoch if they know their row count, and otherwise from the start of the run.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "scull/io/dataset.h"

namespace scull {

// Gives the next row, or no value after the last.
using ExampleSource = std::function<absl::StatusOr<std::optional<Example>>()>;

// Takes its rows from your own code. `open` is called for each epoch, on any thread. A field with
// kAnyLength among its sizes is padded with zeros to the longest row of its batch.
DatasetPtr Generate(std::vector<Field> fields,
                    std::function<absl::StatusOr<ExampleSource>(int64_t epoch)> open);

// Passes each whole batch through `change`, which must keep the number of rows. It is tried once on
// the first row, to learn the new fields. If a result there has the size of one of the source's
// kAnyLength axes, on the same axis, that axis of the result is taken to be of any length too.
absl::StatusOr<DatasetPtr> Map(DatasetPtr source,
                               std::function<absl::StatusOr<TensorMap>(TensorMap batch)> change);

DatasetPtr Filter(DatasetPtr source, std::function<bool(const Example& row)> keeps);

// Draws each row at random from a buffer of the next `buffer_rows`. The order depends on
// BatchOptions::seed and the epoch.
absl::StatusOr<DatasetPtr> Shuffle(DatasetPtr source, int64_t buffer_rows);

// Rows `index`, `index + count` and so on of each epoch.
absl::StatusOr<DatasetPtr> Shard(DatasetPtr source, int64_t count, int64_t index);

// Takes `run` rows from each source in turn, until all have ended. They need the same fields.
absl::StatusOr<DatasetPtr> Interleave(std::vector<DatasetPtr> sources, int64_t run = 1);

// Makes one epoch of `count` epochs of the source.
absl::StatusOr<DatasetPtr> Repeat(DatasetPtr source, int64_t count);

// Stacks every `size` rows of the source into one row, along a new first axis, and drops those left
// at the end of an epoch. This is not needed for a model's batches, which Dataset::Open makes.
absl::StatusOr<DatasetPtr> Batched(DatasetPtr source, int64_t size);

// Changes how the kAnyLength axes are padded in a batch.
absl::StatusOr<DatasetPtr> Padded(DatasetPtr source, Padding padding);

// Reads the source ahead on a thread of its own, as BatchOptions::prefetch does.
DatasetPtr Prefetched(DatasetPtr source);

}  // namespace scull
