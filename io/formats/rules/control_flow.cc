// Branches and loops.
#include "scull/operators/control_flow.h"

#include "scull/framework/body.h"
#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"

namespace scull {
namespace {

using U = const NodeUse&;

// For a body's callback, which cannot return an error.
Vars BuiltOrPoisoned(U use, const Net& body, const Vars& inputs) {
  absl::StatusOr<Vars> outputs = use.Build(body, inputs);
  return outputs.ok() ? *std::move(outputs)
                      : Vars(body.outputs.size(), use.builder().Fail(outputs.status()));
}

RuleResult Branch(U use) {
  SCULL_ASSIGN_OR_RETURN(const Net* if_true, use.Body("then_branch"));
  SCULL_ASSIGN_OR_RETURN(const Net* if_false, use.Body("else_branch"));
  const Var condition = Reshape(use.x(), {});
  if (const auto known = use.IfConstant(condition))
    return use.Build(known->At(0) != 0 ? *if_true : *if_false, {});
  Types types;
  const auto first = [&] {
    Vars results = BuiltOrPoisoned(use, *if_true, {});
    types = TypesOf(results);
    return results;
  };
  return Cond(condition, first, [&] {
    Vars results = BuiltOrPoisoned(use, *if_false, {});
    if (TypesOf(results) != types)
      use.builder().Fail(Unsupported("a choice at run time between results of different shapes"));
    return results;
  });
}

// As MovedAxis, but either may count from the end.
absl::StatusOr<Var> Moved(const Var& x, int64_t from, int64_t to) {
  SCULL_ASSIGN_OR_RETURN(from, ResolveAxis(from, x.rank()));
  SCULL_ASSIGN_OR_RETURN(to, ResolveAxis(to, x.rank()));
  return MovedAxis(x, static_cast<int>(from), static_cast<int>(to));
}

Var Directed(const Var& x, int64_t reverse) {
  return reverse == 0 ? x : Slice(x, 0, x.dim(0) - 1, x.dim(0), -1);
}

ScanValues Parted(const Vars& results, int64_t carried) {
  return {{results.begin(), results.begin() + carried}, {results.begin() + carried, results.end()}};
}

Vars Chained(Vars first, const Vars& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

RuleResult Scanned(U use) {
  if (use.opset() < 9) return Unsupported("Scan before opset 9");
  SCULL_ASSIGN_OR_RETURN(const Net* body, use.Body("body"));
  const int64_t scanned = use.Int("num_scan_inputs"),
                carried = std::ssize(use.inputs()) - std::max<int64_t>(scanned, 0);
  if (scanned < 1 || carried < 0 || carried > std::ssize(body->outputs))
    return InvalidArgument("num_scan_inputs is ", scanned,
                           ", which does not fit its inputs and its body");
  const auto setting = [&](const char* name, size_t index) {
    const Ints list = use.IntList(name);
    return index < list.size() ? list[index] : 0;
  };
  ScanValues inputs = Parted(use.inputs(), carried);
  for (size_t i = 0; i < inputs.outputs.size(); ++i) {
    SCULL_ASSIGN_OR_RETURN(const Var sequence,
                           Moved(inputs.outputs[i], setting("scan_input_axes", i), 0));
    inputs.outputs[i] =
        Directed(i == 0 ? sequence : NodeUse::WithSize(sequence, 0, inputs.outputs[0].dim(0)),
                 setting("scan_input_directions", i));
  }
  ScanValues results =
      Scan(inputs.carried, inputs.outputs, [&](const Vars& state, const Vars& slices) {
        return Parted(BuiltOrPoisoned(use, *body, Chained(state, slices)), carried);
      });
  SCULL_RETURN_IF_ERROR(use.builder().status());
  for (size_t i = 0; i < results.outputs.size(); ++i) {
    SCULL_ASSIGN_OR_RETURN(results.outputs[i],
                           Moved(Directed(results.outputs[i], setting("scan_output_directions", i)),
                                 0, setting("scan_output_axes", i)));
  }
  return Chained(results.carried, results.outputs);
}

// Only a counted loop: how often a condition holds is a size that depends on data.
RuleResult Looped(U use) {
  SCULL_ASSIGN_OR_RETURN(const Net* body, use.Body("body"));
  if (!use.x(0)) return Unsupported("a Loop with no trip count");
  SCULL_ASSIGN_OR_RETURN(const Shape trips, use.Sizes(0));
  const Vars initial(use.inputs().begin() + std::min<int64_t>(2, std::ssize(use.inputs())),
                     use.inputs().end());
  if (trips.size() != 1 || body->outputs.size() <= initial.size())
    return InvalidArgument("its trip count or its body does not fit its inputs");
  if (use.x(1)) {
    SCULL_ASSIGN_OR_RETURN(const Tensor starts, use.Known(1));
    if (starts.At(0) != 1) return Unsupported("a Loop that does not start");
  }
  const Var always = use.builder().Scalar(1, DType::kBool);
  const ScanValues results =
      Scan(initial, {Iota(use.builder(), trips, 0)}, [&](const Vars& state, const Vars& turn) {
        const Vars outputs = BuiltOrPoisoned(use, *body, Chained({turn[0], always}, state));
        const ScanValues next = Parted({outputs.begin() + 1, outputs.end()}, std::ssize(initial));
        if (use.x(1) && use.IfConstant(outputs[0]).value_or(Tensor()).At(0) != 1)
          use.builder().Fail(Unsupported("a Loop that ends on a condition"));
        if (TypesOf(next.carried) != TypesOf(state))
          use.builder().Fail(Unsupported("a Loop whose values change shape"));
        return next;
      });
  return Chained(results.carried, results.outputs);
}

}  // namespace

Rules ControlFlowRules() {
  return {
      {"If", 1, 1, "then_branch else_branch", Branch},
      {"Scan", 0, kAnyInputs,
       "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
       "scan_output_directions",
       Scanned},
      {"Loop", 0, kAnyInputs, "body", Looped},
  };
}

}  // namespace scull
