// These rules import the matrix products.
#include <algorithm>

#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"

namespace scull {
namespace {

// Gives two axes one size where either is symbolic. The op itself reports unequal constants.
void Equate(Var& a, int a_axis, Var& b, int b_axis) {
  if (!a.ok() || !b.ok() || a.dim(a_axis) == b.dim(b_axis)) return;
  if (!b.dim(b_axis).is_constant()) {
    b = NodeUse::WithSize(b, b_axis, a.dim(a_axis));
  } else if (!a.dim(a_axis).is_constant()) {
    a = NodeUse::WithSize(a, a_axis, b.dim(b_axis));
  }
}

// If b is a matrix, a's leading axes are joined into one, so that b's gradient is a single product
// and needs no sum afterwards.
Var Multiplied(const Var& a, const Var& b, const MatmulOptions& options) {
  if (a.rank() <= 2 || b.rank() != 2 || options.transpose_a) return Matmul(a, b, options);
  Shape shape(a.shape().begin(), a.shape().end() - 1);
  const Var y = Matmul(Reshape(a, {Product(shape), a.dim(-1)}), b, options);
  shape.push_back(b.dim(options.transpose_b ? 0 : 1));
  return Reshape(y, shape);
}

RuleResult Gemm(const NodeUse& use) {
  Var a = use.x(0), b = use.x(1);
  const bool any_rank = use.opset() >= 29 && a.rank() > 0;
  if ((a.rank() != 2 && !any_rank) || b.rank() != 2) {
    return InvalidArgument("it takes matrices, not ", a.shape(), " and ", b.shape());
  }
  const MatmulOptions options = {use.Flag("transA") && a.rank() > 1, use.Flag("transB")};
  Equate(a, a.rank() - (options.transpose_a ? 2 : 1), b, options.transpose_b ? 1 : 0);
  const auto times = [](const Var& x, double factor) { return factor == 1 ? x : x * factor; };
  const Var product = times(Multiplied(a, b, options), use.Float("alpha", 1));
  const double beta = use.Float("beta", 1);
  if (!use.x(2) || beta == 0 || !product.ok()) return Vars{product};
  const Vars terms = use.Matched({product, times(use.x(2), beta)});
  const Var y = terms[0] + terms[1];
  if (!y.ok() || y.shape() == terms[0].shape()) return Vars{y};
  return InvalidArgument("the addend is ", use.x(2).shape(), ", expected it to broadcast to ",
                         product.shape());
}

RuleResult MatMul(const NodeUse& use) {
  Var a = use.x(0), b = use.x(1);
  const int a_rank = a.rank(), b_rank = b.rank();
  if (a_rank == 0 || b_rank == 0) return InvalidArgument("it takes no scalars");
  Equate(a, a_rank - 1, b, std::max(b_rank - 2, 0));
  for (int back = 3; back <= std::min(a_rank, b_rank); ++back) {
    if (a.dim(-back) != 1 && b.dim(-back) != 1) Equate(a, a_rank - back, b, b_rank - back);
  }
  return Vars{Multiplied(a, b, {})};
}

// An operand of ONNX Runtime's FusedMatMul. With `batch`, its first axis moves to before the last;
// with `matrices`, the last two axes are then swapped.
RuleResult TransposeMatrices(const NodeUse& use) {
  Var x = use.x();
  const int rank = x.rank();
  if (rank < 2) return Vars{x};
  if (use.Flag("batch")) x = MovedAxis(x, 0, rank - 2);
  return Vars{use.Flag("matrices") ? MovedAxis(x, rank - 1, rank - 2) : x};
}

}  // namespace

Rules MatrixRules() {
  return {
      {"Gemm", 2, 3, "alpha beta broadcast transA transB", Gemm},
      {"MatMul", 2, 2, "", MatMul},
      {"scull.TransposeMatrices", 1, 1, "batch matrices", TransposeMatrices},
  };
}

}  // namespace scull
