#include "scull/estimator/metrics/evaluator.h"

#include <algorithm>
#include <numeric>

#include "scull/estimator/step/feeds.h"

namespace scull {

namespace {

// Every rank adds the parts in the same order, and so gets the same bits.
absl::StatusOr<std::vector<double>> SumOverRanks(std::vector<double> own, const Team& team) {
  if (team.size() == 1) return own;
  SCULL_ASSIGN_OR_RETURN(const Tensor own_part, Tensor::FromValues({std::ssize(own)}, own));
  std::vector<double> sums(own.size());
  for (int rank = 0; rank < team.size(); ++rank) {
    TensorMap shared = {{"part", own_part}};
    SCULL_RETURN_IF_ERROR(team.Share(shared, rank));
    const Tensor& part = shared["part"];
    for (int64_t i = 0; i < std::ssize(sums); ++i) sums[i] += part.At(i);
  }
  return sums;
}

// `values` has all that the first rank gathered, then all of the second's, and so on, and
// `sizes[rank][batch]` says how many came from each batch. The ranks read consecutive parts of
// every batch, so taking turns among them gives the order of the data.
std::vector<double> InOrderOfData(const std::vector<double>& values,
                                  const std::vector<Ints>& sizes) {
  std::vector<std::span<const double>> unread;
  std::span<const double> rest = values;
  size_t batches = 0;
  for (const Ints& of_rank : sizes) {
    unread.push_back(rest.first(std::reduce(of_rank.begin(), of_rank.end())));
    rest = rest.subspan(unread.back().size());
    batches = std::max(batches, of_rank.size());
  }
  std::vector<double> ordered;
  ordered.reserve(values.size());
  for (size_t batch = 0; batch < batches; ++batch) {
    for (size_t rank = 0; rank < sizes.size(); ++rank) {
      if (batch >= sizes[rank].size()) continue;
      const std::span<const double> part = unread[rank].first(sizes[rank][batch]);
      ordered.insert(ordered.end(), part.begin(), part.end());
      unread[rank] = unread[rank].subspan(part.size());
    }
  }
  return ordered;
}

}  // namespace

absl::Status Evaluator::Add(const TensorMap& batch) {
  return Read([&](const Visit& visit) { return visit(batch); }, Team());
}

absl::Status Evaluator::Add(const Dataset& data, int64_t batch_size, const Team& team) {
  const auto reading = [&](const Visit& visit) {
    return team.Together(ForEachBatch(
        data, batch_size, [&](const Batch& batch) { return visit(batch.tensors); }, team.part()));
  };
  return Read(reading, team);
}

absl::Status Evaluator::Read(const Reading& reading, const Team& team) {
  SCULL_RETURN_IF_ERROR(reading([this](const TensorMap& batch) -> absl::Status {
    SCULL_ASSIGN_OR_RETURN(const Fetched fetched, Run(batch));
    AddTotals(fetched.totalled);
    examples_ += fetched.rows;
    return {};
  }));
  if (team.size() > 1) SCULL_RETURN_IF_ERROR(JoinRanks(team));
  return examples_ == 0 ? absl::OkStatus() : ReadAgain(reading, team);
}

// Both readings fetch the same values, so they run the same plan and see the same bits.
absl::StatusOr<Evaluator::Fetched> Evaluator::Run(const TensorMap& batch) const {
  if (model_.metrics.empty()) {
    return InvalidArgument("the model function gives no loss and no metric in eval mode");
  }
  SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> values,
                         RunOnBatch(executor_, model_.main, batch, model_.fetches, scope_));
  Fetched fetched;
  auto next = values.begin();
  for (const auto& [name, metric] : model_.metrics) {
    for (size_t i = 0; i < metric.statistic_count + metric.gathered_count; ++i)
      fetched.totalled.push_back(*next++);
    for (size_t i = 0; i < metric.reread_count; ++i) fetched.reread[name].push_back(*next++);
  }
  const auto input = std::ranges::find_if(batch, [this](const auto& entry) {
    return model_.main.FindVar(entry.first) != nullptr && entry.second.rank() > 0;
  });
  if (input != batch.end()) fetched.rows = input->second.dims()[0];
  return fetched;
}

void Evaluator::AddTotals(const std::vector<Tensor>& statistics) {
  auto next = statistics.begin();
  for (const auto& [name, metric] : model_.metrics) {
    std::vector<Total>& totals = totals_[name];
    totals.resize(metric.statistic_count + metric.gathered_count);
    for (size_t i = 0; i < totals.size(); ++i, ++next) {
      auto& [dims, values, batch_sizes] = totals[i];
      const bool joins = i >= metric.statistic_count;
      const size_t first = joins ? values.size() : 0, size = next->size();
      const int64_t earlier_rows = joins && !dims.empty() ? dims[0] : 0;
      dims = next->dims();
      if (joins) dims[0] += earlier_rows;
      if (joins) batch_sizes.push_back(next->size());
      values.resize(first + size);
      if (metric.merge && !joins) {
        metric.merge(values, *next);
        continue;
      }
      for (size_t at = 0; at < size; ++at) values[first + at] += next->At(static_cast<int64_t>(at));
    }
  }
}

// Replaces this rank's totals by those of all ranks. Every rank adds them in the same order, and so
// gets the same bits.
absl::Status Evaluator::JoinRanks(const Team& team) {
  TensorMap own, own_sizes;  // By each total's place among those of all metrics.
  for (const auto& [name, totals] : std::exchange(totals_, {})) {
    for (const auto& [dims, values, batch_sizes] : totals) {
      const std::string place = Text(own.size());
      SCULL_ASSIGN_OR_RETURN(own[place], Tensor::FromValues(dims, values));
      if (batch_sizes.empty()) continue;
      SCULL_ASSIGN_OR_RETURN(own_sizes[place],
                             Tensor::FromValues({std::ssize(batch_sizes)}, batch_sizes));
    }
  }
  std::map<std::string, std::vector<Ints>> sizes_of_ranks;
  SCULL_ASSIGN_OR_RETURN(const Ints examples, team.Gather(std::exchange(examples_, 0)));
  for (int rank = 0; rank < team.size(); ++rank) {
    if (examples[rank] == 0) continue;
    TensorMap theirs = own, their_sizes = own_sizes;
    SCULL_RETURN_IF_ERROR(team.Share(theirs, rank));
    SCULL_RETURN_IF_ERROR(team.Share(their_sizes, rank));
    for (const auto& [place, sizes] : their_sizes)
      sizes_of_ranks[place].emplace_back(sizes.data<int64_t>().begin(),
                                         sizes.data<int64_t>().end());
    std::vector<Tensor> statistics(theirs.size());
    for (size_t i = 0; i < statistics.size(); ++i) statistics[i] = theirs[Text(i)];
    AddTotals(statistics);
    examples_ += examples[rank];
  }
  size_t place = 0;
  for (auto& [name, totals] : totals_) {
    for (Total& total : totals) {
      const std::vector<Ints>& sizes = sizes_of_ranks[Text(place++)];
      if (!sizes.empty()) total.values = InOrderOfData(total.values, sizes);
    }
  }
  return {};
}

absl::Status Evaluator::ReadAgain(const Reading& reading, const Team& team) {
  std::map<std::string, Recount> recounts;
  std::map<std::string, std::vector<double>> sums;
  for (const auto& [name, metric] : model_.metrics) {
    if (!metric.recount) continue;
    SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> totals, BorrowTotals(name));
    recounts[name] = metric.recount(totals);
    sums[name].resize(recounts[name].sum_count);
  }
  if (recounts.empty()) return {};
  int64_t own_rows = 0;
  SCULL_RETURN_IF_ERROR(reading([&](const TensorMap& batch) -> absl::Status {
    SCULL_ASSIGN_OR_RETURN(Fetched fetched, Run(batch));
    for (const auto& [name, recount] : recounts) recount.add(fetched.reread[name], sums[name]);
    own_rows += fetched.rows;
    return {};
  }));
  SCULL_ASSIGN_OR_RETURN(const Ints rows_of_ranks, team.Gather(own_rows));
  if (const int64_t rows = std::reduce(rows_of_ranks.begin(), rows_of_ranks.end());
      rows != examples_) {
    return InvalidArgument("the metric '", recounts.begin()->first, "' reads the data twice, but ",
                           "it gave ", examples_, " rows and then ", rows);
  }
  for (auto& [name, own] : sums) {
    SCULL_ASSIGN_OR_RETURN(std::vector<double> all, SumOverRanks(std::move(own), team));
    const Ints dims = {std::ssize(all)};
    totals_[name].push_back({dims, std::move(all)});
  }
  return {};
}

absl::StatusOr<std::vector<Tensor>> Evaluator::BorrowTotals(const std::string& metric) const {
  std::vector<Tensor> totals;
  for (const Total& total : totals_.at(metric)) {
    SCULL_ASSIGN_OR_RETURN(totals.emplace_back(), Tensor::Borrow(total.dims, total.values.data()));
  }
  return totals;
}

absl::StatusOr<Evaluation> Evaluator::Finish(int64_t step) const {
  if (examples_ == 0) return InvalidArgument("the evaluation read no rows");
  Evaluation evaluation{step, examples_};
  for (const auto& [name, metric] : model_.metrics) {
    SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> totals, BorrowTotals(name));
    if (metric.finish) evaluation.metrics[name] = metric.finish(totals);
    if (!metric.table) continue;
    const Tensor table = metric.table(totals);
    evaluation.tables[name] = table.is_borrowed() ? table.Clone() : table;
  }
  return evaluation;
}

}  // namespace scull
