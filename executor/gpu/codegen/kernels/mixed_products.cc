// This file readies matrix products for the BLAS library, which takes factors that are both narrow
// or both wide, and can write a narrow result only from narrow factors. It also gives the library a
// product's bias and addend, where that spares a pass over the result.
#include <cstdlib>

#include "scull/executor/gpu/codegen/plan.h"

namespace scull::gpu {
namespace {

// Matrices in the type that is asked for: the given ones, or else a copy that lasts as long as
// this.
class Converted {
 public:
  Converted(Plan& plan, const Product& product, const Matrices& given, int64_t rows,
            int64_t columns, bool is_narrow)
      : matrices_(given) {
    if (given.start.is_narrow == is_narrow) return;
    // The copy keeps the order of rows and columns in memory, and repeats no matrix.
    const bool is_transposed = std::abs(given.row_stride) < std::abs(given.column_stride);
    const Matrices stored = is_transposed ? given.Transposed() : given;
    Ints dims = product.batch, strides = given.batch_strides;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (strides[axis] == 0) dims[axis] = 1;
    }
    dims.insert(dims.end(), {is_transposed ? columns : rows, is_transposed ? rows : columns});
    strides.insert(strides.end(), {stored.row_stride, stored.column_stride});
    copy_.emplace(plan, Count(dims), is_narrow ? SCULL_BFLOAT16 : SCULL_FLOAT32);
    AddCopy(plan, SCULL_FLOAT32, dims, {given.start, strides}, *copy_);

    Matrices copy{*copy_, dims.back(), 1, DenseStrides(dims)};
    copy.batch_strides.resize(product.batch.size());
    for (size_t axis = 0; axis < product.batch.size(); ++axis) {
      if (given.batch_strides[axis] == 0) copy.batch_strides[axis] = 0;
    }
    matrices_ = is_transposed ? copy.Transposed() : copy;
  }

  const Matrices& matrices() const { return matrices_; }

 private:
  std::optional<Scratch> copy_;
  Matrices matrices_;
};

bool HasNarrowFactors(const Plan& plan, const Product& product) {
  const bool are_narrow = product.a.start.is_narrow && product.b.start.is_narrow;
  return plan.rounds() || (are_narrow && plan.limits().blas_bfloat16);
}

// Plans the call as one Gemm that includes its epilogue, if the library can do that. An activation
// is never left to the library, whose ReLU may turn a NaN into 0.
bool AddWithBlasEpilogue(Plan& plan, const Product& product) {
  const auto& [dtype, batch, m, n, k, a, b, c] = product;
  const ScullEpilogue& epilogue = plan.epilogue();
  const Operand bias = plan.Input(2), addend = plan.Input(3);
  const bool is_narrow = HasNarrowFactors(plan, product);
  const bool has_terms = epilogue.has_bias != 0 || epilogue.has_addend != 0;
  if (!plan.limits().blas_epilogues || !has_terms || epilogue.activation != SCULL_NO_ACTIVATION ||
      Count(batch) > 1 || !SuitsBlas(plan, product) || !ForBlas(a, m, k) || !ForBlas(b, k, n) ||
      (c.start.is_narrow && !plan.rounds()) ||
      (epilogue.has_addend != 0 && addend.is_narrow != c.start.is_narrow)) {
    return false;
  }
  const Converted left(plan, product, a, m, k, is_narrow), right(plan, product, b, k, n, is_narrow);
  Gemm gemm{dtype,
            1,
            m,
            n,
            k,
            *ForBlas(left.matrices(), m, k),
            *ForBlas(right.matrices(), k, n),
            *ForBlas(c, m, n)};
  const bool copies_bias =
      epilogue.has_bias != 0 && (c.start.is_narrow || bias.Alignment() < kVectorBytes);
  const Scratch bias_copy(plan, copies_bias ? n : 0, c.start.Stored());
  if (copies_bias) AddCopy(plan, SCULL_FLOAT32, {n}, {bias, {1}}, bias_copy);
  if (epilogue.has_bias != 0) gemm.bias = copies_bias ? bias_copy : bias;
  if (epilogue.has_addend != 0) gemm.addend = addend;
  plan.Add(gemm);
  return true;
}

}  // namespace

void AddProduct(Plan& plan, const Product& product) {
  const auto& [dtype, batch, m, n, k, a, b, c] = product;
  if (!SuitsBlas(plan, product)) return AddProductAsStored(plan, product);
  const bool is_narrow = HasNarrowFactors(plan, product);
  const Converted left(plan, product, a, m, k, is_narrow), right(plan, product, b, k, n, is_narrow);
  Product converted{dtype, batch, m, n, k, left.matrices(), right.matrices(), c};
  if (is_narrow || !c.start.is_narrow) return AddProductAsStored(plan, converted);

  Ints dims = batch, strides = c.batch_strides;
  dims.insert(dims.end(), {m, n});
  strides.insert(strides.end(), {c.row_stride, 1});
  const Scratch wide(plan, Count(dims));
  converted.c = {wide, n, 1, DenseStrides(batch, m * n)};
  AddProductAsStored(plan, converted);
  AddCopy(plan, SCULL_FLOAT32, dims, {wide, DenseStrides(dims)}, {c.start, strides});
}

void AddMatmul(Plan& plan, const ScullMatmul& matmul) {
  const Ints batch = DimsOf(matmul.batch);
  Product product{matmul.dtype,
                  batch,
                  matmul.m,
                  matmul.n,
                  matmul.k,
                  {plan.Input(0), matmul.a_row_stride, matmul.a_column_stride,
                   StridesOver(matmul.batch, matmul.a_batch_strides)},
                  {plan.Input(1), matmul.b_row_stride, matmul.b_column_stride,
                   StridesOver(matmul.batch, matmul.b_batch_strides)},
                  {plan.Output(), matmul.n, 1, DenseStrides(batch, Count({matmul.m, matmul.n}))}};
  if (AddWithBlasEpilogue(plan, product)) return;
  AddWithEpilogue(plan, Count({Count(batch), matmul.m}), matmul.n, [&](Operand sums) {
    product.c.start = sums;
    AddProduct(plan, product);
  });
}

}  // namespace scull::gpu
