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

// With a stride, rows take unequal times, so each worker should have several.
constexpr int64_t kTasksPerWorker = 3;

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
        output_words_(WordsFor(shape.group_outputs, shape.mixed.pairs)),
        panels_(DivideUp(run_length_, kPanel)),
        panel_width_(RoundUp(DivideUp(run_length_, panels_), kStrip)),
        panel_size_(shape.height.kernel * group_runs_ * output_words_ * panel_width_),
        image_blocks_(DivideUp(shape.batch, BlockImages(shape))),
        first_pixel_(std::max<int64_t>(shape.width.pad_before, 0)),
        row_floats_(
            (first_pixel_ + std::max(shape.width.input, Span(shape.width, shape.width.output) -
                                                            shape.width.pad_before)) *
            shape.in_channels),
        copies_dy_(shape.mixed.pairs || shape.mixed.is_narrow_input(0)),
        dy_pixel_(copies_dy_ ? OddLines(shape.groups * output_words_) : shape.out_channels) {
    const int64_t images = BlockImages(shape);
    if (copies_dy_)
      dy_rows_ =
          layout_.PerWorker<float>(shape.height.kernel * images * shape.width.output * dy_pixel_);
    if (shape.mixed.pairs)
      two_outputs_ = layout_.PerWorker<float>(2 * shape.height.kernel * group_runs_ * panel_width_);
    filter_ = layout_.Shared<float>(shape.groups * panels_ * panel_size_);
    rows_ = layout_.PerWorker<float>(images * row_floats_);
    dy_pixels_ = layout_.PerWorker<int64_t>(images * shape.width.output);
    row_pixels_ = layout_.PerWorker<int64_t>(images * shape.width.output);
    dy_depth_ = layout_.PerWorker<int64_t>(shape.height.kernel * shape.group_outputs);
    filter_depth_ = layout_.PerWorker<int64_t>(shape.height.kernel * shape.group_outputs);
  }

  void Run(const FusedOperands& operands, const Workspace& work) const {
    PackFilter(operands.second.floats(), work);
    const MomentParts none;
    const Epilogue epilogue(shape_.fusion, operands, shape_.in_channels, none, work);
    const int64_t rows = shape_.height.input;
    // Where panels are separate channels of dx, workers that lack rows share those too.
    const int64_t panels = shape_.groups * panels_, channels = shape_.in_channels;
    const int64_t wanted_shares =
        DivideUp(kTasksPerWorker * work.parallel.workers, image_blocks_ * rows);
    const int64_t shares =
        run_taps_ == 1 && shape_.groups == 1 ? std::min(panels, wanted_shares) : 1;
    ForItems(
        work.parallel, image_blocks_ * rows * shares, shape_.work, [&](int64_t item, int worker) {
          const Range images = Piece(shape_.batch, image_blocks_, item / shares / rows);
          const Range own = Piece(panels, shares, item % shares);
          const int64_t row = item / shares % rows, first = own.begin * panel_width_,
                        end = own.end == panels ? channels : own.end * panel_width_;
          const float* sums = SumRow(images, row, own, operands.first, work, worker);
          for (int64_t image = images.begin; image < images.end; ++image, sums += row_floats_) {
            epilogue.Store(
                {sums + first_pixel_ * channels + first, shape_.width.input, end - first, channels},
                (image * rows + row) * shape_.width.input, first, 0);
          }
        });
  }

 private:
  // Copies one output channel's weights for a panel, as [filter row, run], `run_stride` apart.
  void CopyWeights(const float* filter, int64_t panel, int64_t output, float* to,
                   int64_t run_stride) const {
    const int64_t first = panel % panels_ * panel_width_, channels = shape_.group_inputs;
    const int64_t width = std::min(panel_width_, run_length_ - first);
    const float* weights =
        filter + (panel / panels_ * shape_.group_outputs + output) * shape_.depth;
    for (int64_t run = 0; width < panel_width_ && run < shape_.height.kernel * group_runs_; ++run)
      std::fill_n(to + run * run_stride, panel_width_, 0.0F);
    if (run_taps_ == 1) {
      CopyMatrix({weights + first * shape_.taps, 1, shape_.taps}, shape_.taps, width, to,
                 run_stride);
      return;
    }
    for (int64_t row = 0; row < shape_.height.kernel; ++row) {
      int64_t tap = row * run_taps_ + first / channels, channel = first % channels;
      for (int64_t column = 0; column < width; ++column) {
        to[row * run_stride + column] = weights[channel * shape_.taps + tap];
        if (++channel < channels) continue;
        channel = 0;
        ++tap;
      }
    }
  }

  void PackFilter(const float* filter, const Workspace& work) const {
    const int64_t panels = shape_.groups * panels_, runs = shape_.height.kernel * group_runs_;
    const int64_t run_stride = output_words_ * panel_width_;
    const auto pack = [&](int64_t item, int worker) {
      const int64_t panel = item / output_words_, word = item % output_words_;
      float* to = layout_.Get(work, filter_) + panel * panel_size_ + word * panel_width_;
      if (!shape_.mixed.pairs) return CopyWeights(filter, panel, word, to, run_stride);
      float* even = layout_.Get(work, two_outputs_, worker);
      float* odd = even + runs * panel_width_;
      const bool has_odd = 2 * word + 1 < shape_.group_outputs;
      CopyWeights(filter, panel, 2 * word, even, panel_width_);
      if (has_odd) CopyWeights(filter, panel, 2 * word + 1, odd, panel_width_);
      PairRows({even, runs, panel_width_, panel_width_}, odd, has_odd ? runs : 0, {},
               {to, run_stride});
    };
    ForItems(work.parallel, panels * output_words_, panels * panel_size_ * kPackingWork, pack);
  }

  // The words of dy that reach one input row of some images.
  struct Sources {
    const float* data;
    int64_t image_stride;
    int64_t depth;  // The length of the depth tables.
  };

  // Finds them, copies them if they are not words yet, and fills the depth tables.
  Sources ReadSources(Range images, int64_t row, Reals dy, const Workspace& work,
                      int worker) const {
    const WindowAxis& height = shape_.height;
    const int64_t pixels = shape_.width.output, channels = shape_.out_channels,
                  row_words = pixels * dy_pixel_;
    int64_t* dy_depth = layout_.Get(work, dy_depth_, worker);
    int64_t* filter_depth = layout_.Get(work, filter_depth_, worker);
    float* copy = layout_.Get(work, dy_rows_, worker);
    Sources sources = copies_dy_ ? Sources{copy, height.kernel * row_words}
                                 : Sources{(dy + images.begin * shape_.pixels * channels).floats(),
                                           shape_.pixels * channels};
    for (int64_t tap = 0; tap < height.kernel; ++tap) {
      const int64_t start = row + height.pad_before - tap * height.dilation;
      const int64_t dy_row = start / height.stride;
      if (start < 0 || start % height.stride != 0 || dy_row >= height.output) continue;
      for (int64_t word = 0; word < output_words_; ++word, ++sources.depth) {
        dy_depth[sources.depth] = (copies_dy_ ? tap : dy_row) * row_words + word;
        filter_depth[sources.depth] = (tap * group_runs_ * output_words_ + word) * panel_width_;
      }
      for (int64_t i = 0; copies_dy_ && i < images.size() * shape_.groups; ++i) {
        const int64_t image = i / shape_.groups, group = i % shape_.groups;
        const int64_t first = ((images.begin + image) * height.output + dy_row) * pixels * channels;
        CopyToWords(
            {dy + (first + group * shape_.group_outputs), pixels, shape_.group_outputs, channels},
            {}, shape_.mixed.pairs,
            copy + image * sources.image_stride + tap * row_words + group * output_words_,
            dy_pixel_);
      }
    }
    return sources;
  }

  // Sums some panels of one row of dx for each of the images, in scratch, and returns the first.
  const float* SumRow(Range images, int64_t row, Range panels, Reals dy, const Workspace& work,
                      int worker) const {
    const WindowAxis& width = shape_.width;
    const int64_t channels = shape_.in_channels;
    const Sources sources = ReadSources(images, row, dy, work, worker);
    const int64_t first_window = first_pixel_ - width.pad_before;
    // Images vary fastest, so that the rows of a tile do not wait for each other's stores.
    int64_t* dy_pixels = layout_.Get(work, dy_pixels_, worker);
    int64_t* row_pixels = layout_.Get(work, row_pixels_, worker);
    for (int64_t x = 0, i = 0; x < width.output; ++x) {
      for (int64_t image = 0; image < images.size(); ++image, ++i) {
        dy_pixels[i] = image * sources.image_stride + x * dy_pixel_;
        row_pixels[i] = image * row_floats_ + (first_window + x * width.stride) * channels;
      }
    }

    float* rows = layout_.Get(work, rows_, worker);
    std::fill_n(rows, images.size() * row_floats_, 0.0F);
    const int64_t passes = DivideUp(sources.depth, kMaxDepth);
    for (int64_t index = panels.begin * group_runs_; index < panels.end * group_runs_; ++index) {
      const int64_t panel = index / group_runs_, tap = index % group_runs_;
      const int64_t group = panel / panels_, first = panel % panels_ * panel_width_;
      for (int64_t pass = 0; pass < passes; ++pass) {
        const Range part = Piece(sources.depth, passes, pass);
        Multiply({.rows = images.size() * width.output,
                  .columns = std::min(panel_width_, run_length_ - first),
                  .depth = part.size(),
                  .a = sources.data + group * output_words_,
                  .a_rows = dy_pixels,
                  .a_depth = layout_.Get(work, dy_depth_, worker) + part.begin,
                  .b = layout_.Get(work, filter_) + panel * panel_size_ +
                       tap * output_words_ * panel_width_,
                  .b_depth = layout_.Get(work, filter_depth_, worker) + part.begin,
                  .c = rows + tap * width.dilation * channels + group * shape_.group_inputs + first,
                  .c_rows = row_pixels,
                  .accumulate = true,
                  .pairs = shape_.mixed.pairs});
      }
    }

    return rows;
  }

  // A run is the floats of dx that one product writes for each pixel of dy: one group's channels of
  // `run_taps_` adjacent pixels. A row of the filter has `group_runs_` of them. The filter is
  // packed as [group, panel, filter row, run, word of the outputs, panel_width_].
  int64_t run_taps_, run_length_, group_runs_;
  int64_t output_words_;  // Of one group's output channels.
  int64_t panels_, panel_width_, panel_size_;
  int64_t image_blocks_;
  // A row of sums covers both the row of dx, which starts at `first_pixel_`, and all the windows.
  int64_t first_pixel_, row_floats_;
  bool copies_dy_;
  int64_t dy_pixel_;  // The words from one pixel of dy, or of its copy, to the next.
  Slot<float> filter_, two_outputs_, dy_rows_, rows_;
  Slot<int64_t> dy_pixels_, row_pixels_, dy_depth_, filter_depth_;
};

}  // namespace

constinit const ConvAlgorithm kScatterInputGrad = AlgorithmOf<ScatterInputGrad>();

}  // namespace scull::cpu::dense
