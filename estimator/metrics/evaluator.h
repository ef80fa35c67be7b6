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

  // Call one of these, once. They read the rows a second time if a metric asks for that.
  absl::Status Add(const TensorMap& batch);
  // The ranks share each batch, and all end with the whole totals.
  absl::Status Add(const Dataset& data, int64_t batch_size, const Team& team = Team());
  // Refuses an evaluation of no rows.
  absl::StatusOr<Evaluation> Finish(int64_t step) const;

 private:
  struct Total {
    Ints dims;
    std::vector<double> values;
    Ints batch_sizes;  // If the values are gathered, how many each batch added.
  };

  // What the program gives for one batch.
  struct Fetched {
    std::vector<Tensor> totalled;  // The statistics and gathered values of all metrics in turn.
    std::map<std::string, std::vector<Tensor>> reread;  // By metric.
    int64_t rows = 0;
  };
  using Visit = std::function<absl::Status(const TensorMap& batch)>;
  // Visits each of this rank's batches.
  using Reading = std::function<absl::Status(const Visit& visit)>;

  absl::Status Read(const Reading& reading, const Team& team);
  absl::StatusOr<Fetched> Run(const TensorMap& batch) const;
  // Adds the statistics, and appends the gathered rows.
  void AddTotals(const std::vector<Tensor>& statistics);
  absl::Status JoinRanks(const Team& team);
  // Appends the sums of its second reading to the totals of each metric that has one.
  absl::Status ReadAgain(const Reading& reading, const Team& team);
  absl::StatusOr<std::vector<Tensor>> BorrowTotals(const std::string& metric) const;

  const BuiltModel& model_;
  const Executor& executor_;
  const Scope& scope_;
  std::map<std::string, std::vector<Total>> totals_;  // Of each metric.
  int64_t examples_ = 0;
};

}  // namespace scull
