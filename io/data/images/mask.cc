#include "scull/io/data/images/mask.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "scull/io/data/images/image.h"

namespace scull {
namespace {

// The source pixel under the middle of that one of `size` pixels.
int64_t PixelUnder(int64_t pixel, int64_t size, double start, double length, int64_t source_size) {
  const double middle = (static_cast<double>(pixel) + 0.5) / static_cast<double>(size);
  return std::min(static_cast<int64_t>(start + middle * length), source_size - 1);
}

}  // namespace

std::string MaskCode(MaskValue value) {
  return value < kColorFlag ? Text(value) : absl::StrFormat("#%06x", value - kColorFlag);
}

absl::StatusOr<MaskValue> ParseMaskCode(const std::string& code) {
  MaskValue value = -1;
  const bool is_color = code.starts_with('#');
  const bool is_read =
      is_color ? absl::SimpleHexAtoi(code.substr(1), &value) : absl::SimpleAtoi(code, &value);
  if (!is_read || value < 0 || value > (is_color ? kColorFlag - 1 : kFullWhite))
    return InvalidArgument("'", code, "' is no value of a mask, such as 3 or #ff0000");
  return is_color ? value + kColorFlag : value;
}

Mask ResampleMask(const Mask& mask, const ImageRegion& region, int64_t height, int64_t width) {
  Mask scaled{height, width};
  for (int64_t y = 0; y < height; ++y) {
    const int64_t row = PixelUnder(y, height, region.top, region.height, mask.height);
    for (int64_t x = 0; x < width; ++x) {
      const int64_t column = PixelUnder(region.mirrored ? width - 1 - x : x, width, region.left,
                                        region.width, mask.width);
      scaled.values.push_back(mask.values[row * mask.width + column]);
    }
  }
  return scaled;
}

}  // namespace scull
