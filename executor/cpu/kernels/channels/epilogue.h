// An Epilogue finishes the result of a product or convolution, a block at a time while that is in
// cache, and MomentParts gathers batch norm's statistics on the way.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/channels/channel_rows.h"
#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/gemm/tiles.h"

namespace scull::cpu::dense {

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

// Does what follows the sums of a product or convolution: the addend, the activation, the rounding
// to bfloat16 and the moments.
class Epilogue {
 public:
  Epilogue(const Fusion& fusion, const FusedOperands& operands, int64_t channels,
           const MomentParts& moments, const Workspace& work)
      : fusion_(fusion), operands_(operands), channels_(channels), moments_(moments), work_(work) {
    if (fusion.moments) moments.Clear(work);
  }

  // Call one of these once for each block of the result. Only one thread at a time may add to the
  // same channels of a part. Store takes the block's sums from anywhere, and Apply from the result.
  void Store(const Rows& sums, int64_t first_pixel, int64_t first_channel, int64_t part) const;
  void Apply(Range pixels, Range channels, int64_t part) const;
  // If so, a kernel may apply the ReLU as it writes the result, and call neither.
  bool is_only_relu() const {
    return fusion_.activation == Activation::kRelu && !fusion_.addend && !fusion_.moments;
  }
  // Whether a kernel may round its sums to a narrow result itself, as nothing more is added to
  // them.
  bool allows_rounding() const {
    return is_only_relu() || (!fusion_.addend && fusion_.activation == Activation::kNone);
  }
  // Where a pixel's channel lies in the result, and in the addend, which is null if there is none.
  MutableReals ResultAt(int64_t pixel, int64_t channel) const {
    return operands_.result + (pixel * channels_ + channel);
  }
  Reals AddendAt(int64_t pixel, int64_t channel) const {
    return fusion_.addend ? operands_.addend + (pixel * channels_ + channel) : Reals();
  }
  int64_t channels() const { return channels_; }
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

}  // namespace scull::cpu::dense
