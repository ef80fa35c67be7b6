#include "scull/estimator/evaluator.h"

#include <algorithm>

#include "scull/estimator/feeds.h"

namespace scull {

absl::Status Evaluator::Add(const TensorMap& batch) {
  if (model_.metrics.empty()) {
    return InvalidArgument("the model function gives no loss and no metric in eval mode");
  }
  SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> statistics,
                         RunOnBatch(executor_, model_.main, batch, model_.fetches, scope_));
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
  const auto input = std::ranges::find_if(batch, [this](const auto& entry) {
    return model_.main.FindVar(entry.first) != nullptr && entry.second.rank() > 0;
  });
  if (input != batch.end()) examples_ += input->second.dims()[0];
  return absl::OkStatus();
}

absl::Status Evaluator::Add(const Dataset& data, int64_t batch_size) {
  return ForEachBatch(data, batch_size, [this](const Batch& batch) { return Add(batch.tensors); });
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
