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
  for (size_t i = 0; i < statistics.size(); ++i) {
    if (i == totals_.size()) {
      SCULL_ASSIGN_OR_RETURN(totals_.emplace_back(),
                             Tensor::Zeros(DType::kFloat64, statistics[i].dims()));
    }
    int64_t element = 0;
    for (double& total : totals_[i].mutable_data<double>()) total += statistics[i].At(element++);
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
  auto next = totals_.begin();
  for (const auto& [name, metric] : model_.metrics) {
    const auto begin = next;
    std::advance(next, metric.statistic_count);
    evaluation.metrics[name] = metric.finish({begin, next});
  }
  return evaluation;
}

}  // namespace scull
