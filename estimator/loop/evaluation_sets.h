// EvaluationSets holds the data that a run evaluates while it trains: the main set, which has no
// name and chooses the best model, and then the named ones of RunConfig::eval_sets.
#pragma once

#include "scull/estimator/run_config.h"
#include "scull/estimator/step/team.h"

namespace scull {

// Its arguments must outlive it. Every rank must make the same calls, and gets the same results.
class EvaluationSets {
 public:
  using Set = std::pair<std::string, const Dataset*>;  // With its name.

  // `main` may be null. `batch_size` counts the rows of all ranks.
  EvaluationSets(const Trainer& trainer, const RunConfig& config, const Dataset* main,
                 int64_t batch_size);

  const std::vector<Set>& all() const { return sets_; }

  // Evaluates one batch of each set, so that data which cannot work fails before any training.
  absl::Status TryFirstBatches() const;
  // Evaluates one of all() at the trainer's step. Data that is in two sets is read only once.
  absl::StatusOr<Evaluation> Evaluate(const Set& set);
  // Call it when the trainer gets other weights without making a step.
  void ForgetResults() { latest_.clear(); }

 private:
  absl::Status TryFirstBatch(const Dataset& data) const;

  const Trainer& trainer_;
  const Team team_;
  const int64_t batch_size_;
  std::vector<Set> sets_;
  std::map<const Dataset*, Evaluation> latest_;
};

}  // namespace scull
