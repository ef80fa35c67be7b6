#include "scull/executor/cpu/kernels/conv/conv_bands.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/gemm/packing.h"

namespace scull::cpu::dense {
namespace {

// Pixels a multiple of 256 bytes apart would crowd into a few sets of the cache.
int64_t PixelStride(int64_t channels) { return channels % 64 == 0 ? channels + kStrip : channels; }

}  // namespace

void FillTaps(const ConvShape& shape, const BandInput& input, int64_t channels, int64_t* offsets) {
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t y = 0; y < shape.height.kernel; ++y) {
      for (int64_t x = 0; x < shape.width.kernel; ++x) {
        *offsets++ = channel * input.channel_stride + y * shape.height.dilation * input.row_stride +
                     x * shape.width.dilation * input.pixel_stride;
      }
    }
  }
}

Bands::Bands(const ConvShape& shape, int64_t pixels)
    : shape_(shape),
      pairs_channels_(shape.mixed.pairs && shape.direction != Direction::kFilter),
      pairs_images_(shape.mixed.pairs && shape.direction == Direction::kFilter),
      images_(WordsFor(shape.batch, pairs_images_)),
      image_blocks_(DivideUp(images_, std::max<int64_t>(pixels / shape.pixels, 1))),
      row_blocks_(std::min(DivideUp(shape.pixels, pixels), shape.height.output)),
      most_images_(DivideUp(images_, image_blocks_)),
      most_rows_(DivideUp(shape.height.output, row_blocks_)) {}

Band Bands::operator[](int64_t index) const {
  return {Piece(images_, image_blocks_, index / row_blocks_),
          Piece(shape_.height.output, row_blocks_, index % row_blocks_)};
}

Range Bands::Pixels(const Band& band) const {
  return {band.images.begin * shape_.pixels + band.rows.begin * shape_.width.output,
          (band.images.end - 1) * shape_.pixels + band.rows.end * shape_.width.output};
}

int64_t Bands::BufferFloats(int64_t channels) const {
  if (!shape_.padded) return 0;
  return most_images_ * Span(shape_.height, most_rows_) * Span(shape_.width, shape_.width.output) *
         PixelStride(WordsOf(channels));
}

BandInput Bands::Read(const Band& band, Reals x, const Normalization& normalization, Range channels,
                      float* buffer) const {
  const WindowAxis &height = shape_.height, &width = shape_.width;
  const int64_t x_pixel = shape_.in_channels, x_row = width.input * x_pixel;
  const int64_t x_image = height.input * x_row;
  const int64_t top = band.rows.begin * height.stride - height.pad_before;
  const int64_t corner =
      band.images.begin * x_image + top * x_row - width.pad_before * x_pixel + channels.begin;
  if (!shape_.padded) {
    // With so few outputs, waiting for the input would take longer than multiplying it.
    if (shape_.out_channels <= kPanel && shape_.groups == 1 && height.stride == 1) {
      Prefetch(x + band.images.begin * x_image + top * x_row,
               (band.images.size() - 1) * x_image + Span(height, band.rows.size()) * x_row);
    }
    return {x.floats() + corner, x_image, x_row, x_pixel, 1};
  }

  const int64_t rows = Span(height, band.rows.size()), columns = Span(width, width.output);
  const int64_t pixel = PixelStride(WordsOf(channels.size())), row_stride = columns * pixel;
  const Range real_rows = Inside(top, 1, rows, height.input);
  const Range real = Inside(-width.pad_before, 1, columns, width.input);
  float* to = buffer;
  for (int64_t image = 0; image < band.images.size(); ++image) {
    for (int64_t row = 0; row < rows; ++row, to += row_stride) {
      if (row < real_rows.begin || row >= real_rows.end || real.size() == 0) {
        std::fill_n(to, row_stride, 0.0F);
        continue;
      }
      const Rows from{x + (corner + image * x_image + row * x_row + real.begin * x_pixel),
                      real.size(), channels.size(), x_pixel};
      const Normalization own = normalization.From(channels.begin);
      std::fill_n(to, real.begin * pixel, 0.0F);
      if (pairs_images_) {
        const bool has_partner = band.images.begin + image + images_ < shape_.batch;
        PairRows(from, has_partner ? from.data + images_ * x_image : Reals(),
                 has_partner ? from.count : 0, own, {to + real.begin * pixel, pixel});
      } else {
        CopyToWords(from, own, pairs_channels_, to + real.begin * pixel, pixel);
      }
      std::fill(to + real.end * pixel, to + row_stride, 0.0F);
    }
  }
  return {buffer, rows * row_stride, row_stride, pixel, 1};
}

void Bands::FillWindows(const Band& band, const BandInput& input, int64_t* offsets) const {
  const int64_t columns = shape_.width.output, step = shape_.width.stride * input.pixel_stride;
  for (int64_t image = 0; image < band.images.size(); ++image) {
    for (int64_t row = 0; row < band.rows.size(); ++row) {
      const int64_t first =
          image * input.image_stride + row * shape_.height.stride * input.row_stride;
      for (int64_t column = 0; column < columns; ++column) *offsets++ = first + column * step;
    }
  }
}

}  // namespace scull::cpu::dense
