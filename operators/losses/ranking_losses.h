// Losses that teach a model to order the rows of each group, such as the documents of a query.
//
// The arguments are as for CheckedGroupedRows. The rows of a group may be anywhere in the batch,
// but only rows of one batch are compared, and time and memory grow with the square of its size.
// Each loss is a WeightedMean, which is 0 for a batch that has nothing to compare.
#pragma once

#include <string>

#include "scull/operators/losses/grouped_rows.h"
#include "scull/operators/options.h"

namespace scull {

struct PairwiseLossOptions {
  SCULL_OPTIONS((std::string, kind, "logistic", "RankNet's loss; or hinge."),
                (double, margin, 1, "For hinge, the lead from which a pair costs nothing."));
};
// The mean over all pairs of rows that are in one group and differ in relevance. If the more
// relevant row's score leads by d, a pair costs log(1 + exp(-d)), or for hinge max(0, margin - d).
Var PairwiseLoss(const Arg& scores, const Arg& relevance, const Arg& groups,
                 const PairwiseLossOptions& options = {});

// The cross-entropy of the softmax of a group's scores against its relevance, scaled to sum to 1.
// The mean is over the groups that have at least two rows, and a relevance above 0 among them.
Var ListwiseLoss(const Arg& scores, const Arg& relevance, const Arg& groups);

}  // namespace scull
