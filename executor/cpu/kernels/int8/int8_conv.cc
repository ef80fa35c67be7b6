// This file plans and runs Int8Conv: it chooses the bands, lists each band's windows, and folds the
// scales and zero points into the numbers that the tiles finish with.
#include <algorithm>
#include <cstring>

#include "scull/executor/cpu/kernels/int8/int8_tiles.h"

namespace scull::cpu {
namespace {

using dense::DivideUp, dense::Range, dense::Slot, dense::Span, int8::kPanel, int8::kStrip;

// A band reads at most about this much input, and has at most about this many output pixels.
constexpr int64_t kBandBytes = 192 << 10, kBandPixels = 512;
constexpr int64_t kLineBytes = 64;
// Bytes multiply about this many times as fast as floats.
constexpr int64_t kSpeedUp = 4;
// Scaling and storing a result takes as long as this many quads do.
constexpr int64_t kFinishQuads = 16;
// With this many tasks for each worker, it no longer matters whether they divide evenly.
constexpr int64_t kEnoughTasksPerWorker = 8;

bool IsPadded(const WindowAxis& axis) {
  return axis.pad_before != 0 || Span(axis, axis.output) > axis.input;
}

// The zero point once levels are in [0, 255].
int32_t UnsignedZero(const Levels& levels) {
  return levels.zero + (levels.dtype == DType::kInt8 ? 128 : 0);
}

struct Operands {
  const uint8_t* x;
  const int8_t* filter;
  const float *filter_scales, *bias;
  const void* addend;
  void* y;
};

class BandedConv {
 public:
  BandedConv(const Int8ConvSpec& spec, int workers)
      : spec_(spec),
        filter_(Int8Packing(spec)),
        channels_last_((spec.channel_stride == 1 || spec.in_channels == 1) &&
                       (spec.column_stride == spec.in_channels || spec.width.input == 1)),
        padded_(IsPadded(spec.height) || IsPadded(spec.width)),
        in_place_(channels_last_ && !padded_ && spec.x.dtype == DType::kUInt8 &&
                  filter_.run_bytes % 4 == 0 && spec.row_stride >= 0 &&
                  spec.row_stride <= spec.width.input * spec.in_channels),
        row_bytes_(in_place_ ? spec.row_stride
                             : Span(spec.width, spec.width.output) * spec.in_channels),
        panels_(DivideUp(filter_.group_outputs, kPanel)),
        columns_(DivideUp(spec.width.output, filter_.joined_pixels)) {
    ChooseBands(workers);
    const int64_t rows = DivideUp(spec.height.output, row_bands_);
    const int64_t images = DivideUp(spec.batch, image_bands_);
    image_bytes_ = in_place_ ? spec.image_stride
                             : dense::OddLines(Span(spec.height, rows) * row_bytes_, kLineBytes);
    quad_offsets_ = scratch_.Shared<int32_t>(filter_.quads);
    loaded_ = scratch_.PerWorker<int64_t>(1);
    pixels_ = scratch_.PerWorker<int8::Pixel>(images * rows * columns_);
    band_ = scratch_.PerWorker<uint8_t>(in_place_ ? 0 : images * image_bytes_ + kPanel);
  }

  size_t ScratchBytes(int workers) const { return scratch_.Bytes(workers); }

  void Run(const Operands& operands, const Workspace& work) const {
    FillQuadOffsets(scratch_.Get(work, quad_offsets_));
    for (int worker = 0; worker < work.parallel.workers; ++worker)
      *scratch_.Get(work, loaded_, worker) = -1;
    const int64_t per_band = filter_.groups * panels_;
    const int64_t products = spec_.batch * spec_.height.output * columns_ * filter_.groups *
                             filter_.strips * kStrip * 4 * (filter_.quads + kFinishQuads);
    dense::ForItems(work.parallel, image_bands_ * row_bands_ * per_band, products / kSpeedUp,
                    [&](int64_t item, int worker) {
                      RunPanel(operands, item / per_band, item % per_band, work, worker);
                    });
  }

 private:
  // A band is some rows of one image, or several whole images.
  void ChooseBands(int workers) {
    const auto bands_for = [&](int64_t count, int64_t bytes_each, int64_t pixels_each) {
      const int64_t most = std::max<int64_t>(
          1, std::min(kBandBytes / std::max<int64_t>(bytes_each, 1), kBandPixels / pixels_each));
      return DivideUp(count, most);
    };
    const int64_t row_bytes = spec_.width.input * spec_.in_channels;
    row_bands_ = bands_for(spec_.height.output, spec_.height.stride * row_bytes, columns_);
    image_bands_ = row_bands_ > 1
                       ? spec_.batch
                       : bands_for(spec_.batch, Span(spec_.height, spec_.height.output) * row_bytes,
                                   spec_.height.output * columns_);
    // Adds bands until the workers can have equal numbers of tasks.
    int64_t& bands = spec_.batch < workers ? row_bands_ : image_bands_;
    const int64_t most = spec_.batch < workers ? spec_.height.output : spec_.batch;
    const auto items = [&] { return image_bands_ * row_bands_ * filter_.groups * panels_; };
    while (bands < most && items() % workers != 0 && items() < kEnoughTasksPerWorker * workers)
      ++bands;
  }

  void FillQuadOffsets(int32_t* offsets) const {
    for (int64_t row = 0; row < spec_.height.kernel; ++row) {
      for (int64_t run = 0; run < filter_.runs; ++run) {
        const int64_t first = row * spec_.height.dilation * row_bytes_ +
                              run * spec_.width.dilation * spec_.in_channels;
        for (int64_t quad = 0; quad < filter_.run_quads; ++quad)
          *offsets++ = static_cast<int32_t>(first + 4 * quad);
      }
    }
  }

  void CopyRow(const uint8_t* from, int64_t columns, uint8_t* to) const {
    const int64_t channels = spec_.in_channels, step = spec_.column_stride;
    const uint8_t flip = spec_.x.dtype == DType::kInt8 ? 0x80 : 0;
    if (channels_last_ && flip == 0) {
      std::memcpy(to, from, columns * channels);
    } else if (channels_last_) {
      for (int64_t i = 0; i < columns * channels; ++i) to[i] = from[i] ^ flip;
    } else {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const uint8_t* plane = from + channel * spec_.channel_stride;
#pragma GCC unroll 4
        for (int64_t i = 0; i < columns; ++i) to[i * channels + channel] = plane[i * step] ^ flip;
      }
    }
  }

  void CopyBand(const uint8_t* x, Range images, Range rows, uint8_t* band) const {
    const WindowAxis &height = spec_.height, &width = spec_.width;
    const int64_t channels = spec_.in_channels,
                  top = rows.begin * height.stride - height.pad_before;
    const Range columns = dense::Inside(-width.pad_before, 1, row_bytes_ / channels, width.input);
    const Range inside = dense::Inside(top, 1, Span(height, rows.size()), height.input);
    std::memset(band, UnsignedZero(spec_.x), images.size() * image_bytes_ + kPanel);
    for (int64_t image = images.begin; image < images.end; ++image, band += image_bytes_) {
      for (int64_t row = inside.begin; columns.size() > 0 && row < inside.end; ++row) {
        CopyRow(x + image * spec_.image_stride + (top + row) * spec_.row_stride +
                    (columns.begin - width.pad_before) * spec_.column_stride,
                columns.size(), band + row * row_bytes_ + columns.begin * channels);
      }
    }
  }

  // Padding that is 0 adds nothing, and in a small image it is much of the work.
  bool SkipsTaps() const { return padded_ && UnsignedZero(spec_.x) == 0; }

  int8::Taps TapsOf(int64_t row, int64_t column) const {
    const auto inside = [&](const WindowAxis& axis, int64_t taps, int64_t output) {
      if (!SkipsTaps()) return Range{0, taps};
      return dense::Inside(output * axis.stride - axis.pad_before, axis.dilation, taps, axis.input);
    };
    const Range rows = inside(spec_.height, spec_.height.kernel, row);
    const Range columns = inside(spec_.width, filter_.width, column);
    return {static_cast<int32_t>(rows.begin), static_cast<int32_t>(rows.end),
            static_cast<int32_t>(columns.begin * filter_.tap_bytes / 4),
            static_cast<int32_t>(DivideUp(columns.end * filter_.tap_bytes, 4))};
  }

  // With many images, a tile takes one position in several, so that its windows skip the same taps.
  void ListPixels(Range images, Range rows, int8::Pixel* pixels) const {
    const int64_t width = spec_.width.output, positions = rows.size() * columns_;
    const bool across_images = SkipsTaps() && images.size() >= int8::kMaxRows;
    for (int64_t row = 0, position = 0; row < rows.size(); ++row) {
      for (int64_t next = 0; next < width; next += filter_.joined_pixels, ++position) {
        // The last of a row's joined pixels may overlap the one before, and repeat some results.
        const int64_t column = std::min(next, width - filter_.joined_pixels);
        const int8::Taps taps = TapsOf(rows.begin + row, column);
        const int64_t window = row * spec_.height.stride * row_bytes_ +
                               column * spec_.width.stride * spec_.in_channels;
        for (int64_t i = 0; i < images.size(); ++i) {
          const int64_t place =
              ((images.begin + i) * spec_.height.output + rows.begin + row) * width + column;
          pixels[across_images ? position * images.size() + i : i * positions + position] = {
              i * image_bytes_ + window, place * spec_.out_channels, taps};
        }
      }
    }
  }

  // Folds the scales and zero points of the operands and of the result into a start, a factor and
  // an offset for each channel.
  void SetScaling(const Operands& operands, int64_t first_channel, int8::Panel& panel) const {
    const bool rounds = spec_.y.dtype != DType::kFloat32;
    const float per_level = 1 / spec_.y.scale, zero = static_cast<float>(UnsignedZero(spec_.y));
    panel.addend_factor = spec_.addend.scale * per_level;
    panel.low = spec_.low * per_level + zero;
    panel.high = spec_.high * per_level + zero;
    if (rounds) {
      panel.low = std::clamp(panel.low, 0.0F, 255.0F);
      panel.high = std::clamp(panel.high, 0.0F, 255.0F);
    }
    const float shift = zero - static_cast<float>(UnsignedZero(spec_.addend)) * panel.addend_factor;
    for (int64_t first = 0; first < panel.columns; first += kStrip)
      std::memcpy(panel.starts + first, panel.strips + first / kStrip * filter_.strip_bytes,
                  int8::kQuadBytes);
    const int32_t x_zero = UnsignedZero(spec_.x);
    const float x_factor = spec_.x.scale * per_level;
    for (int64_t i = 0; i < panel.columns; ++i) panel.starts[i] *= -x_zero;
    const int64_t channels = panel.columns / filter_.joined_pixels;
    for (int64_t i = 0; i < channels; ++i) {
      panel.factors[i] = x_factor * operands.filter_scales[first_channel + i];
      panel.offsets[i] = operands.bias[first_channel + i] * per_level + shift;
    }
    for (int64_t i = channels; i < panel.columns; ++i) {
      panel.factors[i] = panel.factors[i - channels];
      panel.offsets[i] = panel.offsets[i - channels];
    }
  }

  void RunPanel(const Operands& operands, int64_t band, int64_t index, const Workspace& work,
                int worker) const {
    const Range images = dense::Piece(spec_.batch, image_bands_, band / row_bands_);
    const Range rows = dense::Piece(spec_.height.output, row_bands_, band % row_bands_);
    int8::Pixel* pixels = scratch_.Get(work, pixels_, worker);
    uint8_t* copy = scratch_.Get(work, band_, worker);
    if (int64_t& loaded = *scratch_.Get(work, loaded_, worker); loaded != band) {
      if (!in_place_) CopyBand(operands.x, images, rows, copy);
      ListPixels(images, rows, pixels);
      loaded = band;
    }
    const uint8_t* image = in_place_ ? operands.x + images.begin * spec_.image_stride +
                                           rows.begin * spec_.height.stride * row_bytes_
                                     : copy;
    const int64_t group = index / panels_, column = index % panels_ * kPanel;
    const int64_t channel = group * filter_.group_outputs + column;
    const auto* addend = static_cast<const char*>(operands.addend);
    int8::Panel panel{
        .layout = &filter_,
        .image = image + (filter_.depthwise ? column : group * filter_.group_inputs),
        .quad_offsets = scratch_.Get(work, quad_offsets_),
        .pixels = pixels,
        .pixel_count = images.size() * rows.size() * columns_,
        .skips_taps = SkipsTaps(),
        .strips =
            operands.filter + (group * filter_.strips + column / kStrip) * filter_.strip_bytes,
        .columns = std::min(kPanel, filter_.group_outputs - column),
        .addend = addend == nullptr ? nullptr : addend + channel * SizeOf(spec_.addend.dtype),
        .y = static_cast<char*>(operands.y) + channel * SizeOf(spec_.y.dtype),
        .addend_type = spec_.addend.dtype,
        .y_type = spec_.y.dtype};
    SetScaling(operands, channel, panel);
    int8::Multiply(panel);
  }

  const Int8ConvSpec& spec_;
  const int8::FilterLayout filter_;
  const bool channels_last_, padded_;
  const bool in_place_;  // Whether the tiles read x where it lies, with no copy of the band.
  const int64_t row_bytes_, panels_;
  const int64_t columns_;  // The pixels in a row of output, of which joined ones count once.
  int64_t image_bands_ = 1, row_bands_ = 1, image_bytes_ = 0;
  dense::ScratchLayout scratch_;
  Slot<int32_t> quad_offsets_;
  Slot<int64_t> loaded_;  // The band that a worker holds.
  Slot<int8::Pixel> pixels_;
  Slot<uint8_t> band_;
};

}  // namespace

bool Int8ConvSupports(const Int8ConvSpec& spec) {
  const WindowAxis &height = spec.height, &width = spec.width;
  if (std::min({spec.batch, spec.in_channels, spec.out_channels, height.input, height.output,
                height.kernel, width.input, width.output, width.kernel}) <= 0)
    return false;
  constexpr double kMost = INT32_MAX;
  const auto row_bytes = static_cast<double>(std::max(width.input, Span(width, width.output))) *
                         static_cast<double>(spec.in_channels);
  const int64_t depth = spec.in_channels / spec.groups * height.kernel * width.kernel;
  constexpr double kLargestProduct = 255 * 128;
  return static_cast<double>(depth) * kLargestProduct <= kMost &&
         static_cast<double>(Span(height, 1)) * row_bytes <= kMost;
}

size_t Int8ConvScratchBytes(const Int8ConvSpec& spec, int workers) {
  return BandedConv(spec, workers).ScratchBytes(workers);
}

void Int8Conv(const Int8ConvSpec& spec, const uint8_t* x, const int8_t* packed_filter,
              const float* filter_scales, const float* bias, const void* addend, void* y,
              const Workspace& work) {
  BandedConv(spec, work.parallel.workers)
      .Run({x, packed_filter, filter_scales, bias, addend, y}, work);
}

}  // namespace scull::cpu
