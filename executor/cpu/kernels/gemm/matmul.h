// Matmul computes batches of matrix products.
//
// A float32 product picks one of three methods by estimated cost: the tiles on the product as it
// is, the tiles on its transpose, or dot products. It is then cut into blocks of the result, which
// the workers compute with RunGemm. Other element types use a plain loop.
#pragma once

#include <cstddef>
#include <optional>

#include "scull/executor/cpu/kernels/channels/fused_operands.h"

namespace scull::cpu {

// c[batch..., m, n] = a[batch..., m, k] times b[batch..., k, n], for any number type.
struct MatmulSpec {
  DType dtype;
  Extent batch;
  Strides a_batch, b_batch;
  int64_t m, n, k;
  int64_t a_row_stride, a_column_stride;
  int64_t b_row_stride, b_column_stride;
  Fusion fusion;
  Mixed mixed;
};

// Whether Matmul can do the spec's fusion and precision. It always can if they are plain.
bool MatmulSupports(const MatmulSpec& spec);

// How b should be packed if it will be used many times; empty if that would gain nothing.
std::optional<PackSpec> MatmulPacking(const MatmulSpec& spec);

// The operands are a and b, whose pointers stand for any element type.
size_t MatmulScratchBytes(const MatmulSpec& spec, int workers);
void Matmul(const MatmulSpec& spec, const FusedOperands& operands, const Workspace& work);
SCULL_KERNEL_ENTRY(Matmul)

namespace dense {

// Which operand the fusion's normalization is for: along a's depth, or along b's columns.
enum class Normalized : uint8_t { kA, kB };

// Matmul for float32, with no size of zero. Pointwise convolutions call it too.
void FloatMatmul(const MatmulSpec& spec, const FusedOperands& operands, Normalized normalized,
                 const Workspace& work);

}  // namespace dense
}  // namespace scull::cpu
