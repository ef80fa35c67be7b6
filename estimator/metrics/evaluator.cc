#include "scull/estimator/metrics/evaluator.h"

#include <algorithm>

#include "scull/estimator/step/feeds.h"

namespace scull {

absl::Status Evaluator::Add(const TensorMap& batch) {
  if (model_.metrics.empty()) {
    return InvalidArgument("the model function gives no loss and no metric in eval mode");
  }
  SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> statistics,
                         RunOnBatch(executor_, model_.main, batch, model_.fetches, scope_));
  AddTotals(statistics);
  const auto input = std::ranges::find_if(batch, [this](const auto& entry) {
    return model_.main.FindVar(entry.first) != nullptr && entry.second.rank() > 0;
  });
  if (input != batch.end()) examples_ += input->second.dims()[0];
  return absl::OkStatus();
}

void Evaluator::AddTotals(const std::vector<Tensor>& statistics) {
  auto next = statistics.begin();
  for (const auto& [name, metric] : model_.metrics) {
    std::vector<Total>& totals = totals_[name];
    totals.resize(metric.statistic_count + metric.gathered_count);
    for (size_t i = 0; i < totals.size(); ++i, ++next) {
      auto& [dims, values] = totals[i];
      const bool joins = i >= metric.statistic_count;
      const size_t first = joins ? values.size() : 0, size = next->size();
      const int64_t earlier_rows = joins && !dims.empty() ? dims[0] : 0;
      dims = next->dims();
      if (joins) dims[0] += earlier_rows;
      values.resize(first + size);
      for (size_t at = 0; at < size; ++at) values[first + at] += next->At(static_cast<int64_t>(at));
    }
  }
}

absl::Status Evaluator::Add(const Dataset& data, int64_t batch_size, const Team& team) {
  SCULL_RETURN_IF_ERROR(team.Together(ForEachBatch(
      data, batch_size, [this](const Batch& batch) { return Add(batch.tensors); }, team.part())));
  return team.size() > 1 ? JoinRanks(team) : absl::OkStatus();
}

// Replaces this rank's totals by those of all ranks. Every rank adds them in the same order, and so
// gets the same bits.
absl::Status Evaluator::JoinRanks(const Team& team) {
  TensorMap own;
  for (const auto& [name, totals] : std::exchange(totals_, {})) {
    for (const auto& [dims, values] : totals) {
      const std::string place = Text(own.size());
      SCULL_ASSIGN_OR_RETURN(own[place], Tensor::FromValues(dims, values));
    }
  }
  SCULL_ASSIGN_OR_RETURN(const Ints examples, team.Gather(std::exchange(examples_, 0)));
  for (int rank = 0; rank < team.size(); ++rank) {
    if (examples[rank] == 0) continue;
    TensorMap theirs = own;
    SCULL_RETURN_IF_ERROR(team.Share(theirs, rank));
    std::vector<Tensor> statistics(theirs.size());
    for (size_t i = 0; i < statistics.size(); ++i) statistics[i] = theirs[Text(i)];
    AddTotals(statistics);
    examples_ += examples[rank];
  }
  return {};
}

absl::StatusOr<Evaluation> Evaluator::Finish(int64_t step) const {
  if (examples_ == 0) return InvalidArgument("the evaluation read no rows");
  Evaluation evaluation{step, examples_};
  for (const auto& [name, metric] : model_.metrics) {
    std::vector<Tensor> totals;
    for (const auto& [dims, values] : totals_.at(name)) {
      SCULL_ASSIGN_OR_RETURN(totals.emplace_back(), Tensor::Borrow(dims, values.data()));
    }
    if (metric.finish) evaluation.metrics[name] = metric.finish(totals);
    if (metric.table) evaluation.tables[name] = metric.table(totals).Clone();
  }
  return evaluation;
}

}  // namespace scull
