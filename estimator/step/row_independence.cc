// The proof is one pass over the lowered graph that gives each value a Kind, much as shapes are
// inferred. Inputs are kPerRow and weights are kFixed. An op that keeps the rows apart gives
// kPerRow again, a sum over the batch axis gives kSum, and that divided by the number of rows gives
// kMean. Whatever no rule covers is kMixed, which spreads to all that reads it and remembers the op
// where it began, for the user's error. A batch may be split if the loss ends as a sum or a mean
// that matches how accumulation weighs the parts.
//
// Reshapes may merge the batch axis with others, as [batch, 5, 8] becomes [5 * batch, 8]. So a
// kPerRow value also carries its run: the number of consecutive places on that axis that belong to
// one row, here 5.
#include "scull/estimator/step/row_independence.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "scull/executor/executor.h"
#include "scull/framework/ir/rewriter.h"
#include "scull/framework/transforms.h"

namespace scull {
namespace {

// How a value depends on the rows of the batch.
enum class Kind : uint8_t {
  kFixed,         // It does not.
  kPerRow,        // Each element belongs to one row, and depends on no other.
  kRowNumber,     // It depends on a row's place or on the batch's size, but on no row's values.
  kCount,         // It is the number of rows, times something fixed.
  kSum,           // The batch's value is the sum of its parts' values.
  kMean,          // The batch's value is the mean of its parts' values, weighted by their rows.
  kWeightedMean,  // As kMean, but the weights are sums that depend on the data.
  kMixed,         // None of these can be shown.
};

// The elements are alike all along the batch axis, so they can count as any row's.
constexpr int64_t kAnyRun = 0;

struct Dependence {
  Kind kind = Kind::kFixed;
  // For kPerRow: how many consecutive places of the batch axis belong to one row. It is above 1
  // where a reshape has merged later axes into that one.
  int64_t run = kAnyRun;
  // For kMixed: the op where it began.
  const OpDesc* cause = nullptr;
};

// The one axis that grows with the batch, and its size for a single row.
struct BatchAxis {
  int axis;
  int64_t per_row;
};

std::optional<int64_t> SizePerRow(const Dim& size) {
  const Dim per_row = size.Substitute({{kBatchSymbol, 1}});
  if (!per_row.is_constant() || per_row.value() < 1) return std::nullopt;
  // A mean's divisor is kept from going below 1, which matters only for a batch of no rows.
  const Dim whole = per_row * Dim(kBatchSymbol);
  if (size != whole && size != Max(whole, 1)) return std::nullopt;
  return per_row.value();
}

std::optional<BatchAxis> BatchAxisOf(const Shape& shape) {
  if (std::ranges::count(shape, false, &Dim::is_constant) != 1) return std::nullopt;
  const auto size = std::ranges::find(shape, false, &Dim::is_constant);
  const std::optional<int64_t> per_row = SizePerRow(*size);
  if (!per_row) return std::nullopt;
  return BatchAxis{static_cast<int>(size - shape.begin()), *per_row};
}

int64_t ElementsAfter(const Shape& shape, int axis) {
  return Product({shape.begin() + axis + 1, shape.end()}).value();
}

bool IsAdditive(Kind kind) { return kind == Kind::kSum || kind == Kind::kCount; }

// The program's forward work for `targets`, in primitives and weighted means.
absl::StatusOr<Rewritten> Lowered(const Program& program, const std::vector<std::string>& targets,
                                  const SymbolValues& lengths) {
  SCULL_ASSIGN_OR_RETURN(const Program needed, Prune(program, targets));
  SCULL_ASSIGN_OR_RETURN(
      const Graph source,
      Graph::FromBlock(Substitute(needed.desc().block, lengths), program.registry()));
  const auto decomposes = [](const Graph&, const Node& node) {
    return node.op.type != "weighted_mean";
  };
  Rewriter rewriter(source, {.decomposes = decomposes});
  for (const Node& node : source.nodes) rewriter.Copy(node);
  std::vector<int> target_ids;
  for (const std::string& name : targets) target_ids.push_back(source.Find(name));
  return rewriter.Finish(target_ids);
}

// Whether an index that follows from sizes alone sends each row to its own `run` places. Such an
// index is simply worked out, for a few sizes of batch.
bool PicksOwnRows(const Graph& graph, int index, const BatchAxis& picks, int64_t run) {
  const std::string& name = graph.values[index].name;
  absl::StatusOr<Program> program = Verify({graph.ToBlock()}, graph.registry);
  if (program.ok()) program = Prune(*program, {name});
  if (!program.ok()) return false;
  const int64_t stride = ElementsAfter(graph.values[index].type.shape, picks.axis) * picks.per_row;
  for (const int64_t rows : {1, 2, 3, 7}) {
    TensorMap feeds;
    for (const VarDesc& input : program->VarsOfKind(VarKind::kInput)) {
      const Shape shape = Substitute(input.type.shape, {{kBatchSymbol, rows}});
      feeds[input.name] = Tensor::Zeros(input.type.dtype, ToInts(shape)).value_or(Tensor());
    }
    const auto fetched = Executor({.threads = 1}).Run(*program, feeds, {name}, Scope());
    if (!fetched.ok()) return false;
    const Tensor& places = fetched->front();
    for (int64_t i = 0; i < places.size(); ++i) {
      const auto place = static_cast<int64_t>(places.At(i));
      if (place < 0 || place / run != i / stride % rows) return false;
    }
  }
  return true;
}

class RowTracer {
 public:
  explicit RowTracer(const Graph& graph)
      : graph_(graph), known_(graph.values.size()), is_data_(graph.values.size()) {
    for (size_t id = 0; id < known_.size(); ++id) {
      const Value& value = graph.values[id];
      if (value.kind == VarKind::kInput && !IsConstant(value.type.shape)) {
        known_[id] = {Kind::kPerRow, 1};
        is_data_[id] = true;
      }
    }
    for (const Node& node : graph.nodes) {
      Dependence result = Trace(node);
      if (result.kind == Kind::kMixed && !ReadsData(node)) result = {Kind::kRowNumber};
      for (const int id : node.outputs) {
        known_[id] = result;
        is_data_[id] = ReadsData(node);
      }
    }
  }

  const Dependence& operator[](int id) const { return known_[id]; }

 private:
  const Shape& ShapeOf(int id) const { return graph_.values[id].type.shape; }
  Kind KindOf(const Node& node, size_t input) const { return known_[node.inputs[input]].kind; }
  bool Reads(const Node& node, Kind kind) const {
    return std::ranges::any_of(node.inputs, [&](int id) { return known_[id].kind == kind; });
  }
  bool ReadsData(const Node& node) const {
    return std::ranges::any_of(node.inputs, [&](int id) { return is_data_[id]; });
  }
  bool ReadsOnly(const Node& node, std::initializer_list<Kind> kinds) const {
    return std::ranges::all_of(
        node.inputs, [&](int id) { return std::ranges::count(kinds, known_[id].kind) > 0; });
  }
  // Whether an axis, which may count from the end, grows with the batch.
  bool IsAlongRows(int id, int64_t axis) const {
    const Shape& shape = ShapeOf(id);
    return !shape[axis < 0 ? axis + std::ssize(shape) : axis].is_constant();
  }

  static Dependence Mixed(const Node& node) { return {Kind::kMixed, kAnyRun, &node.op}; }

  Dependence PerRow(const Node& node, int64_t run) const {
    const std::optional<BatchAxis> batch = BatchAxisOf(ShapeOf(node.outputs[0]));
    if (!batch || (run != kAnyRun && batch->per_row % run != 0)) return Mixed(node);
    return {Kind::kPerRow, batch->per_row == 1 ? 1 : run};
  }

  // The run that all operands have, or no value if they lay their rows out differently.
  std::optional<int64_t> CommonRun(const Node& node) const {
    int64_t run = kAnyRun;
    for (const int id : node.inputs) {
      if (known_[id].run == kAnyRun) continue;
      if (run != kAnyRun && run != known_[id].run) return std::nullopt;
      run = known_[id].run;
    }
    return run;
  }

  Dependence Trace(const Node& node) const {
    const std::string& type = node.op.type;
    if (type == "check" || type == "identity" || type == "stop_gradient")
      return known_[node.inputs[0]];
    for (const int id : node.inputs) {
      if (known_[id].kind == Kind::kMixed) return known_[id];
    }
    if (type == "dim") {
      const Dim& size = node.op.attrs.ShapeOf("size")[0];
      if (size.is_constant()) return {};
      return SizePerRow(size) ? Dependence{Kind::kCount} : Mixed(node);
    }
    if (ReadsOnly(node, {Kind::kFixed})) return TraceFixed(node);
    if (Reads(node, Kind::kRowNumber)) return TraceRowNumbers(node);
    if (ReadsOnly(node, {Kind::kFixed, Kind::kPerRow})) return TraceRows(node);
    return Reads(node, Kind::kPerRow) ? Mixed(node) : TraceTotals(node);
  }

  // Fixed operands may still be cut or spread to the size of the batch.
  Dependence TraceFixed(const Node& node) const {
    if (SymbolsOf(node.op.attrs).empty()) return {};
    if (node.op.type == "iota" && IsAlongRows(node.outputs[0], node.op.attrs.Int("axis")))
      return {Kind::kRowNumber};
    const bool is_spread = node.op.type == "iota" || node.op.type == "broadcast";
    return is_spread ? PerRow(node, kAnyRun) : Mixed(node);
  }

  // Row numbers may key random values, which are as good wherever their row stands, or let each row
  // pick from itself, as Hugging Face's transformers does to make an attention mask.
  Dependence TraceRowNumbers(const Node& node) const {
    if (node.op.type == "hash_to_uniform" && !ReadsData(node)) return PerRow(node, kAnyRun);
    if (!ReadsData(node)) return {Kind::kRowNumber};
    if (node.op.type != "gather" || KindOf(node, 0) != Kind::kPerRow ||
        !IsAlongRows(node.inputs[0], node.op.attrs.Int("axis")))
      return Mixed(node);
    const std::optional<BatchAxis> picks = BatchAxisOf(ShapeOf(node.inputs[1]));
    const int64_t run = known_[node.inputs[0]].run;
    if (!picks || run == kAnyRun || !PicksOwnRows(graph_, node.inputs[1], *picks, run))
      return Mixed(node);
    return PerRow(node, picks->per_row);
  }

  // The rules for an op whose operands are all kPerRow or kFixed.
  Dependence TraceRows(const Node& node) const {
    const std::string& type = node.op.type;
    const Attrs& attrs = node.op.attrs;
    const std::optional<int64_t> run = CommonRun(node);
    if (!run) return Mixed(node);
    if (type == "reshape") return TraceReshape(node);
    const int first = node.inputs[0];
    const bool loses_rows = IsConstant(ShapeOf(node.outputs[0]));
    if (type == "reduce_sum" || type == "matmul" || type == "scatter") {
      if (loses_rows) return {Kind::kSum};
      // Otherwise a product keeps the rows apart, unless it also contracts over them.
      const bool contracts_rows =
          type == "matmul" && IsAlongRows(first, attrs.Flag("transpose_a") ? -2 : -1);
      const bool scatters_rows =
          type == "scatter" && (IsAlongRows(node.inputs[1], attrs.Int("axis")) ||
                                IsAlongRows(node.outputs[0], attrs.Int("axis")));
      return contracts_rows || scatters_rows ? Mixed(node) : PerRow(node, *run);
    }
    if (type == "gather" || type == "cumsum" || type == "argsort" || type == "slice") {
      const bool crosses_rows =
          IsAlongRows(first, attrs.Int("axis")) || (type == "slice" && !SymbolsOf(attrs).empty());
      return crosses_rows && !IsWholeSlice(node) ? Mixed(node) : PerRow(node, *run);
    }
    if (type == "unfold" || type == "fold")
      return IsAlongRows(first, 0) ? PerRow(node, *run) : Mixed(node);
    const bool keeps_rows = node.def->instruction() || type == "cast" || type == "transpose" ||
                            type == "broadcast" || type.starts_with("reduce_");
    return keeps_rows ? PerRow(node, *run) : Mixed(node);
  }

  bool IsWholeSlice(const Node& node) const {
    return node.op.type == "slice" && node.op.attrs.Int("step") == 1 &&
           ShapeOf(node.inputs[0]) == ShapeOf(node.outputs[0]);
  }

  // A reshape keeps the number of consecutive elements that belong to one row.
  Dependence TraceReshape(const Node& node) const {
    const Shape &from = ShapeOf(node.inputs[0]), &to = ShapeOf(node.outputs[0]);
    const std::optional<BatchAxis> before = BatchAxisOf(from), after = BatchAxisOf(to);
    if (!before || !after) return Mixed(node);
    const int64_t run = known_[node.inputs[0]].run;
    const int64_t elements =
        (run == kAnyRun ? before->per_row : run) * ElementsAfter(from, before->axis);
    const int64_t step = ElementsAfter(to, after->axis);
    if (step == 0 || elements % step != 0) return Mixed(node);
    return PerRow(node, elements / step);
  }

  // Sums and means over the batch stay what they are under linear ops alone.
  Dependence TraceTotals(const Node& node) const {
    const std::string& type = node.op.type;
    const Kind a = KindOf(node, 0), b = KindOf(node, node.inputs.size() - 1);
    if (!SymbolsOf(node.op.attrs).empty()) return Mixed(node);
    if (type == "reshape" || type == "transpose" || type == "broadcast" || type == "slice")
      return {a};
    const bool gives_floats = IsFloat(graph_.values[node.outputs[0]].type.dtype);
    if (type == "weighted_mean" && IsAdditive(a) && b == Kind::kSum) return {Kind::kWeightedMean};
    if (type == "weighted_mean" || (type == "div" && gives_floats)) {
      if (IsAdditive(a) && b == Kind::kCount) return {Kind::kMean};
      return b == Kind::kFixed ? Dependence{a} : Mixed(node);
    }
    if (type == "neg" || type == "reduce_sum" || (type == "cast" && gives_floats)) return {a};
    if (type == "mul" || type == "matmul") {
      if (Reads(node, Kind::kFixed)) return {a == Kind::kFixed ? b : a};
      if (Reads(node, Kind::kMean) && Reads(node, Kind::kCount)) return {Kind::kSum};
    }
    if (type == "add" || type == "sub") {
      if (IsAdditive(a) && IsAdditive(b)) return {a == b ? a : Kind::kSum};
      if (ReadsOnly(node, {Kind::kMean, Kind::kFixed})) return {Kind::kMean};
    }
    return Mixed(node);
  }

  const Graph& graph_;
  std::vector<Dependence> known_;
  std::vector<bool> is_data_;  // Whether it follows from the values of the rows.
};

std::string Named(const OpDesc& op) {
  return op.scope.empty() ? Text("the op '", op.name, "'") : Text("'", op.scope, "'");
}

std::string MixesRows(const Dependence& value) {
  return Text(Named(*value.cause), " combines the rows of a batch, or their losses, in a way that ",
              "its parts cannot repeat");
}

}  // namespace

absl::StatusOr<std::string> WhyTrainingCannotSplit(const BuiltModel& train,
                                                   const SymbolValues& lengths) {
  const Program& program = train.main;
  if (HasNamedOptimizer(program)) return "the model has several optimizers, or a named one";
  if (program.FindVar(kRunsPerUpdateName) == nullptr || program.desc().loss.empty())
    return "the model updates its state without Minimize";
  for (const OpDesc& op : program.ops()) {
    if (op.role == Role::kForward && program.registry().Find(op.type)->writes_state() &&
        op.outputs[0] != kRandomStepName)
      return Text("'", op.outputs[0], "' is a statistic of the whole batch");
  }

  // Accumulation weighs each part's gradient by its share, or adds them if there is none.
  const bool has_share = program.FindVar(kLossShareName) != nullptr;
  std::vector<std::string> targets = {program.desc().loss};
  if (has_share) targets.emplace_back(kLossShareName);
  SCULL_ASSIGN_OR_RETURN(const Rewritten lowered, Lowered(program, targets, lengths));
  const RowTracer tracer(lowered.graph);
  const Dependence& loss = tracer[lowered.values.front()];
  if (loss.kind == Kind::kMixed) return MixesRows(loss);
  const Kind share = has_share ? tracer[lowered.values.back()].kind : Kind::kFixed;
  const bool is_exact = (!has_share && IsAdditive(loss.kind)) ||
                        (share == Kind::kCount && loss.kind == Kind::kMean) ||
                        (share == Kind::kSum && loss.kind == Kind::kWeightedMean);
  return is_exact ? "" : "the loss is not one sum or mean over the rows";
}

absl::StatusOr<std::string> WhyEvaluationCannotSplit(const BuiltModel& eval,
                                                     const SymbolValues& lengths) {
  SCULL_ASSIGN_OR_RETURN(const Rewritten lowered, Lowered(eval.main, eval.fetches, lengths));
  const RowTracer tracer(lowered.graph);
  for (const int id : lowered.values) {
    const Dependence& value = tracer[id];
    if (value.kind == Kind::kMixed) return MixesRows(value);
    if (!IsAdditive(value.kind) && value.kind != Kind::kPerRow)
      return "a metric is not a sum over the rows";
  }
  return "";
}

}  // namespace scull
