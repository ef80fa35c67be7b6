// This algorithm computes the input's gradient, one row of the input at a time.
//
// Each pixel of dy is multiplied by a row of the filter and added to the run of input pixels that
// it came from, so neither strides nor the edges of the image cost products with zeros. With few
// channels, vectors run across the adjacent pixels of that run.
#include <algorithm>

#include "scull/executor/cpu/kernels/conv/conv_algorithms.h"
#include "scull/executor/cpu/kernels/gemm/gemm.h"

namespace scull::cpu::dense {
namespace {

// One product takes a row of several images, so that it has enough pixels to repay reading the
// filter.
int64_t BlockImages(const ConvShape& shape) {
  constexpr int64_t kProductPixels = 160;
  return std::min(shape.batch, DivideUp(kProductPixels, shape.width.output));
}

// Whether the taps of a filter row make one run, because the channels alone would not fill the
// tiles.
bool JoinsTaps(const ConvShape& shape) {
  return shape.groups == 1 && shape.width.dilation == 1 &&
         (shape.in_channels < kPanel || shape.in_channels % kStrip != 0);
}

class ScatterInputGrad : public ConvPlan {
 public:
  explicit ScatterInputGrad(const ConvShape& shape)
      : ConvPlan(shape),
        run_taps_(JoinsTaps(shape) ? shape.width.kernel : 1),
        run_length_(run_taps_ * shape.group_inputs),
        group_runs_(shape.width.kernel / run_taps_),
        panels_(DivideUp(run_length_, kPanel)),
        panel_width_(RoundUp(DivideUp(run_length_, panels_), kStrip)),
        panel_size_(shape.height.kernel * group_runs_ * shape.group_outputs * panel_width_),
        image_blocks_(DivideUp(shape.batch, BlockImages(shape))),
        row_floats_(Span(shape.width, shape.width.output) * shape.in_channels) {
    const int64_t images = BlockImages(shape);
    filter_ = layout_.Shared<float>(shape.groups * panels_ * panel_size_);
    rows_ = layout_.PerWorker<float>(images * row_floats_);
    dy_pixels_ = layout_.PerWorker<int64_t>(images * shape.width.output);
    row_pixels_ = layout_.PerWorker<int64_t>(images * shape.width.output);
    dy_depth_ = layout_.PerWorker<int64_t>(shape.height.kernel * shape.group_outputs);
    filter_depth_ = layout_.PerWorker<int64_t>(shape.height.kernel * shape.group_outputs);
  }

  void Run(const FusedOperands& operands, const Workspace& work) const {
    PackFilter(operands.second, work);
    const MomentParts none;
    const Epilogue epilogue(shape_.fusion, operands, shape_.in_channels, none, work);
    const int64_t rows = shape_.height.input;
    ForItems(work.parallel, image_blocks_ * rows, shape_.work, [&](int64_t item, int worker) {
      const Range images = Piece(shape_.batch, image_blocks_, item / rows);
      RunRow(images, item % rows, operands.first, operands.result, work, worker);
      for (int64_t image = images.begin; image < images.end; ++image) {
        const int64_t first = (image * rows + item % rows) * shape_.width.input;
        epilogue.Apply({first, first + shape_.width.input}, {0, shape_.in_channels}, 0);
      }
    });
  }

 private:
  void PackFilter(const float* filter, const Workspace& work) const {
    const int64_t count = shape_.groups * panels_, channels = shape_.group_inputs;
    const int64_t outputs = shape_.group_outputs, run_size = outputs * panel_width_;
    ForItems(work.parallel, count, count * panel_size_ * kPackingWork, [&](int64_t index, int) {
      const int64_t first = index % panels_ * panel_width_;
      const int64_t width = std::min(panel_width_, run_length_ - first);
      float* panel = layout_.Get(work, filter_) + index * panel_size_;
      if (width < panel_width_) std::fill_n(panel, panel_size_, 0.0F);
      for (int64_t output = 0; output < outputs; ++output, panel += panel_width_) {
        const float* weights = filter + (index / panels_ * outputs + output) * shape_.depth;
        if (run_taps_ == 1) {
          CopyMatrix({weights + first * shape_.taps, 1, shape_.taps}, shape_.taps, width, panel,
                     run_size);
          continue;
        }
        for (int64_t row = 0; row < shape_.height.kernel; ++row) {
          int64_t tap = row * run_taps_ + first / channels, channel = first % channels;
          for (int64_t column = 0; column < width; ++column) {
            panel[row * run_size + column] = weights[channel * shape_.taps + tap];
            if (++channel < channels) continue;
            channel = 0;
            ++tap;
          }
        }
      }
    });
  }

  // Sets the depth tables to what reaches input row `row`, and returns their length.
  int64_t FillDepth(int64_t row, int64_t* dy_depth, int64_t* filter_depth) const {
    const WindowAxis& height = shape_.height;
    const int64_t outputs = shape_.group_outputs, width = panel_width_;
    int64_t depth = 0;
    for (int64_t tap = 0; tap < height.kernel; ++tap) {
      const int64_t start = row + height.pad_before - tap * height.dilation;
      if (start < 0 || start % height.stride != 0 || start / height.stride >= height.output)
        continue;
      const int64_t dy_row = start / height.stride * shape_.width.output * shape_.out_channels;
      for (int64_t output = 0; output < outputs; ++output, ++depth) {
        dy_depth[depth] = dy_row + output;
        filter_depth[depth] = (tap * group_runs_ * outputs + output) * width;
      }
    }
    return depth;
  }

  void RunRow(Range images, int64_t row, const float* dy, float* dx, const Workspace& work,
              int worker) const {
    const WindowAxis& width = shape_.width;
    const int64_t channels = shape_.in_channels, dy_image = shape_.pixels * shape_.out_channels;
    int64_t* dy_depth = layout_.Get(work, dy_depth_, worker);
    int64_t* filter_depth = layout_.Get(work, filter_depth_, worker);
    const int64_t depth = FillDepth(row, dy_depth, filter_depth);

    // Images vary fastest, so that the rows of a tile do not wait for each other's stores.
    int64_t* dy_pixels = layout_.Get(work, dy_pixels_, worker);
    int64_t* row_pixels = layout_.Get(work, row_pixels_, worker);
    for (int64_t x = 0, i = 0; x < width.output; ++x) {
      for (int64_t image = 0; image < images.size(); ++image, ++i) {
        dy_pixels[i] = image * dy_image + x * shape_.out_channels;
        row_pixels[i] = image * row_floats_ + x * width.stride * channels;
      }
    }

    float* rows = layout_.Get(work, rows_, worker);
    std::fill_n(rows, images.size() * row_floats_, 0.0F);
    const int64_t passes = DivideUp(depth, kMaxDepth);
    for (int64_t index = 0; index < shape_.groups * panels_ * group_runs_; ++index) {
      const int64_t panel = index / group_runs_, tap = index % group_runs_;
      const int64_t group = panel / panels_, first = panel % panels_ * panel_width_;
      for (int64_t pass = 0; pass < passes; ++pass) {
        const Range part = Piece(depth, passes, pass);
        Multiply({.rows = images.size() * width.output,
                  .columns = std::min(panel_width_, run_length_ - first),
                  .depth = part.size(),
                  .a = dy + images.begin * dy_image + group * shape_.group_outputs,
                  .a_rows = dy_pixels,
                  .a_depth = dy_depth + part.begin,
                  .b = layout_.Get(work, filter_) + panel * panel_size_ +
                       tap * shape_.group_outputs * panel_width_,
                  .b_depth = filter_depth + part.begin,
                  .c = rows + tap * width.dilation * channels + group * shape_.group_inputs + first,
                  .c_rows = row_pixels,
                  .accumulate = true});
      }
    }

    const Range reached = Inside(width.pad_before, 1, width.input, Span(width, width.output));
    for (int64_t image = images.begin; image < images.end; ++image, rows += row_floats_) {
      float* to = dx + (image * shape_.height.input + row) * width.input * channels;
      std::fill_n(to, reached.begin * channels, 0.0F);
      if (reached.size() > 0) {
        std::copy_n(rows + (reached.begin + width.pad_before) * channels, reached.size() * channels,
                    to + reached.begin * channels);
      }
      std::fill(to + reached.end * channels, to + width.input * channels, 0.0F);
    }
  }

  // A run is the floats of dx that one product writes for each pixel of dy: one group's channels of
  // `run_taps_` adjacent pixels. A row of the filter has `group_runs_` of them. The filter is
  // packed as [group, panel, filter row, run, output channel, panel_width_].
  int64_t run_taps_, run_length_, group_runs_;
  int64_t panels_, panel_width_, panel_size_;
  int64_t image_blocks_;
  int64_t row_floats_;  // Of one padded row of dx.
  Slot<float> filter_, rows_;
  Slot<int64_t> dy_pixels_, row_pixels_, dy_depth_, filter_depth_;
};

}  // namespace

constinit const ConvAlgorithm kScatterInputGrad = AlgorithmOf<ScatterInputGrad>();

}  // namespace scull::cpu::dense
