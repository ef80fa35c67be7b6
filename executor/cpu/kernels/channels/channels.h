// These loops work on rows of channels: they normalize them, take their moments, and add an addend
// or a ReLU. Batch norm's kernels are made of them, and products and convolutions run them on each
// block while it is still in cache.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/channels/fused_operands.h"
#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/gemm/tiles.h"

namespace scull::cpu::dense {

// Rows of adjacent floats.
struct Rows {
  const float* data;
  int64_t count, width, stride;
};

// Copies rows through `normalization`, which may be empty, and adds any `addend` before its ReLU.
// The addend has `to_stride`. The rows may stay in place.
void CopyRows(const Rows& from, const Normalization& normalization, float* to, int64_t to_stride,
              const float* addend = nullptr);

// Each channel's mean and variance, gathered in parts that are combined in a fixed order.
//
// A part sums differences from an origin, so a large mean costs no accuracy. That is its first
// value, which may lie far out, and then its mean so far, each time its rows have grown fourfold.
class MomentParts {
 public:
  MomentParts() = default;
  MomentParts(int64_t parts, int64_t channels, ScratchLayout& layout)
      : parts_(parts),
        channels_(channels),
        stride_(RoundUp(channels, kStrip)),
        sums_(layout.Shared<float>(parts * kSums * stride_)) {}

  void Clear(const Workspace& work) const;
  // Ranges of channels that threads add to at once must start at multiples of kStrip. All the
  // channels of a range must have seen as many rows.
  void Add(int64_t part, int64_t first_channel, const Rows& rows, const Workspace& work) const;
  void Finish(float* mean, float* variance, const Workspace& work) const;

 private:
  // Each channel of a part has a count, the origin, and the sums of the differences and of their
  // squares.
  static constexpr int64_t kSums = 4;

  int64_t parts_ = 0, channels_ = 0, stride_ = 0;
  Slot<float> sums_;
};

// Does what follows the sums of a product or convolution: the addend, the ReLU and the moments.
class Epilogue {
 public:
  Epilogue(const Fusion& fusion, const FusedOperands& operands, int64_t channels,
           const MomentParts& moments, const Workspace& work)
      : fusion_(fusion), operands_(operands), channels_(channels), moments_(moments), work_(work) {
    if (fusion.moments) moments.Clear(work);
  }

  // Call it once for each block of the result, as soon as that is written. Only one thread at a
  // time may add to the same channels of a part.
  void Apply(Range pixels, Range channels, int64_t part) const;

  // If so, a kernel may apply the ReLU as it writes, instead of calling Apply.
  bool is_only_relu() const { return fusion_.relu && !fusion_.addend && !fusion_.moments; }

  void Finish() const {
    if (fusion_.moments) moments_.Finish(operands_.mean, operands_.variance, work_);
  }

 private:
  const Fusion& fusion_;
  const FusedOperands& operands_;
  int64_t channels_;
  const MomentParts& moments_;
  const Workspace& work_;
};

// These are the two passes of NormalizeGrad, on some of the rows.
//
// The first adds each channel's sums of dy, and of dy * (x - mean), to `sums` and to `sums +
// stride`.
void SumGradientRows(const Rows& x, const float* dy, const Normalization& normalization,
                     float* sums, int64_t stride);
// The second writes dx = dy * scale - (x - mean) * slope - offset.
void GradientRows(const Rows& x, const float* dy, const Normalization& normalization,
                  const float* slope, const float* offset, float* dx);

}  // namespace scull::cpu::dense
