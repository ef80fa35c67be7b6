// These kernels read a frozen matrix in the compact form that it is kept in. ExpandWeights writes
// it out for a product of many rows. ThinProduct multiplies a few rows by it as it lies, which is
// all that generating a token does, and is limited by the speed of memory.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// A block is this many adjacent elements of a row, and has one scale.
inline constexpr int64_t kWeightBlock = 32;

// At 8 bits an element is (code - 128) * scale. At 4 bits, byte j of a block has its element j in
// the low half and its element j + 16 in the high half, and an element is levels[code] * scale.
enum class WeightForm : int64_t { kBFloat16, kFloat16, kBlocks8, kBlocks4 };

// A dense [rows, columns] in blocks.
struct ExpandSpec {
  WeightForm form;
  int64_t rows, columns;
  Mixed mixed;
};

// `levels` is null at 8 bits.
void ExpandWeights(const ExpandSpec& spec, const void* codes, Reals scales, const float* levels,
                   MutableReals weights, const Workspace& work);
SCULL_KERNEL_ENTRY(ExpandWeights)

// y[rows, columns] = x[rows, depth] times the transpose of dense weights [columns, depth], and then
// the fusion's bias, addend and activation. The depth is a multiple of kWeightBlock. A row's bits
// do not depend on the other rows.
struct ThinProductSpec {
  WeightForm form;
  int64_t rows, columns, depth, x_stride;
  Fusion fusion;
  Mixed mixed;
};

// Operands that the spec does not call for are null.
void ThinProduct(const ThinProductSpec& spec, const float* x, const void* weights,
                 const float* bias, const float* addend, Reals scales, const float* levels,
                 float* y, const Workspace& work);
SCULL_KERNEL_ENTRY(ThinProduct)

}  // namespace scull::cpu
