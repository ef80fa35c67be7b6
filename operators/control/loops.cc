// Scan and While, which record a caller's functions as the loop ops.
#include <algorithm>

#include "scull/framework/op_def.h"
#include "scull/framework/primitives.h"
#include "scull/operators/control/loop_ops.h"
#include "scull/operators/control_flow.h"

namespace scull {
namespace {

void ExpectCount(Builder builder, const Vars& initial, const Vars& next) {
  if (next.size() == initial.size()) return;
  builder.Fail(
      Text("the loop carries ", initial.size(), " values, but its body returns ", next.size()));
}

// The op's own message would count the condition among the carried values.
void ExpectSameTypes(Builder builder, const Vars& initial, const Vars& next) {
  for (size_t i = 0; i < std::min(initial.size(), next.size()); ++i) {
    const absl::Status status =
        ExpectType(Text("after a turn, carried value ", i), next[i].type(), initial[i].type());
    if (!status.ok()) builder.Fail(status);
  }
}

}  // namespace

ScanValues Scan(const Vars& initial, const Vars& sequences,
                const std::function<ScanValues(const Vars&, const Vars&)>& body,
                const ScanOptions& options) {
  const Vars operands = Joined(sequences, initial);
  Builder builder = operands.empty() ? Var().builder() : operands[0].builder();
  const int64_t carried = std::ssize(initial);
  int64_t outputs = 0;
  const auto turn = [&](const Vars& in) {
    const ScanValues next = body(Part(in, 1, 1 + carried), From(in, 1 + carried));
    ExpectCount(builder, initial, next.carried);
    outputs = std::ssize(next.outputs);
    return Joined(next.carried, next.outputs);
  };
  Vars all = EmitLoop(builder, {}, initial, sequences, {{"reverse", options.reverse}}, turn);
  all.resize(carried + outputs, all[0]);
  return {Part(all, 0, carried), From(all, carried)};
}

WhileResult While(const Vars& initial, const std::function<Var(const Vars&)>& condition,
                  const std::function<ScanValues(const Vars&)>& body, const WhileOptions& options) {
  Builder builder = initial.empty() ? Var().builder() : initial[0].builder();
  const Dim& bound = options.most_turns;
  CheckOption(builder, bound.is_valid() && (!bound.is_constant() || bound.value() > 0),
              "most_turns", bound, "1 or more");
  const auto holds = [&](const Vars& values) {
    Var answer = condition(values);
    const absl::Status status = ExpectType("the loop's condition", answer.type(), {DType::kBool});
    return status.ok() ? answer : builder.Fail(status);
  };
  // The op carries the condition before the caller's values, and gives the turns before that.
  constexpr int64_t kFirst = 2;
  const int64_t carried = std::ssize(initial);
  int64_t outputs = 0;
  const auto turn = [&](const Vars& in) {
    const ScanValues next = body(From(in, kFirst));
    ExpectCount(builder, initial, next.carried);
    ExpectSameTypes(builder, initial, next.carried);
    outputs = std::ssize(next.outputs);
    const Var goes_on = builder.status().ok() ? holds(next.carried) : in[1];
    return Joined(Joined({goes_on}, next.carried), next.outputs);
  };
  const Attrs attrs = {
      {"bound", Shape{bound}}, {"stops", true}, {"must_stop", !options.may_stop_unfinished}};
  const Var starts = holds(initial);
  Vars all =
      EmitLoop(builder, DimValue(builder, bound), Joined({starts}, initial), {}, attrs, turn);
  all.resize(kFirst + carried + outputs, all[0]);
  return {.carried = Part(all, kFirst, kFirst + carried),
          .outputs = From(all, kFirst + carried),
          .turns = all[0],
          .finished = ~all[1]};
}

}  // namespace scull
