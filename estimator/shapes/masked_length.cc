#include "scull/estimator/shapes/masked_length.h"

#include <algorithm>
#include <limits>

#include "scull/framework/ir/rewriter.h"
#include "scull/framework/primitives.h"
#include "scull/operators/nn/recurrent_ops.h"

namespace scull {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Builds the nodes that AxisTrace::NeedsLength names, with the padding left out.
class Masker {
 public:
  // `rows` is the size of `lengths`: 1, or the symbol of the rows.
  Masker(Var lengths, Dim length, Dim rows)
      : builder_(lengths.builder()),
        lengths_(std::move(lengths)),
        length_(std::move(length)),
        rows_(std::move(rows)) {}

  Vars Build(const Node& node, Vars in) {
    const std::string& type = node.op.type;
    const Attrs& attrs = node.op.attrs;
    if (type == "dim") {
      if (rows_ != 1) return {builder_.Fail("rows differ in length")};
      const Line line = LineOf(attrs.ShapeOf("size")[0], length_.symbol()).value_or(Line());
      return {Reshape(lengths_, {}) * DimValue(builder_, line.slope) +
              DimValue(builder_, line.offset)};
    }
    if (type == "scan") return RealTurns(attrs, std::move(in));
    if (type == "check") {
      // Some conditions, such as that a position is in its table, are the same for all rows.
      const Var longest = ReduceMax(lengths_);
      for (int axis = 0; axis < in[1].rank(); ++axis) {
        if (in[1].dim(axis) == length_) in[1] = in[1] | (Positions(in[1], axis) >= longest);
      }
    } else if (type == "gather") {
      in[0] = Hidden(in[0], attrs.Int("axis"), 0);
    } else if (type == "matmul") {
      in[0] = Hidden(in[0], attrs.Flag("transpose_a") ? -2 : -1, 0);
      in[1] = Hidden(in[1], attrs.Flag("transpose_b") ? -1 : -2, 0);
    } else if (type == "attention") {
      HideKeys(in);
    } else {
      for (const int64_t axis : attrs.IntList("axes"))
        in[0] = Hidden(in[0], axis, NeutralElement(type, in[0].dtype()));
    }
    return builder_.OpOutputs(type, in, attrs);
  }

  // The operands with which an lstm or a gru along the length keeps its states over the padding.
  Vars WithRealPositions(const std::string& type, const Vars& inputs) {
    RecurrenceOperands in = RecurrenceOperands::Of(type, inputs);
    const Var is_real = IsReal(in.projected, 0);
    in.real = in.real ? in.real & is_real : BroadcastTo(is_real, {length_, in.projected.dim(1), 1});
    return in.List();
  }

 private:
  // A scan becomes a while with the same body, which takes no turn at the padding.
  Vars RealTurns(const Attrs& attrs, Vars in) {
    if (rows_ != 1) return {builder_.Fail("rows differ in length")};
    in.insert(in.begin(), Reshape(lengths_, {}));
    const Vars results = builder_.OpOutputs("while", in, attrs.With("bound", Shape{length_}));
    return {results.begin() + 1, results.end()};
  }

  // A cast takes an infinity to an integer type's limit.
  static double NeutralElement(const std::string& reduction, DType dtype) {
    if (reduction == "reduce_min") return kInfinity;
    return reduction == "reduce_max" && dtype != DType::kBool ? -kInfinity : 0;
  }

  Var Positions(const Var& x, int64_t axis) {
    Shape along(x.rank(), 1);
    along[axis] = length_;
    return Iota(builder_, along, axis);
  }

  // Whether each position along `axis` is real, in a shape that broadcasts to x's.
  Var IsReal(const Var& x, int64_t axis) {
    Shape by_row(x.rank(), 1);
    if (rows_ != 1) {
      const Shape& shape = x.shape();
      const auto rows = std::ranges::find(shape, rows_);
      if (rows == shape.end()) return builder_.Fail("the rows have no axis of their own");
      by_row[rows - shape.begin()] = rows_;
    }
    return Positions(x, axis) < Reshape(lengths_, by_row);
  }

  // x with `fill` in place of the padding along `axis`, if that is the length.
  Var Hidden(const Var& x, int64_t axis, double fill) {
    if (!x.ok() || x.dim(axis) != length_) return x;
    if (axis < 0) axis += x.rank();
    if (Var vectors = fill == 0 ? HiddenEmbeddings(x, axis) : Var()) return vectors;
    return Where(IsReal(x, axis), x, Cast(builder_.Scalar(fill), x.dtype()));
  }

  // If x is the rows of a table, hiding their ids saves a pass over it, since the id -1 gives
  // zeros. Otherwise the result is absent.
  Var HiddenEmbeddings(const Var& x, int64_t axis) {
    const Node* reshape = ProducerOf(x, "reshape");
    if (reshape == nullptr) return {};
    const Editor editor(builder_);
    const Node* gather = editor.graph().ProducerOf(reshape->inputs[0], "gather");
    if (gather == nullptr || gather->op.attrs.Int("axis") != 0) return {};
    const Var table = editor.VarOf(gather->inputs[0]), ids = editor.VarOf(gather->inputs[1]);
    if (table.rank() != 2 || !IsConstant(table.shape()) || table.dim(1) != x.dim(-1) ||
        ids.dim(1) != 1)
      return {};
    Shape by_position = x.shape();
    by_position.back() = 1;
    const Var real_ids = Where(IsReal(x, axis), Reshape(ids, by_position), -1);
    return Reshape(GatherAlong(table, Reshape(real_ids, ids.shape()), 0), x.shape());
  }

  // The keys and values are cleared too, because a weight of 0 would not hide a NaN in them.
  void HideKeys(Vars& in) {
    constexpr size_t kMask = 3;
    const int rank = in[1].rank();
    Ints keys_last = AxisRange(0, rank);
    std::swap(keys_last[rank - 2], keys_last[rank - 1]);
    const Var is_real = Transpose(IsReal(in[1], rank - 2), keys_last);
    if (in.size() == kMask) in.push_back(builder_.Scalar(0, in[0].dtype()));
    in[kMask] = Where(is_real, in[kMask], -kInfinity);
    in[1] = Hidden(in[1], -2, 0);
    in[2] = Hidden(in[2], -2, 0);
  }

  Builder builder_;
  const Var lengths_;
  const Dim length_, rows_;
};

// An op of the source stays whole, and so keeps its fast kernel, unless a part of it needs the
// length. Then its parts take its place. An lstm or a gru has an operand for that.
absl::StatusOr<MaskedLength> Rewrite(const SignatureRun& run, const Graph& source,
                                     const LoweredGraph& lowered, const AxisTrace& trace,
                                     const Dim& length, const Dim& rows) {
  MaskedLength masked{.lengths_input = source.FreeName("real_lengths"),
                      .is_per_row = rows != 1,
                      .least = trace.least(),
                      .most = trace.most()};
  Rewriter rewriter(source);
  Masker masker(rewriter.Declare({masked.lengths_input, {DType::kInt64, {rows}}, VarKind::kInput}),
                length, rows);
  Vars vars(lowered.graph.values.size());  // What stands for each lowered value.
  for (int value = 0; value < std::ssize(source.values); ++value) {
    if (source.values[value].kind != VarKind::kValue)
      vars[lowered.values[value]] = rewriter.Mapped(value);
  }
  for (size_t index = 0; index < source.nodes.size(); ++index) {
    const Node& node = source.nodes[index];
    const size_t begin = lowered.first_nodes[index], end = lowered.first_nodes[index + 1];
    bool needs_length = false;
    for (size_t part = begin; part < end; ++part) needs_length |= trace.NeedsLength(part);
    if (!needs_length || IsRecurrence(node.op.type)) {
      const Vars inputs = rewriter.MappedInputs(node);
      rewriter.Copy(node, needs_length ? masker.WithRealPositions(node.op.type, inputs) : inputs);
      SCULL_RETURN_IF_ERROR(rewriter.builder().status());
      for (const int value : node.outputs) vars[lowered.values[value]] = rewriter.Mapped(value);
      continue;
    }
    for (size_t at = begin; at < end; ++at) {
      const Node& part = lowered.graph.nodes[at];
      Vars inputs;
      for (const int value : part.inputs) inputs.push_back(vars[value]);
      // A decomposition that records a body leaves its ops behind, without their arguments.
      if (!std::ranges::all_of(inputs, &Var::ok)) continue;
      const Vars outputs = trace.NeedsLength(at)
                               ? masker.Build(part, inputs)
                               : rewriter.builder().OpOutputs(part.op.type, inputs, part.op.attrs);
      SCULL_RETURN_IF_ERROR(rewriter.builder().status());
      for (size_t i = 0; i < outputs.size(); ++i) vars[part.outputs[i]] = outputs[i];
    }
    for (const int value : node.outputs) rewriter.Replace(value, vars[lowered.values[value]]);
  }

  std::vector<int> fetches;
  for (const std::string& name : run.fetches) fetches.push_back(source.Find(name));
  SCULL_ASSIGN_OR_RETURN(const Rewritten result, rewriter.Finish(fetches));
  masked.run.outputs = run.outputs;
  masked.run.rounded_inputs = run.rounded_inputs;
  for (const int value : result.values)
    masked.run.fetches.push_back(result.graph.values[value].name);
  SCULL_ASSIGN_OR_RETURN(masked.run.program, Verify({result.graph.ToBlock()}, source.registry));
  return masked;
}

}  // namespace

std::optional<MaskedLength> MaskedLength::Of(const SignatureRun& run, const Graph& source,
                                             const LoweredGraph& lowered, const std::string& symbol,
                                             const std::string& rows_symbol) {
  const AxisTrace trace(lowered.graph, symbol, AxisUse::kLength);
  for (const std::string& name : run.fetches) {
    if (!trace.IsPlain(lowered.values[source.Find(name)])) return std::nullopt;
  }
  const Dim length(symbol.c_str());
  if (!rows_symbol.empty()) {
    auto per_row = Rewrite(run, source, lowered, trace, length, rows_symbol.c_str());
    if (per_row.ok()) return *std::move(per_row);
  }
  auto shared = Rewrite(run, source, lowered, trace, length, 1);
  return shared.ok() ? std::optional(*std::move(shared)) : std::nullopt;
}

}  // namespace scull
