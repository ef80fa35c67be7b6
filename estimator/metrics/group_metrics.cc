// This file has the metrics of retrieval_metrics.h that judge the order of each group's rows.
#include <cmath>
#include <limits>

#include "scull/estimator/metrics/ranked_groups.h"
#include "scull/estimator/metrics/retrieval_metrics.h"
#include "scull/operators/losses/grouped_rows.h"

namespace scull {
namespace {

Metric OverGroups(const Var& scores, const Var& relevance, const Var& groups,
                  const std::function<GroupResult(RankedGroup)>& judge) {
  const auto finish = [judge](const std::vector<Tensor>& totals) {
    std::vector<RankedRow> rows;
    for (int64_t i = 0; i < totals[0].size(); ++i) {
      rows.push_back({totals[0].At(i), totals[1].At(i), totals[2].At(i)});
      if (std::isnan(rows.back().score)) return std::nan("");
    }
    double sum = 0, weight = 0;
    for (const RankedGroup group : RelevantGroups(rows)) {
      const GroupResult result = judge(group);
      sum += result.sum;
      weight += result.weight;
    }
    return weight == 0 ? std::nan("") : sum / weight;
  };
  const GroupedRows rows = CheckedGroupedRows(scores, relevance, groups);
  return {.finish = finish,
          .direction = Direction::kHigherIsBetter,
          .gathered = {rows.groups, rows.scores, rows.relevance}};
}

Metric OverFirstRows(const Var& scores, const Var& relevance, const Var& groups, int64_t k,
                     GroupResult (*judge)(RankedGroup, int64_t k)) {
  CheckOption(scores.builder(), k >= 1, "k", k, "1 or more");
  return OverGroups(scores, relevance, groups,
                    [judge, k](RankedGroup group) { return judge(group, k); });
}

}  // namespace

Metric MeanReciprocalRank(const Arg& scores, const Arg& relevance, const Arg& groups,
                          const ReciprocalRankOptions& options) {
  const int64_t k = options.k.value_or(std::numeric_limits<int64_t>::max());
  return OverFirstRows(scores, relevance, groups, k, ReciprocalRankOf);
}

Metric Ndcg(const Arg& scores, const Arg& relevance, const Arg& groups,
            const FirstRowsOptions& options) {
  return OverFirstRows(scores, relevance, groups, options.k, NdcgOf);
}

Metric PrecisionAtK(const Arg& scores, const Arg& relevance, const Arg& groups,
                    const FirstRowsOptions& options) {
  return OverFirstRows(scores, relevance, groups, options.k, PrecisionOf);
}

Metric Concordance(const Arg& scores, const Arg& relevance, const Arg& groups) {
  return OverGroups(scores, relevance, groups, ConcordanceOf);
}

}  // namespace scull
