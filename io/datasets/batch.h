#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scull/framework/tensor.h"

namespace scull {

// Never empty as a whole, and never from two epochs, so an epoch's last batch may be short.
struct Batch {
  // One for each field, with the rows along the first axis.
  TensorMap tensors;
  // Where each row stands in the original data, from 0.
  Ints source_rows;
  // From 0.
  int64_t epoch = 0;
  // The examples consumed over all epochs, this batch's and any dropped before it included.
  // Opening there continues with the next row, whatever the batch size.
  int64_t position = 0;
  // Text that goes with each row but not into the model, such as an id.
  std::map<std::string, std::vector<std::string>> kept;
  // The rows of the whole batch, if this is a part of it; otherwise 0.
  int64_t whole_size = 0;

  int64_t size() const { return static_cast<int64_t>(source_rows.size()); }
};

// For one thread at a time. It may outlive its dataset, and its batches may outlive it.
class BatchIterator {
 public:
  virtual ~BatchIterator() = default;
  // No value at the end, and from then on. After an error, open the dataset again.
  virtual absl::StatusOr<std::optional<Batch>> Next() = 0;
};

// Reading batches ahead of their use stops at either of these limits, but never below two batches.
inline constexpr size_t kPrefetchBatches = 64;
inline constexpr size_t kPrefetchBytes = size_t{8} << 20;

}  // namespace scull
