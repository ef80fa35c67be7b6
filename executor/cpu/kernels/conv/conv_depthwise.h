// Convolutions with one input and one output channel to a group.
//
// They are bound by memory, so each works down an image with a ring of its last few rows, padded
// and normalised as they are copied in. No size of the shape may be zero.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/channels/channels.h"
#include "scull/executor/cpu/kernels/conv/conv_bands.h"

namespace scull::cpu::dense {

// Each pixel of a target image is a weighted sum of pixels of a source: x gives y, or dy gives dx.
class Depthwise {
 public:
  Depthwise(const ConvShape& shape, Direction direction);

  size_t ScratchBytes(int workers) const { return layout_.Bytes(workers); }
  void Run(const FusedOperands& operands, const Workspace& work) const;

 private:
  class Ring;

  int64_t Targets(const WindowAxis& axis) const { return backward_ ? axis.input : axis.output; }
  int64_t Sources(const WindowAxis& axis) const { return backward_ ? axis.output : axis.input; }

  // Calls `visit(tap, source)` for the taps that reach a position, in the order of their sources,
  // which may lie outside the image.
  template <typename F>
  void ForTaps(const WindowAxis& axis, int64_t target, const F& visit) const;

  void SumRow(Ring& ring, int64_t row, const FusedOperands& operands, bool relu,
              const Workspace& work, int worker) const;
  void AddRowGradient(Ring& ring, int64_t row, const float* dy, float* sums, const Workspace& work,
                      int worker) const;

  ConvShape shape_;
  bool backward_, of_filter_;
  int64_t rows_, parts_;  // The target's rows are counted through all images.
  Range columns_;         // Of the source, padding included.
  int64_t ring_rows_, pixel_, filter_floats_;
  ScratchLayout layout_;
  Slot<float> weights_, ring_;
  Slot<int64_t> ring_contents_, source_taps_, weight_taps_, source_pixels_, target_pixels_;
  MomentParts moments_;
};

// target(i, c) = bias(c) + the sum over the runs r and their `width` adjacent taps t of
//   source[source_runs[r] + (i * stride + t) * source_pixel + c]
//   * weights[weight_runs[r] + t * weight_step + c], and then any ReLU.
// The source and the weights may be read to the end of their last strip.
struct DepthwiseRow {
  int64_t pixels, channels, runs, width, stride;
  const float* source;
  const int64_t* source_runs;
  int64_t source_pixel;
  const float* weights;
  const int64_t* weight_runs;
  int64_t weight_step;
  const float* bias;  // May be null.
  float* target;
  int64_t target_pixel;
  bool relu;
};

// Whether Multiply takes runs of that width at that stride. It takes a width of 1 at any.
constexpr bool HasLoopFor(int64_t width, int64_t stride) {
  return (width == 2 && stride == 1) || ((width == 3 || width == 5 || width == 7) && stride <= 2);
}

void Multiply(const DepthwiseRow& row);

}  // namespace scull::cpu::dense
