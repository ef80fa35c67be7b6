// Metrics for models that rank rows, or that embed texts so that they can be searched.
#pragma once

#include <cstdint>
#include <optional>

#include "scull/estimator/metrics.h"

namespace scull {

// The first four judge the order that the scores give to the rows of each group, highest first.
// The arguments are as for CheckedGroupedRows, and groups must be below 2^53. A row is relevant if
// its relevance is above 0. They keep three numbers for each row, so a group may span batches.
//
// Rows with equal scores count as the mean over all their orders. A mean over groups leaves out
// those with no relevant row. The result is NaN if nothing is left, or if a score is NaN.

struct ReciprocalRankOptions {
  SCULL_OPTIONS((std::optional<int64_t>, k, {}, "How many rows of a group count; by default all."));
};
// The mean of 1 / the place of the first relevant row, or of 0 if that is not among the first k.
Metric MeanReciprocalRank(const Arg& scores, const Arg& relevance, const Arg& groups,
                          const ReciprocalRankOptions& options = {});

struct FirstRowsOptions {
  SCULL_OPTIONS((int64_t, k, 10, "How many rows of a group count."));
};
// Normalised discounted cumulative gain, as scikit-learn's ndcg_score: the gain is the relevance.
Metric Ndcg(const Arg& scores, const Arg& relevance, const Arg& groups,
            const FirstRowsOptions& options = {});
// The relevant rows among the first k, over k. As in trec_eval, a smaller group cannot reach 1.
Metric PrecisionAtK(const Arg& scores, const Arg& relevance, const Arg& groups,
                    const FirstRowsOptions& options = {});

// Of all pairs of rows that are in one group and differ in relevance, the share that are in the
// right order. Each pair weighs the same, so a large group weighs more.
Metric Concordance(const Arg& scores, const Arg& relevance, const Arg& groups);

// `embeddings` is [batch, texts, width], as for InBatchLoss. The result is the share of anchors to
// which their own positive is nearest, by cosine, among the positives and negatives of a block of
// 1,000 consecutive rows. A candidate that equals the positive, within rounding, counts as it,
// unless the anchor or all candidates do too, as in a collapsed model. This keeps every embedding,
// and is NaN if one is not finite.
Metric MatchAccuracy(const Arg& embeddings);

}  // namespace scull
