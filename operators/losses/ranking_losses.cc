// Both losses work on [batch, batch] tables, in which element (i, j) is about rows i and j. Their
// shapes therefore do not depend on how the rows are grouped.
#include "scull/operators/losses/ranking_losses.h"

#include <limits>

#include "scull/framework/primitives.h"
#include "scull/operators/losses/loss_entries.h"
#include "scull/operators/losses/loss_parts.h"
#include "scull/operators/losses/losses.h"
#include "scull/operators/nn/activations.h"

namespace scull {
namespace {

// These spread a vector over such a table, so that element (i, j) is row i's value or row j's.
Var Own(const Var& values) { return Unsqueeze(values, 1); }
Var Other(const Var& values) { return Unsqueeze(values, 0); }

Var ShareAGroup(const GroupedRows& rows) { return Equal(Own(rows.groups), Other(rows.groups)); }

// Fails the builder unless the call has groups, and has no sample weights.
bool CheckRankingCall(const LossCall& call, const char* entry) {
  Builder builder = call.prediction.builder();
  if (!CheckHasGroups(builder, call.groups, entry)) return false;
  if (!call.sample_weights) return true;
  builder.Fail(Text(entry, " takes no sample_weights, because it does not judge single rows"));
  return false;
}

Var Failure(const LossCall& call) {
  Builder builder = call.prediction.builder();
  return builder.Fail(builder.status());
}

}  // namespace

Var PairwiseLoss(const Arg& scores, const Arg& relevance, const Arg& groups,
                 const PairwiseLossOptions& options) {
  Builder builder = scores.builder();
  const auto in_scope = builder.InScope("pairwise");
  const bool is_hinge = options.kind == "hinge";
  CheckOption(builder, is_hinge || options.kind == "logistic", "kind", options.kind,
              "logistic or hinge");
  CheckNonNegative(builder, "margin", options.margin);
  const GroupedRows rows = CheckedGroupedRows(scores, relevance, groups);

  const Var share_a_group = ShareAGroup(rows);
  const Var is_pair = share_a_group & (Own(rows.relevance) > Other(rows.relevance));
  // Masking the lead as well as its cost keeps an infinite score that is in no pair out of the
  // gradient.
  const Var lead = Where(is_pair, Own(rows.scores) - Other(rows.scores), 0);
  const Var costs = is_hinge ? Relu(options.margin - lead) : Softplus(-lead);
  const Var sum = ReduceSum(Where(is_pair, costs, 0));
  return WeightedMean(sum, ReduceSum(Cast(is_pair, scores.dtype())));
}

Var ListwiseLoss(const Arg& scores, const Arg& relevance, const Arg& groups) {
  Builder builder = scores.builder();
  const auto in_scope = builder.InScope("listwise");
  const GroupedRows rows = CheckedGroupedRows(scores, relevance, groups);
  if (!builder.status().ok()) return builder.Fail(builder.status());
  const Var share_a_group = ShareAGroup(rows);
  const Var positions = Iota(builder, rows.scores.shape(), 0);

  // For each row: minus the logarithm of its share in the softmax of its group.
  const Var rivals =
      Where(share_a_group, Other(rows.scores), -std::numeric_limits<double>::infinity());
  const Var surprise = SoftmaxCrossEntropy(rivals, positions, {.reduction = "none"});

  const Var gain = Cast(rows.relevance, scores.dtype());
  const Var group_gain = ReduceSum(Where(share_a_group, Other(gain), 0), {1});
  const Var is_wanted = group_gain > 0;
  const Var sum = ReduceSum(WeightedLosses(surprise, gain / Where(is_wanted, group_gain, 1)));

  // A group is counted at its second row, so one with a single row is not. That adds 0 to the sum.
  const Var is_earlier = Other(positions) < Own(positions);
  const Var place_in_group = ReduceSum(Cast(share_a_group & is_earlier, DType::kInt64), {1});
  const Var is_second = Equal(place_in_group, 1);
  return WeightedMean(sum, ReduceSum(Cast(is_wanted & is_second, scores.dtype())));
}

void AddRankingLosses(Catalogue& catalogue) {
  catalogue.losses.Add<PairwiseLossOptions>(
      "pairwise", "Of two rows in a group, the more relevant should score higher.",
      [](const LossCall& call, const PairwiseLossOptions& options) {
        if (!CheckRankingCall(call, "pairwise")) return Failure(call);
        return PairwiseLoss(call.prediction, call.target, call.groups, options);
      });
  catalogue.losses.Add<NoOptions>(
      "listwise", "Cross-entropy of the softmax of a group's scores against its relevance.",
      [](const LossCall& call, const NoOptions&) {
        if (!CheckRankingCall(call, "listwise")) return Failure(call);
        return ListwiseLoss(call.prediction, call.target, call.groups);
      });
}

}  // namespace scull
