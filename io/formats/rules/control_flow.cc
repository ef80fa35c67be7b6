// These rules import If, Scan and Loop, whose bodies become those of Scull's control-flow ops.
#include "scull/operators/control_flow.h"

#include <algorithm>

#include "scull/framework/ir/body.h"
#include "scull/framework/ir/editor.h"
#include "scull/io/formats/import/net_walk.h"
#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"

namespace scull {
namespace {

// For a body's callback, which cannot return an error.
Vars BuiltOrPoisoned(const NodeUse& use, const Net& body, const Vars& inputs) {
  absl::StatusOr<Vars> outputs = use.Build(body, inputs);
  return outputs.ok() ? *std::move(outputs)
                      : Vars(body.outputs.size(), use.builder().Fail(outputs.status()));
}

// One branch of an If, built apart from the program so that it can be used or dropped.
struct RecordedBranch {
  Vars Replay(const Builder& builder) const {
    return InlineBody(builder, body.block, body.captured);
  }

  RecordedBody body;
  Types results;
  absl::Status misfit;  // Why the branch cannot take the values that it reads, if it cannot.
};

RecordedBranch Record(const NodeUse& use, const Net& net) {
  RecordedBranch branch;
  branch.body = RecordBody(use.builder(), BodyKind::kBranch, {}, [&](const Vars&) {
    absl::StatusOr<Vars> outputs = use.TryToBuild(net);
    branch.misfit = outputs.status();
    if (!outputs.ok()) return Vars();
    branch.results = TypesOf(*outputs);
    return *std::move(outputs);
  });
  return branch;
}

// The results of the one branch that fits. A run that chooses the other is refused, as it would be
// by any runtime.
Vars OnlyFittingBranch(const RecordedBranch& branch, const Var& is_chosen,
                       const absl::Status& misfit) {
  Vars results = branch.Replay(is_chosen.builder());
  for (Var& result : results) {
    result = Checked(result, is_chosen,
                     Text("the inputs choose a branch that does not fit them: ", misfit.message()));
  }
  return results;
}

RuleResult Branch(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Net* if_true, use.Body("then_branch"));
  SCULL_ASSIGN_OR_RETURN(const Net* if_false, use.Body("else_branch"));
  Builder builder = use.builder();
  const Var condition = Reshape(use.x(), {});
  if (const auto known = use.IfConstant(condition))
    return use.Build(known->At(0) != 0 ? *if_true : *if_false, {});

  const RecordedBranch yes = Record(use, *if_true), no = Record(use, *if_false);
  SCULL_RETURN_IF_ERROR(builder.status());
  if (!yes.misfit.ok() && !no.misfit.ok()) {
    Editor(builder).SetStatus(yes.misfit);  // It already names this node.
    return yes.misfit;
  }
  if (!no.misfit.ok()) return OnlyFittingBranch(yes, condition, no.misfit);
  if (!yes.misfit.ok()) return OnlyFittingBranch(no, ~condition, yes.misfit);
  if (yes.results == no.results) {
    const Vars operands = Chained(Chained({condition}, yes.body.captured), no.body.captured);
    return builder.OpOutputs("cond", operands, {{"then", yes.body.block}, {"else", no.body.block}});
  }
  const absl::StatusOr<Tensor> in_example = use.Known(0);
  if (!in_example.ok())
    return Unsupported("a choice at run time between results of different shapes");
  return (in_example->At(0) != 0 ? yes : no).Replay(builder);
}

// As MovedAxis, but either may count from the end.
absl::StatusOr<Var> Moved(const Var& x, int64_t from, int64_t to) {
  SCULL_ASSIGN_OR_RETURN(from, ResolveAxis(from, x.rank()));
  SCULL_ASSIGN_OR_RETURN(to, ResolveAxis(to, x.rank()));
  return MovedAxis(x, static_cast<int>(from), static_cast<int>(to));
}

// x, reversed along its first axis unless `reverse` is 0.
Var Directed(const Var& x, int64_t reverse) {
  return reverse == 0 ? x : Slice(x, 0, x.dim(0) - 1, x.dim(0), -1);
}

// Splits a list into its first `carried` values and the rest.
ScanValues Parted(const Vars& results, int64_t carried) {
  return {{results.begin(), results.begin() + carried}, {results.begin() + carried, results.end()}};
}

RuleResult Scanned(const NodeUse& use) {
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

// The Loop's inputs and its body's are the count, the condition and then the carried values.
constexpr size_t kFirstCarried = 2;
// Conditions that join more tests than this are not followed.
constexpr int kDeepestConjunction = 4;
// The bound of a Loop that states none. Its gradient reserves memory for this many turns.
constexpr int64_t kMostUnboundedTurns = 1 << 16;
constexpr char kRowsDependOnData[] =
    "stacking the outputs of a Loop that ends on a condition, whose length would depend on data,";

// Whether the node is a copy, or a cast that keeps the value of any counter that a loop can reach.
bool KeepsCount(const NetNode& node) {
  if (node.type != "Cast") return node.type == "Identity";
  const std::optional<DType> to = FindDType(&ElementType::onnx_code, IntAttribute(node, "to", 0));
  return to == DType::kInt32 || to == DType::kInt64 || to == DType::kFloat32 ||
         to == DType::kFloat64;
}

// Reads a Loop's condition as a count of turns, which makes the Loop a Scan.
class ConditionReader {
 public:
  ConditionReader(const NodeUse& use, const Net& body) : use_(use), body_(body), producers_(body) {}

  // How far the counter of the test that fails first is below its limit, before the first turn.
  std::optional<Dim> Distance(const std::string& condition, int depth = 0) const {
    const NetNode* test = producers_.Of(Source(condition));
    if (test == nullptr || depth > kDeepestConjunction) return std::nullopt;
    if (test->type == "And") {
      const std::optional<Dim> first = Distance(test->inputs[0], depth + 1);
      const std::optional<Dim> second = Distance(test->inputs[1], depth + 1);
      return first && second ? std::optional(Min(*first, *second)) : std::nullopt;
    }
    if (test->type != "Less" && test->type != "Greater") return std::nullopt;
    const size_t counter_side = test->type == "Less" ? 0 : 1;
    const std::optional<Dim> start = StartOfCounter(Source(test->inputs[counter_side]));
    const std::optional<Dim> limit = Invariant(test->inputs[1 - counter_side]);
    return start && limit ? std::optional(*limit - *start) : std::nullopt;
  }

  std::optional<Dim> OnlyNumber(const Var& value) const {
    const std::optional<Shape> numbers = use_.IfSizes(value);
    return numbers && numbers->size() == 1 ? std::optional(numbers->front()) : std::nullopt;
  }

 private:
  // What `value` is a copy or a cast of.
  std::string Source(const std::string& value) const {
    return producers_.Behind(value, KeepsCount);
  }

  // The whole number that `value` is in every turn.
  std::optional<Dim> Invariant(const std::string& value) const {
    const Needs needs = NeedsOf(body_, {value});
    const auto is_needed = [&](const NetInput& input) {
      return needs.outside.contains(input.name);
    };
    if (std::ranges::any_of(body_.inputs, is_needed)) return std::nullopt;
    return OnlyNumber(use_.BuildPart(body_, value));
  }

  // If `next` is a carried integer plus 1, and the next turn gets it, that integer's first value.
  std::optional<Dim> StartOfCounter(const std::string& next) const {
    const NetNode* sum = producers_.Of(next);
    if (sum == nullptr || sum->type != "Add") return std::nullopt;
    for (size_t i = kFirstCarried; i < body_.inputs.size(); ++i) {
      if (Source(body_.outputs[i - 1]) != next || !IsInteger(use_.x(i).dtype())) continue;
      for (const size_t side : {0, 1}) {
        if (Source(sum->inputs[side]) == body_.inputs[i].name &&
            Invariant(sum->inputs[1 - side]) == Dim(1)) {
          return OnlyNumber(use_.x(i));
        }
      }
    }
    return std::nullopt;
  }

  const NodeUse& use_;
  const Net& body_;
  const Producers producers_;
};

// The number of turns that the Loop's condition allows, if that is `counter < limit`, or several
// such tests that must all hold. A counter is a carried integer that goes up by 1 in each turn, and
// its start and its limit must be known before any run. Empty for any other condition.
std::optional<Dim> TurnsByCounter(const NodeUse& use, const Net& body) {
  if (!use.x(1) || body.inputs.size() != use.inputs().size()) return std::nullopt;
  const ConditionReader reader(use, body);
  const std::optional<Dim> distance = reader.Distance(body.outputs[0]);
  const std::optional<Dim> starts = reader.OnlyNumber(use.x(1));
  if (!distance || !starts) return std::nullopt;
  // A while loop makes the same test before its first turn. Saying so keeps the size simple.
  const Dim steps = IsNonNegative(*distance) ? *distance : Max(*distance, 0);
  if (*starts == Min(Max(*distance, 0), 1)) return steps;
  return *starts * Max(*distance, 1);
}

bool IsEndless(const Dim& trips) { return trips.is_constant() && trips.value() >= kEndless; }

// The Loop's trip count, or the turns that a counter in its condition allows if those are fewer.
absl::StatusOr<Dim> TurnsOf(const NodeUse& use, const std::optional<Dim>& by_counter) {
  if (!use.x(0)) {
    if (by_counter) return *by_counter;
    return Unsupported(
        "stacking the outputs of a Loop with neither a trip count nor a counter that runs to a "
        "known limit");
  }
  SCULL_ASSIGN_OR_RETURN(Shape trips, use.Sizes(0));
  if (trips[0].is_constant()) trips[0] = Max(trips[0], 0);
  if (by_counter) return IsEndless(trips[0]) ? *by_counter : Min(trips[0], *by_counter);
  if (IsEndless(trips[0])) return Unsupported(kRowsDependOnData);
  if (use.x(1)) {
    SCULL_ASSIGN_OR_RETURN(const Tensor starts, use.Known(1));
    if (starts.At(0) != 1) return Unsupported("stacking the outputs of a Loop that does not start");
  }
  return trips[0];
}

// Builds one turn, and gives the body's condition and the rest of its results.
std::pair<Var, ScanValues> BuildTurn(const NodeUse& use, const Net& body, const Var& turn,
                                     const Var& always, const Vars& state) {
  const Vars outputs = BuiltOrPoisoned(use, body, Chained({turn, always}, state));
  ScanValues next = Parted({outputs.begin() + 1, outputs.end()}, std::ssize(state));
  if (TypesOf(next.carried) != TypesOf(state))
    use.builder().Fail(Unsupported("a Loop whose values change shape"));
  return {outputs[0], std::move(next)};
}

// Whether the body's condition reads the turn or a carried value. Finding that out by building the
// body would double the time with each Loop that is nested in another.
bool ConditionVaries(const Net& body) {
  const Needs needs = NeedsOf(body, {body.outputs[0]});
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    if (i != 1 && needs.outside.contains(body.inputs[i].name)) return true;
  }
  return false;
}

// A Loop of a known number of turns, as a Scan. There is no value, and nothing that matters has
// been built, if it turns out that the body's condition may end it sooner.
std::optional<Vars> CountedLoop(const NodeUse& use, const Net& body, const Vars& initial,
                                const Dim& turns, bool ignores_condition) {
  Builder builder = use.builder();
  const Var always = builder.Scalar(1, DType::kBool);
  bool may_end_sooner = false;
  const ScanValues results =
      Scan(initial, {Iota(builder, {turns}, 0)}, [&](const Vars& state, const Vars& turn) {
        const auto [goes_on, next] = BuildTurn(use, body, turn[0], always, state);
        may_end_sooner = builder.status().ok() && !ignores_condition &&
                         use.IfConstant(goes_on).value_or(Tensor()).At(0) != 1;
        if (may_end_sooner) builder.Fail("this keeps the scan out of the program");
        return next;
      });
  if (!may_end_sooner) return Chained(results.carried, results.outputs);
  Editor(builder).SetStatus(absl::OkStatus());
  return std::nullopt;
}

// A Loop whose turns depend on data, as a While. It gives only the carried values.
RuleResult ConditionalLoop(const NodeUse& use, const Net& body, const Vars& initial,
                           const std::optional<Dim>& trips) {
  if (!use.x(0) && !use.x(1)) return Unsupported("a Loop with no trip count and no condition");
  if (!trips) {
    use.Note(
        Text("A Loop has no bound that is known before it runs. A run in which it would take "
             "more than ",
             kMostUnboundedTurns, " turns is refused."));
  }
  Builder builder = use.builder();
  const Var always = builder.Scalar(1, DType::kBool);
  const Var limit = use.x(0) ? Cast(Reshape(use.x(0), {}), DType::kInt64) : Var();
  // The While carries the turn and the condition first, as the Loop's body takes them.
  const Vars first = {builder.Scalar(0, DType::kInt64), use.x(1) ? Reshape(use.x(1), {}) : always};
  const WhileResult results = While(
      Chained(first, initial),
      [&](const Vars& state) { return limit ? state[1] & (state[0] < limit) : state[1]; },
      [&](const Vars& state) {
        const auto [goes_on, next] =
            BuildTurn(use, body, state[0], always, Parted(state, kFirstCarried).outputs);
        return ScanValues{
            Chained({state[0] + 1, use.x(1) ? Reshape(goes_on, {}) : always}, next.carried)};
      },
      {.most_turns = trips ? Max(*trips, 1) : kMostUnboundedTurns});
  return Parted(results.carried, kFirstCarried).outputs;
}

// Stacked outputs need a count of turns that is known before the run, since it is their length.
RuleResult Looped(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Net* body, use.Body("body"));
  const Vars initial(use.inputs().begin() + std::min<int64_t>(2, std::ssize(use.inputs())),
                     use.inputs().end());
  if (body->outputs.size() <= initial.size())
    return InvalidArgument("its body does not fit its inputs");
  if (use.x(0) && Product(use.x(0).shape()) != 1)
    return InvalidArgument("its trip count is ", use.x(0).type(), ", expected one value");
  bool stacks = false;
  for (size_t i = initial.size(); i < use.output_count(); ++i) stacks = stacks || use.wants(i);

  const std::optional<Dim> by_counter = TurnsByCounter(use, *body);
  const ConditionReader reader(use, *body);
  const std::optional<Dim> given = use.x(0) ? reader.OnlyNumber(use.x(0)) : std::nullopt;
  const std::optional<Dim> trips = given && !IsEndless(*given) ? given : std::nullopt;
  const bool starts = !use.x(1) || reader.OnlyNumber(use.x(1)) == Dim(1);
  const bool may_be_counted = trips && starts && (!use.x(1) || !ConditionVaries(*body));
  if (stacks || (by_counter ? given || !use.x(0) : may_be_counted)) {
    SCULL_ASSIGN_OR_RETURN(const Dim turns, TurnsOf(use, by_counter));
    if (auto results = CountedLoop(use, *body, initial, turns, !use.x(1) || by_counter))
      return *std::move(results);
  }
  if (stacks) return Unsupported(kRowsDependOnData);
  return ConditionalLoop(use, *body, initial, trips);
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
