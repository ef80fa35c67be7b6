// The options of a Trainer are apart from trainer.h, so that the code which builds its programs can
// read them without depending on the Trainer.
#pragma once

#include "scull/executor/options.h"
#include "scull/io/dataset.h"
#include "scull/operators/standard_ops.h"

namespace scull {

struct TrainerOptions {
  // Keys the first weights and every other random value.
  int64_t seed = 0;
  ExecutorOptions executor = {};
  OpRegistry ops = StandardOps();
  // Runs each training batch in this many parts, to save memory. The update is the same within
  // rounding, but batch norm sees one part at a time, and dropout draws other masks.
  int64_t batch_parts = 1;
  // With several executor.ranks: batch norm takes its statistics over all their rows.
  bool sync_batch_norm = false;
  // Fields that only the evaluation data has. Without them, a model that reads one is built again
  // for each evaluation.
  std::vector<Field> eval_fields = {};
};

// The options of a Trainer's executor. Training works on many rows at once, where packed weights
// save little time, and its evaluations should not add a copy of a large model.
inline ExecutorOptions ExecutorOptionsForTraining(ExecutorOptions options) {
  constexpr size_t kPackedBytes = size_t{64} << 20;
  if (!options.passes.packed_bytes) options.passes.packed_bytes = kPackedBytes;
  return options;
}

}  // namespace scull
