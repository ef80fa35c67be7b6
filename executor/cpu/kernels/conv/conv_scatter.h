// The input gradient of a convolution, one row of the input at a time.
//
// Each pixel of dy is multiplied by a row of the filter and added to the run of input pixels that
// it came from, so neither strides nor the edges of the image cost products with zeros. With few
// channels, vectors run across the adjacent pixels of that run. No size of the shape may be zero.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/conv/conv_bands.h"
#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/support/parallel.h"

namespace scull::cpu::dense {

class ScatterInputGrad {
 public:
  explicit ScatterInputGrad(const ConvShape& shape);

  size_t ScratchBytes(int workers) const { return layout_.Bytes(workers); }
  void Run(const FusedOperands& operands, const Workspace& work) const;

 private:
  void PackFilter(const float* filter, const Workspace& work) const;
  // Sets the depth tables to what reaches input row `row`, and returns their length.
  int64_t FillDepth(int64_t row, int64_t* dy_depth, int64_t* filter_depth) const;
  void RunRow(Range images, int64_t row, const float* dy, float* dx, const Workspace& work,
              int worker) const;

  ConvShape shape_;
  // A run is the floats of dx that one product writes for each pixel of dy: one group's channels of
  // `run_taps_` adjacent pixels. A row of the filter has `group_runs_` of them. The filter is
  // packed as [group, panel, filter row, run, output channel, panel_width_].
  int64_t run_taps_, run_length_, group_runs_;
  int64_t panels_, panel_width_, panel_size_;
  int64_t image_blocks_;
  int64_t row_floats_;  // Of one padded row of dx.
  ScratchLayout layout_;
  Slot<float> filter_, rows_;
  Slot<int64_t> dy_pixels_, row_pixels_, dy_depth_, filter_depth_;
};

}  // namespace scull::cpu::dense
