#include "scull/estimator/loop/evaluation_sets.h"

#include "scull/estimator/step/feeds.h"

namespace scull {

EvaluationSets::EvaluationSets(const Trainer& trainer, const RunConfig& config, const Dataset* main,
                               int64_t batch_size)
    : trainer_(trainer), team_(config.ranks), batch_size_(batch_size) {
  if (main != nullptr) sets_.emplace_back("", main);
  for (const auto& [name, data] : config.eval_sets) sets_.emplace_back(name, data.get());
}

absl::Status EvaluationSets::TryFirstBatches() const {
  for (const auto& [name, data] : sets_) {
    const std::string subject = name.empty() ? "the evaluation data" : Text("the set '", name, "'");
    SCULL_RETURN_IF_ERROR(team_.Together(WithContext(TryFirstBatch(*data), subject)));
  }
  return {};
}

absl::Status EvaluationSets::TryFirstBatch(const Dataset& data) const {
  const int64_t rows = BatchPart{0, team_.size()}.End(batch_size_);  // The most that a rank gets.
  SCULL_ASSIGN_OR_RETURN(const auto batches, data.Open({.batch_size = rows}));
  SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> first, batches->Next());
  if (!first) return InvalidArgument("it has no rows");
  return WithSourceRow(trainer_.Evaluate(first->tensors).status(), *first, "the data");
}

absl::StatusOr<Evaluation> EvaluationSets::Evaluate(const Set& set) {
  const auto& [name, data] = set;
  const bool is_known = latest_.contains(data) && latest_[data].step == trainer_.step();
  absl::StatusOr<Evaluation> done =
      is_known ? latest_[data] : trainer_.EvaluateTogether(*data, batch_size_);
  if (!done.ok()) {
    const std::string subject = name.empty() ? "" : Text(" '", name, "'");
    return WithContext(done.status(),
                       Text("after step ", trainer_.step(), ": evaluating", subject));
  }
  done->set = name;
  latest_[data] = *done;
  return done;
}

}  // namespace scull
