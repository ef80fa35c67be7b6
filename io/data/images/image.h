// Decodes PNG, JPEG and WebP images, and scales a region of one to the size that a model takes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scull/framework/status.h"

namespace scull {

inline constexpr int64_t kMaxImagePixels = int64_t{1} << 28;
inline constexpr uint64_t kMaxImageBytes = uint64_t{1} << 30;
inline constexpr int kFullWhite = 65535;

// Rows of red, green and blue bytes.
struct Image {
  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> pixels;
};

inline bool StartsAsWebp(std::string_view bytes) {
  return bytes.size() >= 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WEBP";
}

// Decodes an image and turns it upright, with what is transparent made white. A large JPEG may come
// out smaller, but with no side below `least_side`; 0 keeps its size. In a 16-bit PNG, `white` is
// the value that becomes 255. An image of over `most_pixels` is refused before it is decoded.
// Errors are DataLoss.
absl::StatusOr<Image> DecodeImage(std::string_view bytes, int64_t least_side = 0,
                                  int white = kFullWhite, int64_t most_pixels = kMaxImagePixels);
// The greatest value of a colour in a 16-bit PNG; 0 for any other image, or for a damaged one.
int BrightestOf16Bits(std::string_view bytes);

// These leave the image as it is stored, and put the file's EXIF data, if it has any, in `exif`.
absl::StatusOr<Image> DecodePng(std::string_view bytes, int white, int64_t most_pixels,
                                std::string& exif);
absl::StatusOr<Image> DecodeJpeg(std::string_view bytes, int64_t least_side, int64_t most_pixels,
                                 std::string& exif);
absl::StatusOr<Image> DecodeWebp(std::string_view bytes, int64_t most_pixels, std::string& exif);
// Turns pixels of red, green, blue and opacity into the first three, as they look on white.
void LayOverWhite(std::vector<uint8_t>& pixels);
// Refuses a size above the limit, or that so few bytes cannot hold.
absl::Status CheckImageSize(int64_t height, int64_t width, size_t file_bytes,
                            int64_t most_pixels = kMaxImagePixels);

// A rectangle of an image, in pixels, which need not be whole.
struct ImageRegion {
  double top = 0, left = 0, height = 0, width = 0;
  bool mirrored = false;
};

enum class ImageFilter : uint8_t { kBilinear, kBicubic };

// Scales the region into `planes`, which is [channels, height, width] with 1 or 3 channels. The
// filter is widened when the image shrinks, so that every pixel counts.
void Resample(const Image& image, const ImageRegion& region, int64_t height, int64_t width,
              std::span<uint8_t> planes, ImageFilter filter = ImageFilter::kBilinear);

}  // namespace scull
