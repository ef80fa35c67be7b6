// The stages of a plan that a back end gives to its vendor's libraries. The generator has already
// brought their operands into the types and layouts that those need. Strides count elements.
#pragma once

#include <optional>

#include "scull/executor/gpu/codegen/operand.h"
#include "scull/executor/gpu/codegen/sizes.h"

namespace scull::gpu {

// A row-major matrix, as a BLAS library takes it. `leading` is the distance between its rows as
// they are stored.
struct BlasMatrix {
  Operand start;
  bool transposed;
  int64_t leading;
  int64_t batch_stride = 1;  // CLBlast refuses 0 for the result, even in a batch of one.
};

// `count` products c[m, n] = a[m, k] * b[k, n]. With Limits::blas_bfloat16, a and b may both be
// narrow, and c may then be narrow too.
struct Gemm {
  int32_t dtype;
  int64_t count, m, n, k;
  BlasMatrix a, b, c;
  // Only with Limits::blas_epilogues, for a single product. Both are stored in c's type. The bias
  // is aligned and is added to each row, and the addend lies as c does.
  std::optional<Operand> bias, addend;
  // Room for the padded copies that CLBlast makes of large matrices. The back end sets it.
  size_t temporary_bytes = 0;
};

// SCULL_CONV or one of its gradients, without a bias. Whichever of the three is the result, all are
// aligned, narrow, and have their channels last. Each axis has the same padding at
// both ends, and as many outputs as that gives.
struct LibraryConv {
  int32_t kernel;
  ScullConv conv;
  Operand x, filter, y;
};

}  // namespace scull::gpu
