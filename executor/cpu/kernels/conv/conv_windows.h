// Convolution and its filter gradient with vectors along the output channels.
//
// Both are products in which one factor is the matrix of all windows. That matrix is never built:
// the tiles read it from the input through a table of windows and a table of taps. No size of the
// shape may be zero.
#pragma once

#include <cstdint>
#include <optional>

#include "scull/executor/cpu/kernels/channels/channels.h"
#include "scull/executor/cpu/kernels/conv/conv_bands.h"
#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/support/parallel.h"

namespace scull::cpu::dense {

// What the two have in common: bands, blocks of output channels, and the tables.
class WindowProduct {
 public:
  size_t ScratchBytes(int workers) const { return layout_.Bytes(workers); }

 protected:
  // One block of channels under one band.
  struct Windows {
    const float* data;
    const int64_t* starts;
    const int64_t* taps;
    Range pixels;
  };

  WindowProduct(const ConvShape& shape, int64_t band_pixels, int64_t block_channels);

  // The output channels of a block. They lie in one group.
  Range Outputs(int64_t block) const;
  Windows Read(int64_t band, Range outputs, const FusedOperands& operands, const Workspace& work,
               int worker) const;

  ConvShape shape_;
  Bands bands_;
  int64_t group_blocks_, blocks_;
  ScratchLayout layout_;
  Slot<float> input_, panel_;
  Slot<int64_t> starts_, taps_;
};

class WindowConv : public WindowProduct {
 public:
  explicit WindowConv(const ConvShape& shape);
  std::optional<PackSpec> Packing() const { return packing_; }
  void Run(const FusedOperands& operands, const Workspace& work) const;

 private:
  PackSpec packing_;
  Slot<float> filter_;
  MomentParts moments_;
};

// Sums the bands in a number of parts that depends on the shape alone, then adds up the parts.
class WindowFilterGrad : public WindowProduct {
 public:
  explicit WindowFilterGrad(const ConvShape& shape);
  void Run(const FusedOperands& operands, const Workspace& work) const;

 private:
  int64_t parts_;
  int64_t sum_stride_;  // Each part of each block has sums of [depth, sum_stride_].
  Slot<float> sums_;
  Slot<int64_t> sum_rows_, ordered_taps_;
};

}  // namespace scull::cpu::dense
