// Chooses the decoder for an image's bytes, and turns the result upright as its EXIF data says.
#include <libexif/exif-data.h>

#include <algorithm>
#include <memory>

#include "scull/io/bytes/byte_stream.h"
#include "scull/io/bytes/errors.h"
#include "scull/io/data/images/image.h"

namespace scull {
namespace {

// The EXIF orientation, from 1 to 8; 1, which is upright, if the data gives none.
int OrientationOf(const std::string& exif) {
  if (exif.empty()) return 1;
  const std::string block = std::string("Exif\0\0", 6) + exif;
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()), block.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Image Upright(Image stored, int orientation) {
  if (orientation == 1) return stored;
  const bool transposes = orientation >= 5;
  const bool turns_half = orientation == 3 || orientation == 7;
  const bool reverses_columns = turns_half || orientation == 2 || orientation == 8;
  const bool reverses_rows = turns_half || orientation == 4 || orientation == 6;
  Image image{transposes ? stored.width : stored.height, transposes ? stored.height : stored.width,
              std::vector<uint8_t>(stored.pixels.size())};
  uint8_t* out = image.pixels.data();
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      int64_t row = transposes ? x : y, column = transposes ? y : x;
      if (reverses_rows) row = stored.height - 1 - row;
      if (reverses_columns) column = stored.width - 1 - column;
      out = std::copy_n(&stored.pixels[3 * (row * stored.width + column)], 3, out);
    }
  }
  return image;
}

}  // namespace

absl::Status CheckImageSize(int64_t height, int64_t width, size_t file_bytes, int64_t most_pixels) {
  const int64_t pixels = height * width;
  if (pixels > most_pixels)
    return Damaged("it is ", width, " by ", height, ", over ", most_pixels, " pixels");
  // No image is denser than a PNG with one bit for each pixel, deflated as far as can be.
  if (static_cast<uint64_t>(pixels) / 8 > kMaxDeflateRatio * file_bytes)
    return Damaged("it claims ", width, " by ", height, " pixels in ", file_bytes, " bytes");
  return {};
}

void LayOverWhite(std::vector<uint8_t>& pixels) {
  const size_t count = pixels.size() / 4;
  for (size_t i = 0; i < count; ++i) {
    const int alpha = pixels[4 * i + 3];
    for (size_t c = 0; c < 3; ++c)
      pixels[3 * i + c] = (pixels[4 * i + c] * alpha + 255 * (255 - alpha) + 127) / 255;
  }
  pixels.resize(3 * count);
}

absl::StatusOr<Image> DecodeImage(std::string_view bytes, int64_t least_side, int white,
                                  int64_t most_pixels) {
  std::string exif;
  absl::StatusOr<Image> stored;
  if (bytes.starts_with("\x89PNG")) {
    stored = WithContext(DecodePng(bytes, white, most_pixels, exif), "bad PNG");
  } else if (bytes.starts_with("\xFF\xD8")) {
    stored = WithContext(DecodeJpeg(bytes, least_side, most_pixels, exif), "bad JPEG");
  } else if (StartsAsWebp(bytes)) {
    stored = WithContext(DecodeWebp(bytes, most_pixels, exif), "bad WebP");
  } else {
    return Damaged(bytes.empty() ? "it is empty" : "it is not a PNG, JPEG or WebP image");
  }
  if (!stored.ok()) return stored;
  return Upright(*std::move(stored), OrientationOf(exif));
}

}  // namespace scull
