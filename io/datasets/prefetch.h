// Reads batches ahead of their use, on a thread of its own. This is BatchOptions::prefetch.
#pragma once

#include <cstddef>
#include <memory>

#include "scull/io/datasets/batch.h"

namespace scull {

// Yields what `source` would, its error included, from a background thread that wakes only when
// half of what it read has been used. Destruction waits for at most one batch.
absl::StatusOr<std::unique_ptr<BatchIterator>> Prefetch(std::unique_ptr<BatchIterator> source);

}  // namespace scull
