// Puts a matrix into blocks of 8 or 4 bits, and takes it out again.
// operators/quantization/weight_blocks.h has the layout.
#pragma once

#include <string>

#include "scull/framework/builder.h"
#include "scull/io/tensors/weight_store.h"

namespace scull {

struct Blocks {
  // Finds the bits from the shapes, and refuses tensors that are no matrix's codes and scales.
  static absl::StatusOr<Blocks> From(const Tensor& codes, const Tensor& scales);

  // Those of the matrix.
  Ints dims() const;

  int bits = 8;
  Tensor codes;   // uint8
  Tensor scales;  // bfloat16
};

// An error unless `bits` is 0, which stands for no blocks, 8 or 4.
absl::Status CheckWeightBits(int bits);

// Whether it is a matrix of floats whose rows divide into blocks.
bool FitsBlocks(const Tensor& matrix);

// Each block gets the best of a few scales. The result depends only on the values, so every machine
// makes the same blocks. The matrix is read a piece at a time and evicted. If `source` says
// where it is from, a checkpoint can refer to the blocks.
absl::StatusOr<Blocks> ToBlocks(const Tensor& matrix, int bits, WeightStore& store,
                                const WeightSource* source);

// The float32 matrix that the blocks stand for.
absl::StatusOr<Tensor> Expanded(const Blocks& blocks);

// Declares the blocks as the frozen weight `name`, in the present scope, and gives their matrix.
Var DeclareBlocks(Builder builder, const std::string& name, const Blocks& blocks);

}  // namespace scull
