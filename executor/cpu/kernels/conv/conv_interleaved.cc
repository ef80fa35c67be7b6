// These algorithms compute a convolution and its filter's gradient with vectors across images.
//
// Bands of kStrip images are transposed in scratch to [row, column, channel, image], which fills
// every lane however few the channels are.
#include <algorithm>

#include "scull/executor/cpu/kernels/conv/conv_algorithms.h"
#include "scull/executor/cpu/kernels/gemm/packing.h"

namespace scull::cpu::dense {
namespace {

// The output floats of one image in a band. More would leave the cache; fewer would interleave the
// rows that bands share too often.
constexpr int64_t kBandFloats = 2400;

// Both algorithms cut the same bands, and interleave their input in the same way.
class InterleavedBands : public ConvPlan {
 protected:
  explicit InterleavedBands(const ConvShape& shape)
      : ConvPlan(shape),
        row_blocks_(std::min(DivideUp(shape.pixels * shape.out_channels, kBandFloats),
                             DivideUp(shape.height.output, 2))),
        bands_(DivideUp(shape.batch, kStrip) * row_blocks_),
        most_rows_(RoundUp(DivideUp(shape.height.output, row_blocks_), 2)),
        output_row_(shape.width.output * shape.out_channels),
        strides_{.row_stride = Span(shape.width, shape.width.output) * shape.in_channels * kStrip,
                 .pixel_stride = shape.in_channels * kStrip,
                 .channel_stride = kStrip} {
    input_ = layout_.PerWorker<float>(Span(shape.height, most_rows_) * strides_.row_stride);
    output_ = layout_.PerWorker<float>(most_rows_ * output_row_ * kStrip);
    taps_ = layout_.Shared<int64_t>(shape.depth);
    channels_ = layout_.Shared<int64_t>(shape.group_outputs);
  }

  // Bands start on even rows, which more often start on a cache line.
  Band BandAt(int64_t index) const {
    const int64_t image = index / row_blocks_ * kStrip;
    return {{image, std::min(image + kStrip, shape_.batch)},
            Piece(shape_.height.output, row_blocks_, index % row_blocks_, 2)};
  }

  // The first element of an output row in the band's first image.
  int64_t OutputOffset(const Band& band, int64_t row) const {
    return (band.images.begin * shape_.height.output + row) * output_row_;
  }

  void FillTables(const Workspace& work) const {
    FillTaps(shape_, strides_, shape_.group_inputs, layout_.Get(work, taps_));
    FillSteps(layout_.Get(work, channels_), shape_.group_outputs, kStrip);
  }

  // Interleaves the input under the band into input_. Padding and missing images are zeros.
  const float* Read(const Band& band, const float* x, const Workspace& work, int worker) const {
    const WindowAxis &height = shape_.height, &width = shape_.width;
    const int64_t top = band.rows.begin * height.stride - height.pad_before;
    const int64_t rows = Span(height, band.rows.size()), channels = shape_.in_channels;
    float* input = layout_.Get(work, input_, worker);
    if (shape_.padded || band.images.size() < kStrip) {
      std::fill_n(input, rows * strides_.row_stride, 0.0F);
    }
    const Range real_rows = Inside(top, 1, rows, height.input);
    const Range real = Inside(-width.pad_before, 1, Span(width, width.output), width.input);
    for (int64_t row = real_rows.begin; row < real_rows.end && real.size() > 0; ++row) {
      const int64_t pixel = (band.images.begin * height.input + top + row) * width.input +
                            real.begin - width.pad_before;
      CopyMatrix({x + pixel * channels, 1, height.input * width.input * channels},
                 real.size() * channels, band.images.size(),
                 input + row * strides_.row_stride + real.begin * strides_.pixel_stride, kStrip);
    }
    return input;
  }

  int64_t row_blocks_, bands_, most_rows_;
  int64_t output_row_;  // Floats in one output row of one image.
  BandInput strides_;
  Slot<float> input_, output_;
  Slot<int64_t> taps_, channels_;
};

class InterleavedConv : public InterleavedBands {
 public:
  explicit InterleavedConv(const ConvShape& shape) : InterleavedBands(shape) {
    filter_rows_ = layout_.Shared<int64_t>(shape.group_outputs);
    filter_depth_ = layout_.Shared<int64_t>(shape.depth);
  }

  void Run(const FusedOperands& operands, const Workspace& work) const {
    const float *x = operands.first.floats(), *filter = operands.second.floats(),
                *bias = operands.bias;
    float* y = operands.result.floats();
    FillTables(work);
    FillSteps(layout_.Get(work, filter_rows_), shape_.group_outputs, shape_.depth);
    FillSteps(layout_.Get(work, filter_depth_), shape_.depth, 1);
    ForItems(work.parallel, bands_, shape_.work, [&](int64_t index, int worker) {
      const Band band = BandAt(index);
      const float* input = Read(band, x, work, worker);
      float* output = layout_.Get(work, output_, worker);
      for (int64_t row = 0; row < band.rows.size(); ++row) {
        for (int64_t group = 0; group < shape_.groups; ++group) {
          const int64_t channel = group * shape_.group_outputs;
          Multiply({.rows = shape_.group_outputs,
                    .columns = shape_.width.output * kStrip,
                    .depth = shape_.depth,
                    .a = filter + channel * shape_.depth,
                    .a_rows = layout_.Get(work, filter_rows_),
                    .a_depth = layout_.Get(work, filter_depth_),
                    .b = input + row * shape_.height.stride * strides_.row_stride +
                         group * shape_.group_inputs * kStrip,
                    .b_depth = layout_.Get(work, taps_),
                    .b_strip = shape_.width.stride * strides_.pixel_stride,
                    .c = output + (row * output_row_ + channel) * kStrip,
                    .c_rows = layout_.Get(work, channels_),
                    .c_strip = shape_.out_channels * kStrip,
                    .row_bias = bias ? bias + channel : nullptr});
        }
      }
      CopyMatrix({output, 1, kStrip}, band.images.size(), band.rows.size() * output_row_,
                 y + OutputOffset(band, band.rows.begin), shape_.height.output * output_row_);
    });
  }

 private:
  Slot<int64_t> filter_rows_, filter_depth_;
};

// Sums the bands in a number of parts that depends on the shape alone, then adds up the parts.
class InterleavedFilterGrad : public InterleavedBands {
 public:
  explicit InterleavedFilterGrad(const ConvShape& shape)
      : InterleavedBands(shape),
        parts_(std::min<int64_t>(bands_, kAssumedWorkers)),
        part_size_(RoundUp(shape.out_channels * shape.depth, kStrip)) {
    sums_ = layout_.Shared<float>(parts_ * part_size_);
  }

  void Run(const FusedOperands& operands, const Workspace& work) const {
    const float *x = operands.first.floats(), *dy = operands.second.floats();
    float* dfilter = operands.result.floats();
    FillTables(work);
    float* sums = layout_.Get(work, sums_);
    ForItems(work.parallel, parts_, shape_.work, [&](int64_t part, int worker) {
      const Range bands = Piece(bands_, parts_, part);
      for (int64_t index = bands.begin; index < bands.end; ++index) {
        const Band band = BandAt(index);
        const float* input = Read(band, x, work, worker);
        float* output = layout_.Get(work, output_, worker);
        const int64_t floats = band.rows.size() * output_row_;
        if (band.images.size() < kStrip) std::fill_n(output, floats * kStrip, 0.0F);
        CopyMatrix(
            {dy + OutputOffset(band, band.rows.begin), 1, shape_.height.output * output_row_},
            floats, band.images.size(), output, kStrip);
        for (int64_t group = 0; group < shape_.groups; ++group) {
          const int64_t channel = group * shape_.group_outputs;
          Dot({.rows = shape_.group_outputs,
               .columns = shape_.depth,
               .length = shape_.width.output * kStrip,
               .lines = band.rows.size(),
               .a = output + channel * kStrip,
               .a_rows = layout_.Get(work, channels_),
               .a_strip = shape_.out_channels * kStrip,
               .a_line = output_row_ * kStrip,
               .b = input + group * shape_.group_inputs * kStrip,
               .b_rows = layout_.Get(work, taps_),
               .b_strip = shape_.width.stride * strides_.pixel_stride,
               .b_line = shape_.height.stride * strides_.row_stride,
               .c = sums + part * part_size_ + channel * shape_.depth,
               .c_stride = shape_.depth,
               .accumulate = index > bands.begin});
        }
      }
    });
    const int64_t weights = shape_.out_channels * shape_.depth;
    SumParts(sums, weights, parts_, part_size_);
    std::copy_n(sums, weights, dfilter);
  }

 private:
  int64_t parts_, part_size_;
  Slot<float> sums_;
};

}  // namespace

constinit const ConvAlgorithm kInterleavedConv = AlgorithmOf<InterleavedConv>();
constinit const ConvAlgorithm kInterleavedFilterGrad = AlgorithmOf<InterleavedFilterGrad>();

}  // namespace scull::cpu::dense
