// Finds the ONNX ops that a program holds as several of its own, such as batch norm and Gemm.
// Runtimes have faster kernels for the whole ops.
#include <algorithm>

#include "scull/io/formats/export/exporter.h"

namespace scull::exporting {
namespace {

// An input of the op that computes `var`; absent unless `var` is present and the op of this type.
Var InputOf(const Var& var, const char* type, size_t index) {
  const Vars inputs = var ? var.builder().InputsOf(var, type) : Vars();
  return index < inputs.size() ? inputs[index] : Var();
}

// (x - mean) * (1 / sqrt(variance + epsilon) * weight) + bias, which is batch norm's test form.
Var AsBatchNorm(const OpUse& op) {
  const Var centered = InputOf(op.x(0), "mul", 0), scale = InputOf(op.x(0), "mul", 1);
  const Var x = InputOf(centered, "sub", 0), inverse = InputOf(scale, "mul", 0);
  const Var padded = InputOf(InputOf(inverse, "div", 1), "sqrt", 0);
  const std::optional<double> epsilon = KnownNumber(InputOf(padded, "add", 1));
  if (!x || !epsilon || x.rank() < 2 || KnownNumber(InputOf(inverse, "div", 0)) != 1) return {};

  Shape per_channel(x.rank(), 1);
  per_channel[1] = x.dim(1);
  Vars operands = {x};
  for (const Var& spread : {InputOf(scale, "mul", 1), op.x(1), InputOf(centered, "sub", 1),
                            InputOf(padded, "add", 0)}) {
    const Var vector = InputOf(spread, "reshape", 0);
    if (!vector || vector.rank() != 1 || spread.shape() != per_channel) return {};
    operands.push_back(vector);
  }
  return op.As("BatchNormalization", operands, {{"epsilon", *epsilon}});
}

Var AsGemm(const OpUse& op) {
  const Node* product = ProducerOf(op.x(0), "matmul");
  if (product == nullptr || op.x(0).rank() != 2 || op.x(1).shape() != Shape{op.x(0).dim(1)}) {
    return {};
  }
  const Attrs& attrs = product->op.attrs;
  return op.As("Gemm", {InputOf(op.x(0), "matmul", 0), InputOf(op.x(0), "matmul", 1), op.x(1)},
               {{"transA", attrs.Flag("transpose_a")}, {"transB", attrs.Flag("transpose_b")}});
}

// A sum over its constant count.
Var AsMean(const OpUse& op) {
  const Node* sum = ProducerOf(op.x(0), "reduce_sum");
  if (sum == nullptr) return {};
  const Var x = InputOf(op.x(0), "reduce_sum", 0);
  Ints axes = sum->op.attrs.IntList("axes");
  Type kept = x.type();
  Dim count = 1;
  for (int64_t& axis : axes) {
    axis = *ResolveAxis(axis, x.rank());
    count = count * kept.shape[axis];
    kept.shape[axis] = 1;
  }
  if (axes.empty() || !count.is_constant() || count == 0 ||
      KnownNumber(op.x(1)) != static_cast<double>(count.value())) {
    return {};
  }
  if (x.rank() > 3 && std::ssize(axes) == x.rank() - 2 && std::ranges::min(axes) == 2) {
    return Reshape(op.Emit("GlobalAveragePool", kept, {x}), op.result().shape);
  }
  return op.Reduce("ReduceMean", op.result(), x, sum->op.attrs);
}

// where(high <= x, high, where(x <= low, low, x)), which is Clamp.
Var AsClip(const OpUse& op) {
  const Var x = InputOf(op.x(2), "where", 2), below = InputOf(op.x(2), "where", 0);
  const Var low = InputOf(op.x(2), "where", 1), high = op.x(1);
  const auto is_x = [&](const Var& var) { return var && var.name() == x.name(); };
  const std::optional<double> least = KnownNumber(low), most = KnownNumber(high);
  const bool matches = least && most && *least <= *most && is_x(InputOf(below, "less_equal", 0)) &&
                       KnownNumber(InputOf(below, "less_equal", 1)) == least &&
                       KnownNumber(InputOf(op.x(0), "less_equal", 0)) == most &&
                       is_x(InputOf(op.x(0), "less_equal", 1));
  return matches ? op.As("Clip", {x, low, high}) : Var();
}

}  // namespace

Var Fused(const OpUse& op) {
  if (op.result().dtype != DType::kFloat32) return {};
  if (op.type() == "div") return AsMean(op);
  if (op.type() == "where") return AsClip(op);
  if (op.type() != "add") return {};
  const Var norm = AsBatchNorm(op);
  return norm ? norm : AsGemm(op);
}

std::optional<Tensor> KnownValue(const Var& var) {
  const Var before_cast = InputOf(var, "cast", 0), source = before_cast ? before_cast : var;
  Tensor value;
  if (const Node* constant = ProducerOf(source, "constant")) {
    value = constant->op.attrs.TensorOf("value");
  } else if (const Node* dim = ProducerOf(source, "dim");
             dim != nullptr && IsConstant(dim->op.attrs.ShapeOf("size"))) {
    value = Tensor::Scalar(dim->op.attrs.ShapeOf("size")[0].value());
  } else {
    return std::nullopt;
  }
  const absl::StatusOr<Tensor> cast = value.Cast(var.dtype());
  return cast.ok() ? std::optional(*cast) : std::nullopt;
}

std::optional<double> KnownNumber(const Var& var) {
  const std::optional<Tensor> value = var && var.rank() == 0 ? KnownValue(var) : std::nullopt;
  return value ? std::optional(value->At(0)) : std::nullopt;
}

}  // namespace scull::exporting
