#include "scull/operators/sequences/crf.h"

#include "scull/operators/control_flow.h"
#include "scull/operators/losses/loss_parts.h"
#include "scull/operators/nn/initializers.h"
#include "scull/operators/sequences/log_space.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/tensor/indexing.h"
#include "scull/operators/tensor/reductions.h"

namespace scull {
namespace {

// [batch, length] as [length, batch, 1].
Var LengthFirst(const Var& values) { return Unsqueeze(Transpose(values, {1, 0}), 2); }

}  // namespace

Crf::Crf(const std::string& name, const Arg& scores, const Var& mask) : name_(name) {
  Builder builder = scores.builder();
  const auto in_scope = builder.InScope(name);
  scores_ = CheckedScores(scores);
  if (!builder.status().ok()) return;
  const Shape positions = {scores.dim(0), scores.dim(1)};
  if (mask)
    CheckOption(builder, mask.shape() == positions, "the mask", mask.shape(), ToString(positions));
  real_ = LengthFirst(mask ? Cast(mask, DType::kBool) : Iota(builder, positions, 1) >= 0);
  // Clearing what the mask hides keeps a NaN there out of the gradients.
  scores_ = Where(real_, Maximum(Transpose(scores_, {1, 0, 2}), kNever), 0);

  const int64_t tags = scores.dim(2).value();
  const auto declare = [&](const char* parameter, const Ints& dims) {
    return builder.Parameter(parameter, dims, ConstantInit(0), scores_.dtype());
  };
  const Var between = declare("transitions", {tags, tags});
  const Var first = declare("start_transitions", {tags});
  const Var last = declare("end_transitions", {tags});
  transitions_ = Maximum(Concat({between, Unsqueeze(first, 0)}, {.axis = 0}), kNever);
  endings_ = Concat({last, Reshape(builder.Scalar(0, scores_.dtype()), {1})}, {.axis = 0});
}

Var Crf::AtStart() const {
  const Var state = Iota(scores_.builder(), {scores_.dim(1), scores_.dim(2) + 1}, 1);
  return Cast(state < scores_.dim(2).value(), scores_.dtype()) * kNever;
}

Var Crf::WithoutStart(const Var& of_tags) const {
  return Concat({of_tags, BroadcastTo(scores_.builder().Scalar(kNever, scores_.dtype()),
                                      {scores_.dim(1), 1})});
}

Var Crf::Loss(const Arg& tags, const LossOptions& options, const Var& sample_weights) const {
  Builder builder = scores_.builder();
  if (!builder.status().ok()) return builder.Fail(builder.status());
  const auto in_scope = builder.InScope(name_);
  const Shape positions = {scores_.dim(1), scores_.dim(0)};
  if (tags.shape() != positions)
    return builder.Fail(Text("the tags are ", tags.shape(), ", expected ", positions));
  const int64_t count = scores_.dim(2).value();
  const Var is_shown = Transpose(Squeeze(real_, 2), {1, 0});
  const Var ids = LengthFirst(CheckedIndex(Where(is_shown, tags, 0), count, "unmasked tag"));

  // It carries the summed scores of all rows of tags that end in each state, and the true last tag.
  const auto advance = [&](const Vars& carried, const Vars& position) -> ScanValues {
    const Var &score = position[0], &is_real = position[1], &tag = position[2];
    const Var next = WithoutStart(LogSumExp(Unsqueeze(carried[0], 2) + transitions_, 1) + score);
    return {{Where(is_real, next, carried[0]), Where(is_real, tag, carried[1])}, {carried[1]}};
  };
  const Var start = BroadcastTo(DimValue(builder, count), {scores_.dim(1), 1});
  const ScanValues all = Scan({AtStart(), start}, {scores_, real_, ids}, advance);

  const Var steps = Gather(Reshape(transitions_, {-1}), all.outputs[0] * count + ids) +
                    GatherAlong(scores_, ids, 2);
  const Var true_score =
      ReduceSum(Where(real_, steps, 0), {0, 2}) + Gather(endings_, Squeeze(all.carried[1], 1));
  Var losses = LogSumExp(all.carried[0] + endings_, 1) - true_score;
  losses =
      Where(losses > -kNever / 2, HUGE_VAL, losses);  // A score of minus infinity rules a tag out.
  return ReducedLoss(losses, {}, sample_weights, options.reduction);
}

// This is Viterbi's algorithm. It notes the best state before each tag, and then follows those
// back.
Var Crf::Decode() const {
  Builder builder = scores_.builder();
  if (!builder.status().ok()) return builder.Fail(builder.status());
  const auto in_scope = builder.InScope(name_);
  const auto advance = [&](const Vars& best, const Vars& position) -> ScanValues {
    const Var ways = Unsqueeze(best[0], 2) + transitions_;
    // If every tag is ruled out, they still tie with the start, and so win over it.
    const Var next = Maximum(WithoutStart(ReduceMax(ways, {1}) + position[0]), kNever);
    return {{Where(position[1], next, best[0])}, {ArgMax(ways, {.axis = 1})}};
  };
  const ScanValues forward = Scan({AtStart()}, {scores_, real_}, advance);

  const auto retreat = [](const Vars& tag, const Vars& position) -> ScanValues {
    const Var &best_before = position[0], &is_real = position[1];
    return {{Where(is_real, GatherAlong(best_before, tag[0], 1), tag[0])},
            {Where(is_real, tag[0], -1)}};
  };
  const Var last = Unsqueeze(ArgMax(forward.carried[0] + endings_, {.axis = 1}), 1);
  const Var tags = Scan({last}, {forward.outputs[0], real_}, retreat, {.reverse = true}).outputs[0];
  return Transpose(Squeeze(tags, 2), {1, 0});
}

}  // namespace scull
