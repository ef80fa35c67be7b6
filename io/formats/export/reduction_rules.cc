// These rules export the ops that combine elements along axes, products and attention among them.
#include <limits>

#include "scull/io/formats/export/exporter.h"

namespace scull::exporting {
namespace {

Vars ExportSum(const OpUse& op) {
  return {op.Reduce("ReduceSum", op.result(), op.x(), op.attrs())};
}

// In Scull a NaN wins, and ONNX does not say. Adding the sum of the NaNs makes it win there too.
Vars ExportExtreme(const OpUse& op) {
  const char* type = op.type() == "reduce_max" ? "ReduceMax" : "ReduceMin";
  const Var y = op.Reduce(type, op.result(), op.x(), op.attrs());
  if (!IsFloat(y.dtype())) return {y};
  const Var nans = Where(Equal(op.x(), op.x()), 0, op.x());
  return {y + op.Reduce("ReduceSum", op.result(), nans, op.attrs())};
}

Vars ExportCumSum(const OpUse& op) {
  return {op.As("CumSum", {op.x(), op.Size(op.attrs().Int("axis"))})};
}

// ONNX's TopK is a stable sort too, but it gives NaN no place. So floats are sorted twice: by
// value, and then by whether they are NaN.
Vars ExportArgSort(const OpUse& op) {
  const Var x = op.x();
  const int64_t axis = op.attrs().Int("axis");
  if (Product(x.shape()) == 0) return {op.Zeros(op.result())};
  const auto order_of = [&](const Var& keys) {
    return op.exporter().Emit("TopK", {keys.type(), op.result()}, {keys, op.Sizes({x.dim(axis)})},
                              {{"axis", axis}, {"largest", op.attrs().Flag("descending")}})[1];
  };
  if (!IsFloat(x.dtype())) return {order_of(x)};
  const auto sorted = [&](const Var& values, const Var& order) {
    return op.Emit("GatherElements", values.type(), {values, order}, {{"axis", axis}});
  };
  const Var nan = IsNan(x);
  const Var order = order_of(Where(nan, 0, x));
  return {sorted(order, order_of(sorted(Cast(nan, x.dtype()), order)))};
}

Vars ExportMatmul(const OpUse& op) {
  const bool swaps[] = {op.attrs().Flag("transpose_a"), op.attrs().Flag("transpose_b")};
  if (op.result().shape.size() == 2 && IsFloat(op.result().dtype) && (swaps[0] || swaps[1])) {
    return {op.As("Gemm", op.inputs(), {{"transA", swaps[0]}, {"transB", swaps[1]}})};
  }
  Vars operands = op.inputs();
  for (int i = 0; i < 2; ++i) {
    if (!swaps[i]) continue;
    Ints order = AxisRange(0, operands[i].rank());
    std::swap(order.end()[-1], order.end()[-2]);
    operands[i] = Transpose(operands[i], order);
  }
  return {op.As("MatMul", operands)};
}

// The decomposition also gives the log-sum-exp, and so has no Softmax for a runtime to find.
Vars ExportAttention(const OpUse& op) {
  constexpr double kMasked = -std::numeric_limits<double>::infinity();
  if (op.inputs().size() > 4) return {};
  Var scores = Matmul(op.x(0) * op.attrs().Float("scale"), op.x(1), {.transpose_b = true});
  if (op.x(3)) scores = scores + op.x(3);
  if (op.attrs().Flag("causal")) {
    const Var row = Iota(op.builder(), {scores.dim(-2), 1}, 0);
    scores = Where(Iota(op.builder(), {scores.dim(-1)}, 0) <= row, scores, kMasked);
  }
  if (!op.x(3)) return {Matmul(op.builder().Op("softmax", {scores}), op.x(2))};
  const Var largest = op.Reduce("ReduceMax", op.output_types()[1], scores,
                                {{"axes", Ints{-1}}, {"keep_dims", true}});
  const Var all_masked = Equal(largest, kMasked);
  const Var weights = op.builder().Op("softmax", {Where(all_masked, 0, scores)});
  return {Where(all_masked, 0, Matmul(weights, op.x(2)))};
}

}  // namespace

Var OpUse::Reduce(const std::string& type, const Type& result, const Var& x,
                  const Attrs& attrs) const {
  Ints axes = attrs.IntList("axes");
  if (axes.empty()) return x;
  // ONNX Runtime ignores a negative axis of an empty tensor.
  for (int64_t& axis : axes) axis += axis < 0 ? x.rank() : 0;
  const Attrs kept = {{"keepdims", attrs.Flag("keep_dims")}};
  if (opset() >= 18 || type == "ReduceSum") return Emit(type, result, {x, List(axes)}, kept);
  return Emit(type, result, {x}, kept.With("axes", axes));
}

Rules ReductionRules() {
  using enum Takes;
  return {
      {"reduce_sum", {kWide, ExportSum}},
      {"reduce_max", {kOrdered, ExportExtreme}},
      {"reduce_min", {kOrdered, ExportExtreme}},
      {"cumsum", {kWide, ExportCumSum}},
      {"argsort", {kOrdered, ExportArgSort}},
      {"matmul", {kWide, ExportMatmul}},
      {"attention", {kAll, ExportAttention}},
      {"softmax",
       {kAll, [](const OpUse& op) -> Vars { return {op.As("Softmax", {op.x()}, op.attrs())}; }}},
      {"log_softmax",
       {kAll, [](const OpUse& op) -> Vars { return {op.As("LogSoftmax", {op.x()}, op.attrs())}; }}},
  };
}

}  // namespace scull::exporting
