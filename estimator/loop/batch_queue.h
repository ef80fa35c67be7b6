// A BatchQueue reads the training data one step ahead of the train loop, so that the loop knows
// which step is its last. A step takes several batches if the model accumulates gradients. Batches
// at the end that are too few for a step are never handed out, since they would move running
// statistics after the last step's checkpoint and evaluation.
#pragma once

#include <deque>

#include "scull/estimator/run_config.h"

namespace scull {

// Its arguments must outlive it. Every rank must make the same calls, and gets its own rows.
class BatchQueue {
 public:
  BatchQueue(const Trainer& trainer, const RunConfig& config)
      : trainer_(trainer), config_(config) {}

  // Starts at the `position` of an earlier batch, or at 0, and reads the first step's batches.
  absl::Status Open(const Dataset& data, int64_t position);
  // The next batch, or the error that reading it gave. The queue must not be AtEnd.
  absl::StatusOr<Batch> Take();
  // Call it after training on a batch. If that ended a step, it reads the next step's batches.
  void ReadAhead();

  // Between Take and ReadAhead: whether the step needs more batches than the one that was taken.
  bool HasMoreForStep() const { return !ahead_.empty(); }
  // Whether the run has had all its steps, by the data's epochs or by max_steps.
  bool AtEnd() const { return read_status_.ok() && ahead_.empty(); }

 private:
  const Trainer& trainer_;
  const RunConfig& config_;
  std::unique_ptr<BatchIterator> batches_;
  std::deque<Batch> ahead_;   // What the current step still needs.
  absl::Status read_status_;  // An error waits here until the step that needs the batch.
};

}  // namespace scull
