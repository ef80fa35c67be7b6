#include "scull/executor/cpu/kernels/conv_windows.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/packing.h"
#include "scull/executor/cpu/kernels/tiles.h"

namespace scull::cpu::dense {
namespace {

// Enough pixels to repay packing the filter for each band.
constexpr int64_t kBandPixels = 400;

// Wide blocks share one copy of the input; narrow ones give a small batch enough tasks.
int64_t ForwardBlockChannels(const ConvShape& shape) {
  return shape.batch * shape.pixels >= 16 * kBandPixels ? 4 * kPanel : kPanel;
}

}  // namespace

WindowProduct::WindowProduct(const ConvShape& shape, int64_t band_pixels, int64_t block_channels)
    : shape_(shape),
      bands_(shape, band_pixels),
      group_blocks_(DivideUp(shape.group_outputs, block_channels)),
      blocks_(shape.groups * group_blocks_) {
  input_ = layout_.PerWorker<float>(bands_.BufferFloats(shape.group_inputs));
  panel_ = layout_.PerWorker<float>(kPanelFloats);
  starts_ = layout_.PerWorker<int64_t>(bands_.most_pixels());
  taps_ = layout_.PerWorker<int64_t>(shape.depth);
}

Range WindowProduct::Outputs(int64_t block) const {
  const int64_t channels = shape_.group_outputs, first = block / group_blocks_ * channels;
  const Range piece = Piece(channels, group_blocks_, block % group_blocks_, kPanel);
  return {first + piece.begin, first + piece.end};
}

WindowProduct::Windows WindowProduct::Read(int64_t band, Range outputs, const float* x,
                                           const Workspace& work, int worker) const {
  const int64_t first_input = outputs.begin / shape_.group_outputs * shape_.group_inputs;
  const Range inputs{first_input, first_input + shape_.group_inputs};
  const BandInput input = bands_.Read(bands_[band], x, inputs, layout_.Get(work, input_, worker));
  int64_t* starts = layout_.Get(work, starts_, worker);
  int64_t* taps = layout_.Get(work, taps_, worker);
  bands_.FillWindows(bands_[band], input, starts);
  FillTaps(shape_, input, shape_.group_inputs, taps);
  return {input.data, starts, taps, bands_.Pixels(bands_[band])};
}

WindowConv::WindowConv(const ConvShape& shape)
    : WindowProduct(shape, kBandPixels, ForwardBlockChannels(shape)) {
  y_rows_ = layout_.Shared<int64_t>(bands_.most_pixels());
}

void WindowConv::Run(const float* x, const float* filter, const float* bias, float* y,
                     const Workspace& work) const {
  const int64_t channels = shape_.out_channels;
  const Matrix weights{filter, 1, shape_.depth};
  int64_t* y_rows = layout_.Get(work, y_rows_);
  FillSteps(y_rows, bands_.most_pixels(), channels);

  ForItems(work.parallel, bands_.count() * blocks_, shape_.work, [&](int64_t item, int worker) {
    const Range outputs = Outputs(item % blocks_);
    const Windows windows = Read(item / blocks_, outputs, x, work, worker);
    const Product product{.rows = windows.pixels.size(),
                          .columns = outputs.size(),
                          .depth = shape_.depth,
                          .a = windows.data,
                          .a_rows = windows.starts,
                          .a_depth = windows.taps,
                          .c = y + windows.pixels.begin * channels + outputs.begin,
                          .c_rows = y_rows,
                          .column_bias = bias ? bias + outputs.begin : nullptr};
    MultiplyByMatrix(product, 0, weights.From(0, outputs.begin), layout_.Get(work, panel_, worker));
  });
}

WindowFilterGrad::WindowFilterGrad(const ConvShape& shape)
    : WindowProduct(shape, kMaxDepth, kPanel),
      parts_(std::clamp<int64_t>(std::min(DivideUp(32, blocks_), shape.work / (4 * kTaskWork)), 1,
                                 DivideUp(bands_.count(), 2))),
      sum_stride_(std::min(kPanel, RoundUp(shape.group_outputs, kStrip))) {
  sums_ = layout_.Shared<float>(blocks_ * parts_ * shape.depth * sum_stride_);
  sum_rows_ = layout_.Shared<int64_t>(shape.depth);
}

void WindowFilterGrad::Run(const float* x, const float* dy, float* dfilter,
                           const Workspace& work) const {
  const int64_t channels = shape_.out_channels, part_size = shape_.depth * sum_stride_;
  float* sums = layout_.Get(work, sums_);
  int64_t* sum_rows = layout_.Get(work, sum_rows_);
  FillSteps(sum_rows, shape_.depth, sum_stride_);

  ForItems(work.parallel, parts_ * blocks_, shape_.work, [&](int64_t item, int worker) {
    const int64_t part = item / blocks_, block = item % blocks_;
    const Range outputs = Outputs(block), bands = Piece(bands_.count(), parts_, part);
    float* part_sums = sums + (block * parts_ + part) * part_size;
    std::fill_n(part_sums, part_size, 0.0F);
    for (int64_t band = bands.begin; band < bands.end; ++band) {
      const Windows windows = Read(band, outputs, x, work, worker);
      const Product product{.rows = shape_.depth,
                            .columns = outputs.size(),
                            .depth = windows.pixels.size(),
                            .a = windows.data,
                            .a_rows = windows.taps,
                            .a_depth = windows.starts,
                            .c = part_sums,
                            .c_rows = sum_rows,
                            .accumulate = true};
      MultiplyByMatrix(product, 0,
                       Matrix{dy, channels, 1}.From(windows.pixels.begin, outputs.begin),
                       layout_.Get(work, panel_, worker));
    }
  });

  ForItems(work.parallel, blocks_, blocks_ * parts_ * part_size * 8, [&](int64_t block, int) {
    const Range outputs = Outputs(block);
    float* total = sums + block * parts_ * part_size;
    SumParts(total, part_size, parts_, part_size);
    CopyMatrix({total, 1, sum_stride_}, outputs.size(), shape_.depth,
               dfilter + outputs.begin * shape_.depth, shape_.depth);
  });
}

}  // namespace scull::cpu::dense
