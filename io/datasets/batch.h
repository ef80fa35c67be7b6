// These are the forms in which rows leave a dataset. An Example is one row, a Batch is several as
// tensors, and a BatchIterator gives one batch after another. Dataset::Open (dataset.h) makes the
// iterators.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scull/framework/tensor.h"

namespace scull {

// One row: a tensor for each field, without the batch axis.
using Example = TensorMap;

// How rows of different lengths are filled up to make a batch.
struct Padding {
  // The value that each field is padded with; 0 for a field that is not listed.
  std::map<std::string, double> values;
  // Lengths are rounded up to a multiple of this, since each new length compiles a plan.
  int64_t multiple = 1;
};

// A batch never spans two epochs, so an epoch's last may be short. Only a part of one can be empty.
struct Batch {
  // A tensor for each field, with the rows along the first axis.
  TensorMap tensors;
  // Where each row stands in the original data, from 0.
  Ints source_rows;
  // Counted from 0.
  int64_t epoch = 0;
  // The examples consumed over all epochs, this batch's and any dropped before it included.
  // Opening there continues with the next row, whatever the batch size.
  int64_t position = 0;
  // Text that goes with each row but not into the model, such as an id.
  std::map<std::string, std::vector<std::string>> kept;
  // How many rows the whole batch has, if this is only a part of it; otherwise 0.
  int64_t whole_size = 0;

  int64_t size() const { return static_cast<int64_t>(source_rows.size()); }
};

// Not thread-safe. It may outlive its dataset, and its batches may outlive it.
class BatchIterator {
 public:
  virtual ~BatchIterator() = default;
  // Gives no value at the end, and from then on. After an error, open the dataset again.
  virtual absl::StatusOr<std::optional<Batch>> Next() = 0;
};

// Reading batches ahead of their use stops at either of these limits, but never below two batches.
inline constexpr size_t kPrefetchBatches = 64;
inline constexpr size_t kPrefetchBytes = size_t{8} << 20;

}  // namespace scull
