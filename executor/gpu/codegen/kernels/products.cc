// This file plans matrix products. They go to the BLAS library where it can take them and that
// pays, and otherwise to a plain kernel with an item for each result.
#include <cstdlib>
#include <optional>

#include "scull/executor/gpu/codegen/plan.h"

namespace scull::gpu {
namespace {

// Throws unless an int can reach every element.
void CheckReach(const Matrices& matrices, const Ints& batch, int64_t rows, int64_t columns) {
  int64_t reach = Count({std::abs(matrices.row_stride), rows - 1}) +
                  Count({std::abs(matrices.column_stride), columns - 1});
  for (size_t i = 0; i < batch.size(); ++i)
    reach += Count({std::abs(matrices.batch_strides[i]), batch[i] - 1});
  Narrow(reach);
}

void AddPlain(Plan& plan, const Product& product) {
  const auto& [dtype, batch, m, n, k, a, b, c] = product;
  plan.Add("product", Count({Count(batch), m, n}))
      .Element(dtype)
      .Loads("a", a.start, dtype)
      .Loads("b", b.start, dtype)
      .Stores("c", c.start, dtype)
      .Int("m", m)
      .Int("n", n)
      .Int("k", k)
      .Int("a_row", a.row_stride)
      .Int("a_column", a.column_stride)
      .Int("b_row", b.row_stride)
      .Int("b_column", b.column_stride)
      .Int("c_row", c.row_stride)
      .Do("const int matrix = i / (m * n), row = i / n % m, column = i % n;")
      .Offsets("matrix", batch,
               {{"a_at", a.batch_strides}, {"b_at", b.batch_strides}, {"c_at", c.batch_strides}})
      .Do(R"(
const int left = a_at + row * a_row, right = b_at + column * b_column;
T total = 0;
for (int j = 0; j < k; ++j) total = sum(total, product(a(left + j * a_column), b(right + j * b_row)));
store_c(c_at + row * c_row + column, total);)");
}

// The library steps along one axis of the batch, and each point of the others takes a call.
bool AddThroughBlas(Plan& plan, const Product& product) {
  // Many calls are not worth it unless each has this many multiply-adds.
  constexpr int64_t kMostSmallCalls = 64, kLargeWork = 1 << 21;
  const auto& [dtype, batch, m, n, k, a, b, c] = product;
  const double work = static_cast<double>(m * n) * static_cast<double>(k);
  const bool has_types = a.start.is_narrow ? b.start.is_narrow && plan.limits().blas_bfloat16
                                           : !b.start.is_narrow && !c.start.is_narrow;
  const auto left = ForBlas(a, m, k), right = ForBlas(b, k, n), result = ForBlas(c, m, n);
  if (!SuitsBlas(plan, product) || !has_types || !left || !right || !result) return false;

  Gemm first{dtype, 1, m, n, k, *left, *right, *result};
  Walk walk = Merged({batch, {a.batch_strides, b.batch_strides, c.batch_strides}});
  constexpr BlasMatrix Gemm::* kMatrices[] = {&Gemm::a, &Gemm::b, &Gemm::c};
  if (!walk.dims.empty()) {
    const auto axis = std::ranges::max_element(walk.dims) - walk.dims.begin();
    if (walk.strides[0][axis] >= 0 && walk.strides[1][axis] >= 0) {
      first.count = walk.dims[axis];
      walk.dims[axis] = 1;
      for (int i = 0; i < 3; ++i) (first.*kMatrices[i]).batch_stride = walk.strides[i][axis];
    }
  }
  const int64_t calls = Count(walk.dims);
  if (calls > kMostSmallCalls && work * static_cast<double>(first.count) < kLargeWork) return false;
  const Ints steps = DenseStrides(walk.dims);
  for (int64_t call = 0; call < calls; ++call) {
    Gemm gemm = first;
    for (size_t axis = 0; axis < steps.size(); ++axis) {
      const int64_t position = call / steps[axis] % walk.dims[axis];
      for (int i = 0; i < 3; ++i) {
        Operand& start = (gemm.*kMatrices[i]).start;
        start = start.Plus(position * walk.strides[i][axis], dtype);
      }
    }
    plan.Add(gemm);
  }
  return true;
}

void AddWhole(Plan& plan, const Product& product) {
  if (!AddThroughBlas(plan, product)) AddPlain(plan, product);
}

// Makes a batch of the pieces of k, and adds up their results.
void AddInPieces(Plan& plan, const Product& product, int64_t results, int64_t span) {
  const int64_t whole = product.k / span, pieces = CeilDiv(product.k, span);
  const Scratch parts(plan, pieces * results, product.dtype);
  Product most = product, last = product;
  most.k = span;
  most.c.start = parts;
  most.batch.push_back(whole);
  most.a.batch_strides.push_back(span * product.a.column_stride);
  most.b.batch_strides.push_back(span * product.b.row_stride);
  most.c.batch_strides.push_back(results);
  AddWhole(plan, most);
  last.k -= whole * span;
  for (Matrices Product::* const side : {&Product::a, &Product::b, &Product::c}) {
    const Matrices& matrices = most.*side;
    (last.*side).start = matrices.start.Plus(whole * matrices.batch_strides.back(), product.dtype);
  }
  if (last.k > 0) AddWhole(plan, last);
  AddReduce(plan, {product.dtype, SCULL_ADD, 0, 1, pieces, results}, parts, product.c.start);
}

}  // namespace

std::optional<BlasMatrix> ForBlas(const Matrices& matrices, int64_t rows, int64_t columns) {
  const int64_t down = rows == 1 ? columns : matrices.row_stride;
  if ((columns == 1 || matrices.column_stride == 1) && down >= columns)
    return BlasMatrix{matrices.start, false, down};
  const int64_t across = columns == 1 ? rows : matrices.column_stride;
  if ((rows == 1 || matrices.row_stride == 1) && across >= rows)
    return BlasMatrix{matrices.start, true, across};
  return std::nullopt;
}

bool SuitsBlas(const Plan& plan, const Product& product) {
  constexpr double kLeastWork = 1 << 12;  // In multiply-adds. A tiny product is not worth a call.
  const bool has_type = (product.dtype == SCULL_FLOAT32 && plan.limits().blas_float32) ||
                        (product.dtype == SCULL_FLOAT64 && plan.limits().blas_float64);
  return has_type &&
         static_cast<double>(Count({product.m, product.n})) * static_cast<double>(product.k) >=
             kLeastWork;
}

void AddProductAsStored(Plan& plan, const Product& product) {
  const auto& [dtype, batch, m, n, k, a, b, c] = product;
  CheckReach(a, batch, m, k);
  CheckReach(b, batch, k, n);
  CheckReach(c, batch, m, n);
  // A weight's gradient has few results and a long k, which would leave most of a GPU idle.
  constexpr int64_t kEnoughResults = 1 << 19, kShortestPiece = 512, kLeastPieces = 4,
                    kPieceUnit = 64;
  const int64_t results = Count({Count(batch), m, n});
  const int64_t room = std::min(kEnoughResults, plan.budget_bytes() / SizeOf(dtype));
  const int64_t pieces = std::min(Narrow(k) / kShortestPiece, room / results);
  const bool is_dense = c.row_stride == n && c.batch_strides == DenseStrides(batch, m * n);
  const bool blas_splits = plan.limits().blas_splits_sums && SuitsBlas(plan, product);
  if (pieces < kLeastPieces || !is_dense || blas_splits) return AddWhole(plan, product);
  AddInPieces(plan, product, results, RoundUp(CeilDiv(k, pieces), kPieceUnit));
}

}  // namespace scull::gpu
