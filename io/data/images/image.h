// Decoding PNG and JPEG, and scaling the result.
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

// Rows of red, green and blue bytes.
struct Image {
  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> pixels;
};

// Upright, with what is transparent made white. A large JPEG may come out smaller, but with no side
// below `least_side`; 0 keeps its size. Errors are DataLoss.
absl::StatusOr<Image> DecodeImage(std::string_view bytes, int64_t least_side = 0);

// As stored. `exif` gets the file's TIFF block, if it has one.
absl::StatusOr<Image> DecodePng(std::string_view bytes, std::string& exif);
absl::StatusOr<Image> DecodeJpeg(std::string_view bytes, int64_t least_side, std::string& exif);
// Refuses a size above the limit, or that so few bytes cannot hold.
absl::Status CheckImageSize(int64_t height, int64_t width, size_t file_bytes);

// In pixels, which need not be whole.
struct ImageRegion {
  double top = 0, left = 0, height = 0, width = 0;
  bool mirrored = false;
};

// Writes [channels, height, width] for 1 or 3 channels. The filter is bilinear, and widens when it
// shrinks.
void Resample(const Image& image, const ImageRegion& region, int64_t height, int64_t width,
              std::span<uint8_t> planes);

}  // namespace scull
