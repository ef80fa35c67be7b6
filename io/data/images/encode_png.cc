// Writes a mask as a PNG with libpng.
#include <png.h>

#include <algorithm>

#include "scull/io/data/images/mask.h"

namespace scull {
namespace {

template <typename Sample>
absl::StatusOr<std::string> PngOf(const Mask& mask, png_uint_32 format,
                                  const std::vector<Sample>& samples) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(mask.width),
                  .height = static_cast<png_uint_32>(mask.height),
                  .format = format};
  std::string bytes(PNG_IMAGE_PNG_SIZE_MAX(image), '\0');
  png_alloc_size_t size = bytes.size();
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, samples.data(), 0, nullptr) == 0)
    return absl::InternalError(Text("cannot write a PNG: ", std::string(image.message)));
  bytes.resize(size);
  return bytes;
}

}  // namespace

absl::StatusOr<std::string> EncodeMask(const Mask& mask) {
  const std::vector<MaskValue>& values = mask.values;
  const MaskValue greatest = values.empty() ? 0 : std::ranges::max(values);
  if (greatest <= UINT8_MAX)
    return PngOf(mask, PNG_FORMAT_GRAY, std::vector<uint8_t>(values.begin(), values.end()));
  if (greatest < kColorFlag)
    return PngOf(mask, PNG_FORMAT_LINEAR_Y, std::vector<uint16_t>(values.begin(), values.end()));
  std::vector<uint8_t> colors;
  for (const MaskValue value : values) {
    for (const int shift : {16, 8, 0})
      colors.push_back(static_cast<uint8_t>(value < kColorFlag ? value : value >> shift));
  }
  return PngOf(mask, PNG_FORMAT_RGB, colors);
}

}  // namespace scull
