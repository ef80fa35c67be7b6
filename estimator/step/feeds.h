// These functions turn a batch of data into a program's feeds, and trace the errors of a run back
// to a row of the data.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scull/executor/executor.h"
#include "scull/io/dataset.h"

namespace scull {

// Whether every tensor is an input of the program, with the right element type.
bool AreFeeds(const Program& program, const TensorMap& batch);

// The tensors that are inputs, converted to the inputs' element types. Refuses a conversion that
// would change a value by more than rounding from float64 to float32.
absl::StatusOr<TensorMap> ToFeeds(const Program& program, const TensorMap& batch);

// Executor::Run on a batch, which is copied only if it must be.
template <typename MaybeConstScope>
absl::StatusOr<std::vector<Tensor>> RunOnBatch(const Executor& executor, const Program& program,
                                               const TensorMap& batch,
                                               const std::vector<std::string>& fetches,
                                               MaybeConstScope& scope) {
  if (AreFeeds(program, batch)) return executor.Run(program, batch, fetches, scope);
  SCULL_ASSIGN_OR_RETURN(const TensorMap feeds, ToFeeds(program, batch));
  return executor.Run(program, feeds, fetches, scope);
}

// For a failed run that blames no row: blames the first infinity or NaN among the inputs, if any.
absl::Status WithNonFiniteInput(const absl::Status& status, const Program& program,
                                const TensorMap& batch);

// If `status` blames a row of the batch, adds where that row is in `data`, such as "the data".
absl::Status WithSourceRow(const absl::Status& status, const Batch& batch, const char* data);

// Visits one epoch in order. Refuses data with no rows.
absl::Status ForEachBatch(const Dataset& data, int64_t batch_size,
                          const std::function<absl::Status(const Batch&)>& visit,
                          BatchPart part = {});

}  // namespace scull
