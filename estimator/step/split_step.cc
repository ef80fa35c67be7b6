#include "scull/estimator/step/split_step.h"

#include <algorithm>
#include <numeric>

#include "scull/estimator/step/feeds.h"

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

void FeedRowOffset(const Program& train, int64_t first_row, TensorMap& feeds) {
  const VarDesc* offset = train.FindVar(kRowOffsetName);
  if (offset != nullptr && offset->kind == VarKind::kInput)
    feeds[kRowOffsetName] = Tensor::Scalar(first_row);
}

absl::StatusOr<std::vector<Tensor>> RunInParts(const Executor& executor, const Program& train,
                                               const TensorMap& batch, int64_t parts,
                                               const Team& team,
                                               const std::vector<std::string>& fetches,
                                               Scope& scope) {
  const absl::StatusOr<TensorMap> converted = ToFeeds(train, batch);
  const TensorMap feeds = converted.value_or(TensorMap());
  const int64_t rows =
      feeds.empty() || feeds.begin()->second.rank() == 0 ? 0 : feeds.begin()->second.dims()[0];
  // A rank that cannot convert its rows tells the others with a count of -1.
  SCULL_ASSIGN_OR_RETURN(const Ints rows_of_ranks, team.Gather(converted.ok() ? rows : -1));
  SCULL_RETURN_IF_ERROR(converted.status());
  if (std::ranges::min(rows_of_ranks) < 0)
    return absl::Status(kRefusedElsewhere, "another rank refused its rows");
  const int64_t first_row = std::reduce(rows_of_ranks.begin(), rows_of_ranks.begin() + team.rank());
  const int64_t used = std::clamp<int64_t>(std::ranges::max(rows_of_ranks), 1, parts);
  const bool is_mean = parts > 1 && train.FindVar(kLossShareName) != nullptr;
  std::vector<std::string> wanted = fetches;
  if (is_mean) wanted.emplace_back(kLossShareName);

  TensorMap before;
  if (parts > 1) {
    SCULL_ASSIGN_OR_RETURN(const Tensor counter, scope.Get(kAccumulatedRunsName));
    const int64_t done = counter.data<int64_t>()[0];
    SCULL_ASSIGN_OR_RETURN(before, ChangedByParts(train, scope, done > 0));
    scope.Set(kAccumulatedRunsName, Tensor::Scalar(done + parts - used));  // No part is run empty.
  }

  absl::StatusOr<std::vector<Tensor>> fetched;
  double loss = 0, shares = 0;
  for (int64_t part = 0; part < used; ++part) {
    const int64_t begin = rows * part / used, end = rows * (part + 1) / used;
    TensorMap piece = feeds;
    // A feed with another number of rows stays whole, for the executor to refuse.
    for (auto& [name, feed] : piece) {
      if (feed.rank() > 0 && feed.dims()[0] == rows) feed = feed.Rows(begin, end).value_or(feed);
    }
    FeedRowOffset(train, first_row + begin, piece);
    fetched = executor.Run(train, piece, wanted, scope);
    if (!fetched.ok()) {
      if (const std::optional<int64_t> row = BatchRowOf(fetched.status()))
        fetched = WithBatchRow(fetched.status(), begin + *row);
      break;
    }
    const double share = is_mean ? fetched->back().At(0) : 1;
    loss += fetched->front().At(0) * share;
    shares += share;
  }
  if (fetched.ok()) {
    fetched->front() = Tensor::Scalar(is_mean && shares != 0 ? loss / shares : loss);
  } else if (parts > 1) {
    before.merge(EmptyAccumulators(train).value_or(TensorMap()));
    for (const auto& [name, value] : before) scope.Set(name, value);
  }
  return fetched;
}

}  // namespace scull
