// Internal. Convolutions with one input and one output channel to a group.
//
// They do too little arithmetic to repay a padded copy, so they read the images where they lie.
// Each row is cut into stretches of pixels that have the same taps inside the image, and each
// stretch is one columnwise product. No size of the shape may be zero.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/blocking.h"
#include "scull/executor/cpu/kernels/conv_bands.h"
#include "scull/executor/cpu/kernels/parallel.h"

namespace scull::cpu::dense {

// The stretches of a target image, each of whose pixels is a weighted sum of pixels of a source.
class DepthwiseStretches {
 public:
  const ScratchLayout& layout() const { return layout_; }

 protected:
  // The taps that reach one position of an axis. They are evenly spaced, as are their sources.
  struct Taps {
    int64_t count, first, step, source, source_step;
  };
  // `count` evenly spaced columns from `column`, with the taps of the first.
  struct Stretch {
    int64_t column, count;
    Taps taps;
  };
  // A stretch in some images, as offsets into the source, the target and [tap, channel] weights.
  struct Tables {
    int64_t pixels, taps;
    int64_t *source_pixels, *target_pixels, *source_taps, *weight_taps;
  };

  // The source is x and the target y or, if `backward`, the source is dy and the target dx.
  DepthwiseStretches(const ConvShape& shape, bool backward);

  // Lists the stretches of a row in scratch, and returns their number.
  int64_t FindStretches(const Workspace& work) const;
  // Calls `visit(tables)` for each stretch of one of the `rows_`.
  template <typename F>
  void ForStretches(const float* source, int64_t row, int64_t stretches, const Workspace& work,
                    int worker, const F& visit) const;
  // Computes the whole target.
  void Gather(const float* source, const float* filter, const float* bias, float* target,
              const Workspace& work) const;

  ConvShape shape_;
  int64_t rows_;  // Of the target, counted through all blocks of images.
  ScratchLayout layout_;

 private:
  int64_t Targets(const WindowAxis& axis) const { return backward_ ? axis.input : axis.output; }
  int64_t Sources(const WindowAxis& axis) const { return backward_ ? axis.output : axis.input; }
  Taps TapsAt(const WindowAxis& axis, int64_t target) const;

  bool backward_;
  int64_t image_blocks_;
  int64_t target_step_, source_step_;  // Between the columns of a stretch.
  Slot<Stretch> stretches_;
  Slot<float> weights_;
  Slot<int64_t> source_pixels_, target_pixels_, source_taps_, weight_taps_;
};

class DepthwiseConv : public DepthwiseStretches {
 public:
  explicit DepthwiseConv(const ConvShape& shape) : DepthwiseStretches(shape, /*backward=*/false) {}
  void Run(const float* x, const float* filter, const float* bias, float* y,
           const Workspace& work) const {
    Gather(x, filter, bias, y, work);
  }
};

class DepthwiseInputGrad : public DepthwiseStretches {
 public:
  explicit DepthwiseInputGrad(const ConvShape& shape)
      : DepthwiseStretches(shape, /*backward=*/true) {}
  void Run(const float* dy, const float* filter, float* dx, const Workspace& work) const {
    Gather(dy, filter, nullptr, dx, work);
  }
};

// Sums the rows in a number of parts that depends on the shape alone, then adds up the parts.
class DepthwiseFilterGrad : public DepthwiseStretches {
 public:
  explicit DepthwiseFilterGrad(const ConvShape& shape);
  void Run(const float* x, const float* dy, float* dfilter, const Workspace& work) const;

 private:
  int64_t parts_, part_size_;
  Slot<float> sums_;
};

}  // namespace scull::cpu::dense
