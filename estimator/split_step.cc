#include "scull/estimator/split_step.h"

#include <algorithm>

#include "scull/estimator/feeds.h"

namespace scull {
namespace {

// What a run that makes no update changes. Accumulators are large, so empty ones are left out.
absl::StatusOr<TensorMap> ChangedByParts(const Program& train, const Scope& scope, bool has_sums) {
  TensorMap state;
  for (const OpDesc& op : train.ops()) {
    if (!train.registry().Find(op.type)->writes_state()) continue;
    if (const std::string& name = op.outputs[0];
        IsAccumulator(name) ? has_sums : op.role == Role::kForward) {
      SCULL_ASSIGN_OR_RETURN(state[name], scope.Get(name));
    }
  }
  return state;
}

}  // namespace

absl::StatusOr<TensorMap> EmptyAccumulators(const Program& train) {
  TensorMap zeros;
  for (const VarDesc& var : train.VarsOfKind(VarKind::kState)) {
    if (!IsAccumulator(var.name)) continue;
    SCULL_ASSIGN_OR_RETURN(zeros[var.name], Tensor::Zeros(var.type.dtype, ToInts(var.type.shape)));
  }
  return zeros;
}

absl::StatusOr<std::vector<Tensor>> RunInParts(const Executor& executor, const BuiltModel& train,
                                               const TensorMap& batch, int64_t parts,
                                               const std::vector<std::string>& fetches,
                                               Scope& scope) {
  SCULL_ASSIGN_OR_RETURN(const TensorMap feeds, ToFeeds(train.main, batch));
  const int64_t rows =
      feeds.empty() || feeds.begin()->second.rank() == 0 ? 0 : feeds.begin()->second.dims()[0];
  SCULL_ASSIGN_OR_RETURN(const Tensor counter, scope.Get(kAccumulatedRunsName));
  const int64_t done = counter.data<int64_t>()[0], used = std::clamp<int64_t>(rows, 1, parts);
  SCULL_ASSIGN_OR_RETURN(TensorMap before, ChangedByParts(train.main, scope, done > 0));
  scope.Set(kAccumulatedRunsName, Tensor::Scalar(done + parts - used));  // No part is run empty.

  absl::StatusOr<std::vector<Tensor>> fetched;
  double loss = 0;
  for (int64_t part = 0; part < used; ++part) {
    const int64_t begin = rows * part / used, end = rows * (part + 1) / used;
    TensorMap piece = feeds;
    // A feed with another number of rows stays whole, for the executor to refuse.
    for (auto& [name, feed] : piece) {
      if (feed.rank() > 0 && feed.dims()[0] == rows) feed = feed.Rows(begin, end).value_or(feed);
    }
    fetched = executor.Run(train.main, piece, fetches, scope);
    if (!fetched.ok()) {
      if (const std::optional<int64_t> row = BatchRowOf(fetched.status()))
        fetched = WithBatchRow(fetched.status(), begin + *row);
      break;
    }
    const bool is_whole = train.loss_is_sum || rows == 0;
    loss += fetched->front().At(0) *
            (is_whole ? 1 : static_cast<double>(end - begin) / static_cast<double>(rows));
  }
  if (fetched.ok()) {
    fetched->front() = Tensor::Scalar(loss);
  } else {
    before.merge(EmptyAccumulators(train.main).value_or(TensorMap()));
    for (const auto& [name, value] : before) scope.Set(name, value);
  }
  return fetched;
}

}  // namespace scull
