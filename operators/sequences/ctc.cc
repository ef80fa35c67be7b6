// A row with n labels has 2n + 1 states: its labels, with a blank before, between and after them.
// The loss follows, position by position, the probability of having reached each state.
#include "scull/operators/sequences/ctc.h"

#include "scull/operators/control_flow.h"
#include "scull/operators/families.h"
#include "scull/operators/losses/loss_parts.h"
#include "scull/operators/nn/activations.h"
#include "scull/operators/sequences/log_space.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/tensor/indexing.h"
#include "scull/operators/tensor/reductions.h"

namespace scull {
namespace {

Var Count(const Var& flags) {
  return ReduceSum(Cast(flags, DType::kInt64), {1}, /*keep_dims=*/true);
}

// Each element's left neighbour along the second axis, and 0 for the first.
Var Previous(const Var& values) {
  return GatherAlong(values, Iota(values.builder(), values.shape(), 1) - 1, 1);
}

// [batch, length], and false at padding.
Var RealPositions(const Var& scores, const Var& lengths) {
  const Builder builder = scores.builder();
  const Var positions = Iota(builder, {scores.dim(0), scores.dim(1)}, 1);
  if (!lengths) return positions >= 0;
  CheckOption(builder, lengths.shape() == Shape{scores.dim(0)}, "lengths", lengths.shape(),
              ToString(Shape{scores.dim(0)}));
  return positions < Unsqueeze(CheckedIndex(lengths, scores.dim(1) + 1, "length"), 1);
}

void CheckBlank(const Var& scores, int64_t blank) {
  CheckOption(scores.builder(), blank >= 0 && blank < scores.dim(2).value(), "blank", blank,
              Text("0 to ", scores.dim(2) - 1));
}

// As int64, with -1 for the padding.
Var CheckedLabels(const Var& labels, const Var& scores, int64_t blank) {
  const Var is_padding = labels < 0;
  Var ids =
      Where(is_padding, -1, CheckedIndex(Where(is_padding, 0, labels), scores.dim(2), "label"));
  ids = Checked(
      ids, NotEqual(ids, blank),
      "label {0} is the blank; fill rows up with -1, and give the blank a class of its own", {ids});
  return Checked(ids, is_padding | (Previous(ids) >= 0), "label {0} follows the padding", {ids});
}

// The logarithm of the probability of each state after the last position, as [batch, states].
Var ReachedStates(const Var& log_probabilities, const Var& labels, const Var& real, int64_t blank) {
  Builder builder = labels.builder();
  const Dim rows = labels.dim(0), count = labels.dim(1) * 2 + 1;
  const Var state = Iota(builder, {rows, count}, 1);
  const Var label = GatherAlong(labels, state / 2, 1);
  const Var is_label = Equal(Remainder(state, 2), 1) & (label >= 0);
  // The blank between two labels may be left out, unless they are equal.
  const Var may_skip =
      is_label & (state > 1) & NotEqual(label, GatherAlong(labels, state / 2 - 1, 1));
  const Var classes =
      BroadcastTo(Unsqueeze(Where(is_label, label, blank), 1), {rows, real.dim(1), count});
  const Var emitted = Transpose(GatherAlong(log_probabilities, classes, 2), {1, 0, 2});

  const Var never = BroadcastTo(builder.Scalar(kNever, emitted.dtype()), {rows, count});
  const Var margin = BroadcastTo(builder.Scalar(kNever, emitted.dtype()), {rows, 2});
  const auto advance = [&](const Vars& reached, const Vars& position) -> ScanValues {
    const Var shifted = Concat({margin, reached[0]});
    const Var& stay = reached[0];
    const Var step = Slice(shifted, 1, 1, count);
    const Var skip = Where(may_skip, Slice(shifted, 1, 0, count), kNever);
    const Var largest = StopGradient(Maximum(stay, Maximum(step, skip)));
    const Var sum = Exp(stay - largest) + Exp(step - largest) + Exp(skip - largest);
    return {{Where(position[1], largest + Log(sum) + position[0], stay)}};
  };
  return Scan({Where(Equal(state, 0), 0, never)}, {emitted, Unsqueeze(Transpose(real, {1, 0}), 2)},
              advance)
      .carried[0];
}

}  // namespace

Var CtcLoss(const Arg& logits, const Arg& labels, const CtcLossOptions& options, const Var& lengths,
            const Var& sample_weights) {
  Builder builder = logits.builder();
  const auto in_scope = builder.InScope("ctc");
  const Var scores = CheckedScores(logits);
  if (!builder.status().ok()) return builder.Fail(builder.status());
  CheckBlank(scores, options.blank);
  if (labels.rank() != 2 || labels.dim(0) != scores.dim(0))
    return builder.Fail(
        Text("the labels are ", labels.shape(), ", expected [", scores.dim(0), ", most labels]"));
  const Var ids = CheckedLabels(labels, scores, options.blank);
  const Var real = RealPositions(scores, lengths);
  // Clearing the padding keeps a NaN there out of the gradients.
  const Var log_probabilities =
      Maximum(LogSoftmax(Where(Unsqueeze(real, 2), scores, 0), {.axis = 2}), kNever);
  const Var reached = ReachedStates(log_probabilities, ids, real, options.blank);

  // A spelling ends in its last label, or in the blank after that.
  const Var label_count = Count(ids >= 0), state = Iota(builder, reached.shape(), 1);
  const Var is_end = Equal((state + 1) / 2, label_count);
  Var losses = -LogSumExp(Where(is_end, reached, kNever), 1);

  const Var repeats = (ids >= 0) & Equal(ids, Previous(ids)) & (Iota(builder, ids.shape(), 1) > 0);
  const Var needed = Squeeze(label_count + Count(repeats), 1), given = Squeeze(Count(real), 1);
  // Logits of minus infinity can rule the labels out too.
  const Var is_impossible = losses > -kNever / 2;
  if (!options.zero_infinity) {
    losses = Checked(
        losses, needed <= given,
        "the labels need {0} positions, but the row has {1}; to skip such rows, set zero_infinity",
        {needed, given});
  }
  losses = Where(is_impossible, options.zero_infinity ? 0 : HUGE_VAL, losses);
  if (options.reduction == "mean")
    losses = losses / Cast(Maximum(Squeeze(label_count, 1), 1), losses.dtype());
  return ReducedLoss(losses, {}, sample_weights, options.reduction);
}

Var CtcDecode(const Arg& logits, const CtcDecodeOptions& options, const Var& lengths) {
  Builder builder = logits.builder();
  const auto in_scope = builder.InScope("ctc_decode");
  const Var scores = CheckedScores(logits);
  if (!builder.status().ok()) return builder.Fail(builder.status());
  CheckBlank(scores, options.blank);
  const Var best = ArgMax(scores, {.axis = 2});
  // Classes count from 1 here, so that the 0 before the first position, and in each place that gets
  // no label, is none of them.
  const Var counted = best + 1;
  const Var is_kept = RealPositions(scores, lengths) & NotEqual(best, options.blank) &
                      NotEqual(counted, Previous(counted));
  const Var place = Maximum(CumSum(Cast(is_kept, DType::kInt64), 1) - 1, 0);
  return ScatterAlong(Where(is_kept, counted, 0), place, 1, scores.dim(1)) - 1;
}

void AddCtc(Catalogue& catalogue) {
  catalogue.losses.Add<CtcLossOptions>("ctc",
                                       "For logits of [batch, length, classes], and labels that "
                                       "are not aligned with them and end in -1s.",
                                       [](const LossCall& call, const CtcLossOptions& options) {
                                         return CtcLoss(call.prediction, call.target, options, {},
                                                        call.sample_weights);
                                       });
  catalogue.AddLayer<CtcDecodeOptions>(
      "ctc_decode", "The labels that the likeliest classes spell, filled up with -1.",
      [](const Var& logits, const CtcDecodeOptions& options) {
        return CtcDecode(logits, options);
      });
}

}  // namespace scull
