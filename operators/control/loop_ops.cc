#include "scull/operators/control/loop_ops.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>

#include "scull/framework/backward.h"
#include "scull/framework/op_def.h"
#include "scull/framework/primitives.h"
#include "scull/operators/control/loop_form.h"
#include "scull/operators/control_flow.h"
#include "scull/operators/families.h"
#include "scull/operators/tensor/concatenation.h"

namespace scull {
namespace {

Type SliceType(Type sequence) {
  if (!sequence.shape.empty()) sequence.shape.erase(sequence.shape.begin());
  return sequence;
}

Var Zeros(Builder builder, const Type& type) {
  return BroadcastTo(builder.Scalar(0, type.dtype), type.shape);
}

// The part of the shape rule that both ops share. `in` starts at the carried values, and so does
// the result.
absl::StatusOr<Types> InferTurns(const LoopForm& loop, const Types& in, const Dim& positions) {
  const int64_t carried = loop.carried;
  const Types arguments = InputTypes(loop.body), results = OutputTypes(loop.body);
  if (arguments.size() != in.size() + 1 || std::ssize(results) < carried) {
    return InvalidArgument("its body has ", arguments.size(), " inputs and ", results.size(),
                           " outputs, expected ", in.size() + 1, " and at least ", carried);
  }
  SCULL_RETURN_IF_ERROR(ExpectType("the body's first input", arguments[0], {DType::kInt64}));
  for (int64_t i = 0; i < std::ssize(in); ++i) {
    const bool is_sequence = i >= carried && i < carried + loop.sequences;
    if (is_sequence && (in[i].shape.empty() || in[i].shape[0] != positions)) {
      if (loop.is_while)
        return InvalidArgument("the sequence ", in[i], " needs a first axis of ", positions);
      return InvalidArgument("sequences ", in[carried], " and ", in[i],
                             " need a first axis of one length");
    }
    SCULL_RETURN_IF_ERROR(ExpectType(Text("the body's input ", i + 1), arguments[i + 1],
                                     is_sequence ? SliceType(in[i]) : in[i]));
    if (i < carried)
      SCULL_RETURN_IF_ERROR(ExpectType(Text("after a turn, carried value ", i), results[i], in[i]));
  }
  Types stacked = Joined(From(results, carried), Part(in, 0, carried));
  for (Type& type : stacked) type.shape.insert(type.shape.begin(), positions);
  return Joined(Part(in, 0, carried), stacked);
}

absl::StatusOr<Types> InferScan(const Types& in, const Attrs& attrs) {
  const LoopForm loop("scan", attrs);
  if (loop.carried < 0 || loop.sequences < 1 || loop.sequences > std::ssize(in) - loop.carried) {
    return InvalidArgument(loop.carried, " carried values and ", loop.sequences,
                           " sequences do not fit ", in.size(),
                           " inputs; there must be a sequence");
  }
  const Shape& first = in[loop.carried].shape;
  return InferTurns(loop, in, first.empty() ? Dim() : first[0]);
}

absl::StatusOr<Types> InferWhile(const Types& in, const Attrs& attrs) {
  const LoopForm loop("while", attrs);
  const Shape& bound = attrs.ShapeOf("bound");
  if (bound.size() != 1) return InvalidArgument("its bound is one size, not ", bound);
  SCULL_RETURN_IF_ERROR(CheckType({DType::kInt64, bound}));
  SCULL_RETURN_IF_ERROR(ExpectType("the limit", in[0], {DType::kInt64}));
  if (loop.carried < 0 || loop.sequences < 0 ||
      loop.sequences > std::ssize(in) - 1 - loop.carried) {
    return InvalidArgument("a limit, ", loop.carried, " carried values and ", loop.sequences,
                           " sequences do not fit ", in.size(), " inputs");
  }
  if (loop.must_stop && !loop.stops) return InvalidArgument("must_stop needs stops");
  if (loop.stops) {
    if (loop.reverse || loop.carried == 0)
      return InvalidArgument("a loop that stops must run forward and carry its condition");
    SCULL_RETURN_IF_ERROR(ExpectType("the condition", in[1], {DType::kBool}));
  }
  SCULL_ASSIGN_OR_RETURN(const Types results, InferTurns(loop, From(in, 1), bound[0]));
  return Joined({in[0]}, results);
}

// A scan's decomposition is a copy of the body for each turn.
Vars Unroll(const OpContext& op) {
  constexpr int64_t kMostUnrolledOps = 2'000'000;
  const LoopForm loop("scan", op.attrs());
  const int64_t carried = loop.carried;
  const Dim length = op.x(carried).dim(0);
  const int64_t most_turns = kMostUnrolledOps / std::max<int64_t>(std::ssize(loop.body.ops), 1);
  if (!length.is_constant() || length.value() > most_turns) {
    return {op.builder().Fail(Text("cannot unroll ", length, " turns of ", loop.body.ops.size(),
                                   " ops; the most is ", kMostUnrolledOps, " ops"))};
  }
  std::vector<Vars> slices;
  for (int64_t i = carried; i < loop.first_captured(); ++i) slices.push_back(Unstack(op.x(i), 0));

  const int64_t turns = length.value();
  Vars state = Part(op.inputs(), 0, carried);
  std::vector<Vars> columns(op.output_types().size() - carried, Vars(turns));
  for (int64_t turn = 0; turn < turns && op.builder().status().ok(); ++turn) {
    const int64_t at = loop.reverse ? turns - 1 - turn : turn;
    Vars arguments = Joined({DimValue(op.builder(), at)}, state);
    for (const Vars& sequence : slices) arguments.push_back(sequence[at]);
    const Vars results = InlineBody(op.builder(), loop.body,
                                    Joined(arguments, From(op.inputs(), loop.first_captured())));
    const Vars kept = Joined(From(results, carried), state);
    for (size_t i = 0; i < kept.size(); ++i) columns[i][at] = kept[i];
    state = Part(results, 0, carried);
  }
  for (const Vars& column : columns) {
    const Type& type = op.output_types()[state.size()];
    state.push_back(turns > 0 ? Stack(column, {0}) : Zeros(op.builder(), type));
  }
  return state;
}

// A while's decomposition is a scan over all positions, with a branch that skips those at which it
// takes no turn. The scan carries the count of turns first.
Vars ScanOfBranches(const OpContext& op) {
  Builder builder = op.builder();
  const LoopForm loop("while", op.attrs());
  const Types& types = op.output_types();
  const auto turn = [&](const Vars& in) {
    const Var &position = in[0], &turns = in[1];
    const Vars state = Part(in, 2, 2 + loop.carried);
    const auto take = [&] {
      const Vars arguments = Joined({position}, Part(in, 2, 1 + loop.first_captured()));
      const Vars results = InlineBody(builder, loop.body,
                                      Joined(arguments, From(op.inputs(), loop.first_captured())));
      return Joined(Joined({turns + 1}, results), state);
    };
    const auto skip = [&] {
      Vars results = Joined({turns}, state);
      for (const Type& type : From(types, loop.first_stacked()))
        results.push_back(Zeros(builder, SliceType(type)));
      return results;
    };
    const Var is_in_range = position < op.x();
    return Cond(loop.stops ? is_in_range & state[0] : is_in_range, take, skip);
  };
  const Vars initial =
      Joined({builder.Scalar(0, DType::kInt64)}, Part(op.inputs(), 1, loop.first_sequence()));
  // The last sequence only gives the scan its length.
  const Vars sequences = Joined(Part(op.inputs(), loop.first_sequence(), loop.first_captured()),
                                {Iota(builder, op.attrs().ShapeOf("bound"), 0)});
  Vars results = EmitLoop(builder, {}, initial, sequences, {{"reverse", loop.reverse}}, turn);
  results.resize(types.size(), results[0]);
  if (loop.must_stop) {
    const Var turns = results[0], has_stopped = ~results[1];
    for (Var& result : results) result = Checked(result, has_stopped, kUnfinishedLoop, {turns});
  }
  return results;
}

// For each carried value, whether a gradient can reach it. The others must not be given a gradient
// of zero, because an op such as a square root at 0 would turn that into NaN.
std::vector<bool> CarriedWithGradients(const LoopForm& loop, const GradContext& g) {
  const Block& body = loop.body;
  std::set<std::string> floats, reached;
  std::vector<std::string> arguments;
  for (const VarDesc& var : body.vars) {
    if (IsFloat(var.type.dtype)) floats.insert(var.name);
    if (var.kind == VarKind::kInput) arguments.push_back(var.name);
  }
  const auto reach = [&](const std::string& name) {
    return floats.contains(name) && reached.insert(name).second;
  };
  for (int64_t i = loop.carried; i < std::ssize(body.outputs); ++i) {
    if (g.has_dy(loop.first_carried() + i)) reach(body.outputs[i]);
  }
  std::vector<bool> has_gradient(loop.carried);
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (const OpDesc& op : body.ops | std::views::reverse) {
      if (op.type != "stop_gradient" &&
          std::ranges::any_of(op.outputs, [&](const auto& name) { return reached.contains(name); }))
        std::ranges::for_each(op.inputs, reach);
    }
    for (int64_t i = 0; i < loop.carried; ++i) {
      const bool is_seeded =
          g.has_dy(loop.first_carried() + i) || g.has_dy(loop.first_history() + i);
      if (has_gradient[i] || !floats.contains(body.outputs[i]) ||
          !(is_seeded || reached.contains(arguments[1 + i])))
        continue;
      has_gradient[i] = has_grown = true;
      reach(body.outputs[i]);
    }
  }
  return has_gradient;
}

// A loop in the other direction, whose body repeats the forward body and pulls gradients back
// through it. It carries the gradients of the carried values and the sums for the captured ones.
// That of a while is a while over the turns that were taken.
Vars LoopGradient(const std::string& type, const GradContext& g) {
  Builder builder = g.builder();
  const LoopForm loop(type, g.attrs());
  // The indices below count from the first carried value.
  const int64_t first = loop.first_carried(), carried = loop.carried;
  const int64_t first_captured = carried + loop.sequences, results = std::ssize(loop.body.outputs);
  const Vars x = From(g.inputs(), first);

  // Inputs whose gradients are carried, and those whose gradients are stacked.
  std::vector<int64_t> summed, stacked;
  Vars initial;
  const std::vector<bool> is_reached = CarriedWithGradients(loop, g);
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    const bool is_carried = i < carried, is_sequence = !is_carried && i < first_captured;
    const bool has_gradient = is_carried ? is_reached[i] : g.needs(first + i);
    if (has_gradient && is_sequence) {
      stacked.push_back(i);
    } else if (has_gradient) {
      summed.push_back(i);
      initial.push_back(is_carried ? g.dy(first + i) : FullLike(x[i], 0));
    }
  }
  if (summed.empty() && stacked.empty()) return {};
  // Each backward turn reads what its forward turn did, and the gradients of that turn's outputs.
  Vars sequences;
  for (int64_t i = 0; i < first_captured; ++i)
    sequences.push_back(i < carried ? g.y(loop.first_history() + i) : x[i]);
  std::vector<int64_t> seeded;  // Stacked outputs that have a gradient.
  for (int64_t i = carried; i < results + carried; ++i) {
    if (!g.has_dy(first + i)) continue;
    seeded.push_back(i);
    sequences.push_back(g.dy(first + i));
  }

  const auto backward_turn = [&](const Vars& in) {
    const auto slices = in.begin() + 1 + std::ssize(initial);
    // Fresh names keep the pullback from following these values to where they came from.
    Vars arguments;
    for (int64_t i = 0; i < std::ssize(x); ++i)
      arguments.push_back(builder.Op("identity", {i < first_captured ? slices[i] : x[i]}));
    const Vars outputs = Joined(InlineBody(builder, loop.body, Joined({in[0]}, arguments)),
                                Part(arguments, 0, carried));
    Vars seeds(outputs.size()), wanted;
    for (size_t k = 0; k < summed.size() && summed[k] < carried; ++k) seeds[summed[k]] = in[1 + k];
    for (int64_t k = 0; k < std::ssize(seeded); ++k) seeds[seeded[k]] = slices[first_captured + k];
    for (const int64_t i : Joined(summed, stacked)) wanted.push_back(arguments[i]);
    Vars gradients = Pullback(builder, outputs, seeds, wanted);
    for (size_t k = 0; k < gradients.size(); ++k) {
      if (k < summed.size() && summed[k] >= first_captured) {
        gradients[k] = gradients[k] ? in[1 + k] + gradients[k] : in[1 + k];
      } else if (!gradients[k]) {
        gradients[k] = FullLike(wanted[k], 0);
      }
    }
    return gradients;
  };
  Attrs attrs = {{"reverse", !loop.reverse}};
  if (loop.is_while) attrs.Set("bound", g.attrs().ShapeOf("bound"));
  const Vars outputs =
      EmitLoop(builder, loop.is_while ? g.y(0) : Var(), initial, sequences, attrs, backward_turn);
  Vars gradients(g.inputs().size());
  size_t next = first;
  for (const int64_t i : Joined(summed, stacked))
    gradients[first + i] = outputs[std::min(next++, outputs.size() - 1)];
  return gradients;
}

OpDef LoopOp(const std::string& type) {
  return OpDef(type)
      .Inputs(1, OpDef::kAnyNumber)
      .Outputs(OpDef::kAnyNumber)
      .RequiredAttr("body", AttrKind::kBlock)
      .RequiredAttr("carried", AttrKind::kInt)
      .RequiredAttr("sequences", AttrKind::kInt)
      .OptionalAttr("reverse", false)
      .Gradient(std::bind_front(LoopGradient, type));
}

}  // namespace

OpDef ScanOp() { return LoopOp("scan").Infers(InferScan).Decomposes(Unroll); }

OpDef WhileOp() {
  return LoopOp("while")
      .RequiredAttr("bound", AttrKind::kShape)
      .OptionalAttr("stops", false)
      .OptionalAttr("must_stop", false)
      .Infers(InferWhile)
      .Decomposes(ScanOfBranches);
}

Vars EmitLoop(Builder builder, const Var& limit, const Vars& initial, const Vars& sequences,
              Attrs attrs, const BodyFunction& body) {
  Types arguments = Joined({{DType::kInt64}}, TypesOf(initial));
  for (const Var& sequence : sequences) arguments.push_back(SliceType(sequence.type()));
  RecordedBody recorded =
      RecordBody(builder, limit ? BodyKind::kWhile : BodyKind::kLoop, arguments, body);
  attrs.Set("body", std::move(recorded.block));
  attrs.Set("carried", initial.size());
  attrs.Set("sequences", sequences.size());
  const Vars inputs = Joined(Joined(initial, sequences), recorded.captured);
  return limit ? builder.OpOutputs("while", Joined({limit}, inputs), attrs)
               : builder.OpOutputs("scan", inputs, attrs);
}

}  // namespace scull
