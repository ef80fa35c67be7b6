// An Evaluator runs a model's evaluation program on batches, and adds up each metric's statistics
// over those batches and over the ranks.
#pragma once

#include <cstdint>
#include <vector>

#include "scull/estimator/step/built_model.h"
#include "scull/estimator/step/team.h"
#include "scull/executor/executor.h"

namespace scull {

// It serves one evaluation. Its arguments must outlive it.
class Evaluator {
 public:
  Evaluator(const BuiltModel& model, const Executor& executor, const Scope& scope)
      : model_(model), executor_(executor), scope_(scope) {}

  absl::Status Add(const TensorMap& batch);
  // The ranks share each batch, and all end with the whole totals.
  absl::Status Add(const Dataset& data, int64_t batch_size, const Team& team = Team());
  // Refuses an evaluation of no rows.
  absl::StatusOr<Evaluation> Finish(int64_t step) const;

 private:
  struct Total {
    Ints dims;
    std::vector<double> values;
  };

  // Adds the statistics, and appends the gathered rows. They come in the order of the model's
  // fetches.
  void AddTotals(const std::vector<Tensor>& statistics);
  absl::Status JoinRanks(const Team& team);

  const BuiltModel& model_;
  const Executor& executor_;
  const Scope& scope_;
  std::map<std::string, std::vector<Total>> totals_;  // Of each metric.
  int64_t examples_ = 0;
};

}  // namespace scull
