#include "scull/estimator/config/model/members.h"

namespace scull {
namespace {

bool HasMembers(const Var& output) {
  if (output.rank() == 3 && output.dim(1).is_constant()) return true;
  output.builder().Fail(
      Text("model.average_members needs an output of [batch, members, outputs], "
           "as member_linear gives, but it is ",
           output.shape()));
  return false;
}

}  // namespace

LossCall WithRowForEachMember(const LossCall& call) {
  const Var& members = call.prediction;
  if (!HasMembers(members)) return call;
  const RepeatInterleaveOptions for_each{.repeats = members.dim(1).value(), .axis = 0};
  // Each member ranks the rows of a group by itself.
  const Var groups = call.groups ? Flatten(Unsqueeze(call.groups, 1) * for_each.repeats +
                                               Iota(members.builder(), {1, members.dim(1)}, 1),
                                           {.axis = 0})
                                 : Var();
  return {Reshape(members, {members.dim(0) * members.dim(1), members.dim(2)}),
          RepeatInterleave(call.target, for_each),
          call.sample_weights ? RepeatInterleave(call.sample_weights, for_each) : Var(), groups};
}

Var AverageFor(const ConfiguredLoss* loss, const Var& members) {
  if (!HasMembers(members)) return members;
  const std::string type = loss == nullptr ? "" : loss->type;
  if (type == kCrossEntropy || type == "nll") return AverageMembers(members, {.of = "softmax"});
  return AverageMembers(members, {.of = type == kSigmoidCrossEntropy ? "sigmoid" : "values"});
}

}  // namespace scull
