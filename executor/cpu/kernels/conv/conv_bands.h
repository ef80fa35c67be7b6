// The convolution algorithms share this geometry. A ConvShape holds the sizes that follow from a
// spec, and Bands cuts the output into pieces that one worker computes from input that stays in its
// cache.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/channels/fused_operands.h"
#include "scull/executor/cpu/kernels/conv/conv_spec.h"
#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/gemm/tiles.h"

namespace scull::cpu::dense {

inline bool ReadsPadding(const WindowAxis& axis) {
  return axis.pad_before > 0 || Span(axis, axis.output) - axis.pad_before > axis.input;
}

// What is computed: y, or the gradient of x or of the filter.
enum class Direction : uint8_t { kForward, kInput, kFilter };

// A spec, what is asked of it, and the sizes that follow from it.
struct ConvShape : ConvSpec {
  explicit ConvShape(const ConvSpec& spec, Direction to_compute = Direction::kForward,
                     int worker_count = 1)
      : ConvSpec(spec),
        direction(to_compute),
        workers(worker_count),
        group_inputs(in_channels / groups),
        group_outputs(out_channels / groups),
        taps(height.kernel * width.kernel),
        depth(group_inputs * taps),
        pixels(height.output * width.output),
        depthwise(groups > 1 && group_inputs == 1 && group_outputs == 1),
        padded(ReadsPadding(height) || ReadsPadding(width) || fusion.normalizes_input ||
               mixed.is_narrow_input(0) || mixed.pairs),
        work(batch * pixels * out_channels * depth * (depthwise ? kDepthwiseWork : 1)) {}

  // A depthwise multiply-add is bound by memory, and takes as long as this many of a product's.
  static constexpr int64_t kDepthwiseWork = 8;

  Direction direction;
  int workers;
  int64_t group_inputs, group_outputs, taps;
  int64_t depth;   // The weights of one output channel.
  int64_t pixels;  // Of one output image.
  bool depthwise;
  bool padded;   // Whether the input must be copied before windows can read it.
  int64_t work;  // Multiply-adds, weighted by how slow they are.
};

// Some output rows of some images.
struct Band {
  Range images, rows;
};

// The input under a band, padding included. `data` is the first tap of the first window.
struct BandInput {
  const float* data;
  int64_t image_stride, row_stride, pixel_stride, channel_stride;
};

// Sets offsets[c * taps + t] to where tap t of channel c lies from the start of a window.
void FillTaps(const ConvShape& shape, const BandInput& input, int64_t channels, int64_t* offsets);

// Cuts the output into bands of about `pixels`, each of whole images or of whole rows of one, so
// that a band is contiguous in the output.
//
// The input is read as words (see tiles.h). If those are pairs, they are of what the product sums
// over: two adjacent channels for the output, and two images for the filter's gradient. Bands then
// cover the first half of the batch, and each image's partner lies PartnerOffset further on.
class Bands {
 public:
  Bands(const ConvShape& shape, int64_t pixels);

  int64_t count() const { return image_blocks_ * row_blocks_; }
  int64_t most_pixels() const { return most_images_ * most_rows_ * shape_.width.output; }
  Band operator[](int64_t index) const;

  // The band's place among all output pixels.
  Range Pixels(const Band& band) const;

  int64_t PartnerOffset() const { return images_; }
  // The words that one pixel's channels take.
  int64_t WordsOf(int64_t channels) const { return WordsFor(channels, pairs_channels_); }
  // The size of the buffer that Read needs.
  int64_t BufferFloats(int64_t channels) const;
  // Gives some channels of the input under a band. They are read where they lie, unless they must
  // be padded, normalized or converted, in which case they are copied into `buffer`.
  BandInput Read(const Band& band, Reals x, const Normalization& normalization, Range channels,
                 float* buffer) const;

  // Sets offsets[i] to the start of the window of the band's pixel i.
  void FillWindows(const Band& band, const BandInput& input, int64_t* offsets) const;

 private:
  ConvShape shape_;
  bool pairs_channels_, pairs_images_;
  int64_t images_, image_blocks_, row_blocks_, most_images_, most_rows_;
};

}  // namespace scull::cpu::dense
