#include "scull/executor/cpu/kernels/conv_depthwise.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/packing.h"

namespace scull::cpu::dense {
namespace {

// Narrow images are taken several at a time, so that a stretch still fills a tile.
constexpr int64_t kRowPixels = 24;

}  // namespace

DepthwiseStretches::DepthwiseStretches(const ConvShape& shape, bool backward)
    : shape_(shape),
      backward_(backward),
      target_step_(backward ? shape.width.stride : 1),
      source_step_(backward ? 1 : shape.width.stride) {
  const int64_t columns = Targets(shape.width), images = std::max<int64_t>(kRowPixels / columns, 1);
  image_blocks_ = DivideUp(shape.batch, images);
  rows_ = image_blocks_ * Targets(shape.height);
  stretches_ = layout_.Shared<Stretch>(columns);
  weights_ = layout_.Shared<float>(shape.taps * shape.out_channels);
  source_pixels_ = layout_.PerWorker<int64_t>(images * columns);
  target_pixels_ = layout_.PerWorker<int64_t>(images * columns);
  source_taps_ = layout_.PerWorker<int64_t>(shape.taps);
  weight_taps_ = layout_.PerWorker<int64_t>(shape.taps);
}

DepthwiseStretches::Taps DepthwiseStretches::TapsAt(const WindowAxis& axis, int64_t target) const {
  Taps taps{};
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    const int64_t shift = tap * axis.dilation - axis.pad_before;
    if (backward_ && (target - shift) % axis.stride != 0) continue;
    const int64_t source =
        backward_ ? (target - shift) / axis.stride : target * axis.stride + shift;
    if (source < 0 || source >= Sources(axis)) continue;
    if (taps.count == 0) taps = {.first = tap, .source = source};
    if (taps.count == 1)
      taps = {1, taps.first, tap - taps.first, taps.source, source - taps.source};
    ++taps.count;
  }
  return taps;
}

int64_t DepthwiseStretches::FindStretches(const Workspace& work) const {
  Stretch* stretches = layout_.Get(work, stretches_);
  const int64_t columns = Targets(shape_.width);
  int64_t count = 0;
  for (int64_t phase = 0; phase < std::min(target_step_, columns); ++phase) {
    for (int64_t column = phase; column < columns; column += target_step_) {
      const Taps taps = TapsAt(shape_.width, column);
      if (column > phase && stretches[count - 1].taps.count == taps.count &&
          stretches[count - 1].taps.first == taps.first) {
        ++stretches[count - 1].count;
      } else {
        stretches[count++] = {column, 1, taps};
      }
    }
  }
  return count;
}

template <typename F>
void DepthwiseStretches::ForStretches(const float* source, int64_t row, int64_t stretches,
                                      const Workspace& work, int worker, const F& visit) const {
  const WindowAxis height = shape_.height, width = shape_.width;
  const int64_t channels = shape_.out_channels, y = row % Targets(height);
  const Range images = Piece(shape_.batch, image_blocks_, row / Targets(height));
  const Taps down = TapsAt(height, y);
  // The source rows that the target row above did not read are at the bottom.
  const int64_t bottom = std::max(down.source, down.source + (down.count - 1) * down.source_step);
  const int64_t new_rows = std::min(down.count, backward_ ? 1 : height.stride);
  const int64_t row_floats = Sources(width) * channels;
  for (int64_t image = images.begin; image < images.end; ++image) {
    Prefetch(source + (image * Sources(height) + bottom + 1 - new_rows) * row_floats,
             new_rows * row_floats);
  }
  for (int64_t index = 0; index < stretches; ++index) {
    const auto [column, count, across] = layout_.Get(work, stretches_)[index];
    Tables tables{.source_pixels = layout_.Get(work, source_pixels_, worker),
                  .target_pixels = layout_.Get(work, target_pixels_, worker),
                  .source_taps = layout_.Get(work, source_taps_, worker),
                  .weight_taps = layout_.Get(work, weight_taps_, worker)};
    for (int64_t image = images.begin; image < images.end; ++image) {
      const int64_t from = (image * Sources(height) + down.source) * Sources(width) + across.source;
      const int64_t to = (image * Targets(height) + y) * Targets(width) + column;
      // A pixel with no taps reads nothing, and has no place in the source.
      const int64_t source_scale = down.count * across.count > 0 ? channels : 0;
      for (int64_t i = 0; i < count; ++i, ++tables.pixels) {
        tables.source_pixels[tables.pixels] = (from + i * source_step_) * source_scale;
        tables.target_pixels[tables.pixels] = (to + i * target_step_) * channels;
      }
    }
    for (int64_t i = 0; i < down.count; ++i) {
      for (int64_t j = 0; j < across.count; ++j, ++tables.taps) {
        tables.source_taps[tables.taps] =
            (i * down.source_step * Sources(width) + j * across.source_step) * channels;
        tables.weight_taps[tables.taps] =
            ((down.first + i * down.step) * width.kernel + across.first + j * across.step) *
            channels;
      }
    }
    visit(tables);
  }
}

void DepthwiseStretches::Gather(const float* source, const float* filter, const float* bias,
                                float* target, const Workspace& work) const {
  const int64_t channels = shape_.out_channels, stretches = FindStretches(work);
  float* weights = layout_.Get(work, weights_);
  CopyMatrix({filter, 1, shape_.taps}, shape_.taps, channels, weights, channels);
  ForItems(work.parallel, rows_, shape_.work, [&](int64_t row, int worker) {
    ForStretches(source, row, stretches, work, worker, [&](const Tables& tables) {
      MultiplyColumnwise({.rows = tables.pixels,
                          .columns = channels,
                          .depth = tables.taps,
                          .a = source,
                          .a_rows = tables.source_pixels,
                          .a_depth = tables.source_taps,
                          .b = weights,
                          .b_depth = tables.weight_taps,
                          .c = target,
                          .c_rows = tables.target_pixels,
                          .column_bias = bias});
    });
  });
}

DepthwiseFilterGrad::DepthwiseFilterGrad(const ConvShape& shape)
    : DepthwiseStretches(shape, /*backward=*/false),
      parts_(std::clamp<int64_t>(shape.work / (4 * kTaskWork), 1, std::min<int64_t>(rows_, 32))),
      part_size_(RoundUp(shape.taps * shape.out_channels, kStrip)),
      sums_(layout_.Shared<float>(parts_ * part_size_)) {}

void DepthwiseFilterGrad::Run(const float* x, const float* dy, float* dfilter,
                              const Workspace& work) const {
  const int64_t channels = shape_.out_channels, stretches = FindStretches(work);
  float* sums = layout_.Get(work, sums_);
  ForItems(work.parallel, parts_, shape_.work, [&](int64_t part, int worker) {
    std::fill_n(sums + part * part_size_, part_size_, 0.0F);
    const Range rows = Piece(rows_, parts_, part);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      ForStretches(x, row, stretches, work, worker, [&](const Tables& tables) {
        MultiplyColumnwise({.rows = tables.taps,
                            .columns = channels,
                            .depth = tables.pixels,
                            .a = x,
                            .a_rows = tables.source_taps,
                            .a_depth = tables.source_pixels,
                            .b = dy,
                            .b_depth = tables.target_pixels,
                            .c = sums + part * part_size_,
                            .c_rows = tables.weight_taps,
                            .accumulate = true});
      });
    }
  });
  SumParts(sums, part_size_, parts_, part_size_);
  CopyMatrix({sums, 1, channels}, channels, shape_.taps, dfilter, shape_.taps);
}

}  // namespace scull::cpu::dense
