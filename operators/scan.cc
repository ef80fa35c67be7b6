// The scan op: inputs (carried..., sequences..., captured...), and outputs (last carried...,
// stacked outputs..., the carried values before each turn...). The last group is for backward.
// Its body maps (turn, carried..., slices..., captured...) to (carried..., outputs...).
#include <algorithm>

#include "scull/framework/backward.h"
#include "scull/framework/ir/body.h"
#include "scull/framework/primitives.h"
#include "scull/operators/control_flow.h"
#include "scull/operators/families.h"
#include "scull/operators/tensor/concatenation.h"

namespace scull {
namespace {

template <typename T>
std::vector<T> Part(const std::vector<T>& all, int64_t begin, int64_t end) {
  return {all.begin() + begin, all.begin() + end};
}

template <typename T>
std::vector<T> Joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Type SliceType(Type sequence) {
  if (!sequence.shape.empty()) sequence.shape.erase(sequence.shape.begin());
  return sequence;
}

absl::StatusOr<Types> InferScan(const Types& in, const Attrs& attrs) {
  const int64_t carried = attrs.Int("carried"), sequences = attrs.Int("sequences");
  if (carried < 0 || sequences < 1 || sequences > std::ssize(in) - carried) {
    return InvalidArgument(carried, " carried values and ", sequences, " sequences do not fit ",
                           in.size(), " inputs; there must be a sequence");
  }
  const Types arguments = InputTypes(attrs.BlockOf("body"));
  const Types results = OutputTypes(attrs.BlockOf("body"));
  if (arguments.size() != in.size() + 1 || std::ssize(results) < carried) {
    return InvalidArgument("its body has ", arguments.size(), " inputs and ", results.size(),
                           " outputs, expected ", in.size() + 1, " and at least ", carried);
  }
  SCULL_RETURN_IF_ERROR(ExpectType("the body's first input", arguments[0], {DType::kInt64}));
  for (int64_t i = 0; i < std::ssize(in); ++i) {
    const bool is_sequence = i >= carried && i < carried + sequences;
    if (is_sequence && (in[i].shape.empty() || in[i].shape[0] != in[carried].shape[0])) {
      return InvalidArgument("sequences ", in[carried], " and ", in[i],
                             " need a first axis of one length");
    }
    SCULL_RETURN_IF_ERROR(ExpectType(Text("the body's input ", i + 1), arguments[i + 1],
                                     is_sequence ? SliceType(in[i]) : in[i]));
    if (i < carried)
      SCULL_RETURN_IF_ERROR(ExpectType(Text("after a turn, carried value ", i), results[i], in[i]));
  }
  Types stacked = Joined(Part(results, carried, std::ssize(results)), Part(in, 0, carried));
  for (Type& type : stacked) type.shape.insert(type.shape.begin(), in[carried].shape[0]);
  return Joined(Part(in, 0, carried), stacked);
}

// The decomposition: a copy of the body for each turn.
Vars Unroll(const OpContext& op) {
  constexpr int64_t kMostUnrolledOps = 2'000'000;
  const int64_t carried = op.attrs().Int("carried"),
                first_captured = carried + op.attrs().Int("sequences");
  const Block& body = op.attrs().BlockOf("body");
  const Dim length = op.x(carried).dim(0);
  if (!length.is_constant() || length.value() * std::ssize(body.ops) > kMostUnrolledOps) {
    return {op.builder().Fail(Text("cannot unroll ", length, " turns of ", body.ops.size(),
                                   " ops; the most is ", kMostUnrolledOps, " ops"))};
  }
  std::vector<Vars> slices;
  for (int64_t i = carried; i < first_captured; ++i) slices.push_back(Unstack(op.x(i), 0));

  const int64_t turns = length.value();
  Vars state = Part(op.inputs(), 0, carried);
  std::vector<Vars> columns(op.output_types().size() - carried, Vars(turns));
  for (int64_t turn = 0; turn < turns && op.builder().status().ok(); ++turn) {
    const int64_t at = op.attrs().Flag("reverse") ? turns - 1 - turn : turn;
    Vars arguments = Joined({DimValue(op.builder(), at)}, state);
    for (const Vars& sequence : slices) arguments.push_back(sequence[at]);
    const Vars results =
        InlineBody(op.builder(), body,
                   Joined(arguments, Part(op.inputs(), first_captured, std::ssize(op.inputs()))));
    const Vars kept = Joined(Part(results, carried, std::ssize(results)), state);
    for (size_t i = 0; i < kept.size(); ++i) columns[i][at] = kept[i];
    state = Part(results, 0, carried);
  }
  for (const Vars& column : columns) {
    const Type& type = op.output_types()[state.size()];
    state.push_back(turns > 0 ? Stack(column, {0})
                              : BroadcastTo(op.builder().Scalar(0, type.dtype), type.shape));
  }
  return state;
}

// `body` maps (turn, carried..., slices...) to (carried..., outputs...).
Vars EmitScan(Builder builder, const Vars& initial, const Vars& sequences, bool reverse,
              const BodyFunction& body) {
  Types arguments = Joined({{DType::kInt64}}, TypesOf(initial));
  for (const Var& sequence : sequences) arguments.push_back(SliceType(sequence.type()));
  RecordedBody recorded = RecordBody(builder, BodyKind::kLoop, arguments, body);
  return builder.OpOutputs("scan", Joined(Joined(initial, sequences), recorded.captured),
                           {{"body", std::move(recorded.block)},
                            {"carried", initial.size()},
                            {"sequences", sequences.size()},
                            {"reverse", reverse}});
}

// A scan in the other direction, whose body repeats the forward body and pulls gradients back
// through it. It carries the gradients of the carried values and the sums for the captured ones.
Vars ScanGradient(const GradContext& g) {
  Builder builder = g.builder();
  const Block& body = g.attrs().BlockOf("body");
  const int64_t carried = g.attrs().Int("carried"),
                first_captured = carried + g.attrs().Int("sequences");
  const int64_t inputs = std::ssize(g.inputs()), results = std::ssize(body.outputs);

  // Inputs whose gradients are carried, and those whose gradients are stacked.
  std::vector<int64_t> summed, stacked;
  Vars initial;
  for (int64_t i = 0; i < inputs; ++i) {
    const bool is_carried = i < carried, is_sequence = !is_carried && i < first_captured;
    const bool has_gradient = is_carried ? IsFloat(g.x(i).dtype()) : g.needs(i);
    if (has_gradient && is_sequence) {
      stacked.push_back(i);
    } else if (has_gradient) {
      summed.push_back(i);
      initial.push_back(is_carried ? g.dy(i) : FullLike(g.x(i), 0));
    }
  }
  // Each backward turn reads what its forward turn did, and the gradients of that turn's outputs.
  Vars sequences;
  for (int64_t i = 0; i < first_captured; ++i)
    sequences.push_back(i < carried ? g.y(results + i) : g.x(i));
  std::vector<int64_t> seeded;  // Stacked outputs that have a gradient.
  for (int64_t i = carried; i < results + carried; ++i) {
    if (!g.has_dy(i)) continue;
    seeded.push_back(i);
    sequences.push_back(g.dy(i));
  }

  const auto backward_turn = [&](const Vars& in) {
    const auto slices = in.begin() + 1 + std::ssize(initial);
    // Fresh names keep the pullback from following these values to where they came from.
    Vars arguments;
    for (int64_t i = 0; i < inputs; ++i)
      arguments.push_back(builder.Op("identity", {i < first_captured ? slices[i] : g.x(i)}));
    const Vars outputs =
        Joined(InlineBody(builder, body, Joined({in[0]}, arguments)), Part(arguments, 0, carried));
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
  const Vars outputs =
      EmitScan(builder, initial, sequences, !g.attrs().Flag("reverse"), backward_turn);
  Vars gradients(inputs);
  size_t next = 0;
  for (const int64_t i : Joined(summed, stacked))
    gradients[i] = outputs[std::min(next++, outputs.size() - 1)];
  return gradients;
}

}  // namespace

OpDef ScanOp() {
  return OpDef("scan")
      .Inputs(1, OpDef::kAnyNumber)
      .Outputs(OpDef::kAnyNumber)
      .RequiredAttr("body", AttrKind::kBlock)
      .RequiredAttr("carried", AttrKind::kInt)
      .RequiredAttr("sequences", AttrKind::kInt)
      .OptionalAttr("reverse", false)
      .Infers(InferScan)
      .Decomposes(Unroll)
      .Gradient(ScanGradient);
}

ScanValues Scan(const Vars& initial, const Vars& sequences,
                const std::function<ScanValues(const Vars&, const Vars&)>& body,
                const ScanOptions& options) {
  const Vars operands = Joined(sequences, initial);
  Builder builder = operands.empty() ? Var().builder() : operands[0].builder();
  const int64_t carried = std::ssize(initial);
  int64_t outputs = 0;
  Vars all = EmitScan(builder, initial, sequences, options.reverse, [&](const Vars& in) {
    const ScanValues next = body(Part(in, 1, 1 + carried), Part(in, 1 + carried, std::ssize(in)));
    if (std::ssize(next.carried) != carried) {
      builder.Fail(Text("the loop carries ", carried, " values, but its body returns ",
                        next.carried.size()));
    }
    outputs = std::ssize(next.outputs);
    return Joined(next.carried, next.outputs);
  });
  all.resize(carried + outputs, all[0]);
  return {Part(all, 0, carried), Part(all, carried, carried + outputs)};
}

}  // namespace scull
