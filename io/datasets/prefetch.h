// Reading batches ahead of their use.
#pragma once

#include <cstddef>
#include <memory>

#include "scull/io/dataset.h"

namespace scull {

// Reading ahead stops at either limit, but never below two batches.
inline constexpr size_t kPrefetchBatches = 64;
inline constexpr size_t kPrefetchBytes = size_t{8} << 20;

// Yields what `source` would, its error included, from a background thread that wakes only when
// half of what it read has been used. Destruction waits for at most one batch.
absl::StatusOr<std::unique_ptr<BatchIterator>> Prefetch(std::unique_ptr<BatchIterator> source);

}  // namespace scull
