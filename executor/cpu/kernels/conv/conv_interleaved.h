// Convolution and its filter gradient with vectors across images.
//
// Bands of kStrip images are transposed in scratch to [row, column, channel, image], which fills
// every lane however few the channels are. No size of the shape may be zero.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/conv/conv_bands.h"
#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/support/parallel.h"

namespace scull::cpu::dense {

// What the two have in common: the bands and their interleaved input.
class InterleavedBands {
 public:
  size_t ScratchBytes(int workers) const { return layout_.Bytes(workers); }

 protected:
  explicit InterleavedBands(const ConvShape& shape);

  Band BandAt(int64_t index) const;
  // The first element of an output row in the band's first image.
  int64_t OutputOffset(const Band& band, int64_t row) const;
  void FillTables(const Workspace& work) const;
  // Interleaves the input under the band into input_. Padding and missing images are zeros.
  const float* Read(const Band& band, const float* x, const Workspace& work, int worker) const;

  ConvShape shape_;
  int64_t row_blocks_, bands_, most_rows_;
  int64_t output_row_;  // Floats in one output row of one image.
  BandInput strides_;
  ScratchLayout layout_;
  Slot<float> input_, output_;
  Slot<int64_t> taps_, channels_;
};

class InterleavedConv : public InterleavedBands {
 public:
  explicit InterleavedConv(const ConvShape& shape);
  void Run(const FusedOperands& operands, const Workspace& work) const;

 private:
  Slot<int64_t> filter_rows_, filter_depth_;
};

// Sums the bands in a number of parts that depends on the shape alone, then adds up the parts.
class InterleavedFilterGrad : public InterleavedBands {
 public:
  explicit InterleavedFilterGrad(const ConvShape& shape);
  void Run(const FusedOperands& operands, const Workspace& work) const;

 private:
  int64_t parts_, part_size_;
  Slot<float> sums_;
};

}  // namespace scull::cpu::dense
