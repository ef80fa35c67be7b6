// Writes small images, by the codecs' own encoders.
#pragma once

#include <png.h>
#include <webp/encode.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>
// After <cstdio>, which it needs.
#include <jpeglib.h>

namespace scull {

// Every pixel of the left half is `left`, and of the right half `right`.
template <typename T>
std::vector<T> Halves(int height, int width, const std::vector<T>& left,
                      const std::vector<T>& right) {
  std::vector<T> pixels;
  for (int i = 0; i < height * width; ++i) {
    const std::vector<T>& pixel = i % width < width / 2 ? left : right;
    pixels.insert(pixels.end(), pixel.begin(), pixel.end());
  }
  return pixels;
}

template <typename T>
std::string Png(int height, int width, uint32_t format, const std::vector<T>& pixels,
                const std::vector<uint8_t>& palette = {}) {
  png_image image{nullptr, PNG_IMAGE_VERSION, static_cast<uint32_t>(width),
                  static_cast<uint32_t>(height), format};
  image.colormap_entries = palette.size() / 3;
  std::string bytes(1000 + 2 * sizeof(T) * pixels.size(), '\0');
  size_t size = bytes.size();
  png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, palette.data());
  return bytes.substr(0, size);
}

// Lossless, from pixels of red, green, blue and opacity.
inline std::string Webp(int height, int width, const std::vector<uint8_t>& pixels) {
  uint8_t* out = nullptr;
  const size_t size = WebPEncodeLosslessRGBA(pixels.data(), width, height, 4 * width, &out);
  std::string bytes(reinterpret_cast<char*>(out), size);
  WebPFree(out);
  return bytes;
}

inline std::string Jpeg(int height, int width, J_COLOR_SPACE space, std::vector<uint8_t> pixels,
                        uint8_t orientation = 0) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* out = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &out, &size);
  jpeg.image_height = height;
  jpeg.image_width = width;
  jpeg.input_components = static_cast<int>(pixels.size()) / (height * width);
  jpeg.in_color_space = space;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  const uint8_t exif[] = {'E', 'x', 'i', 'f', 0, 0, 'M', 'M', 0, 42,          0, 0, 0, 8, 0, 1,
                          1,   18,  0,   3,   0, 0, 0,   1,   0, orientation, 0, 0, 0, 0, 0, 0};
  if (orientation > 0) jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif, sizeof(exif));
  for (int y = 0; y < height; ++y) {
    JSAMPROW row = &pixels[y * pixels.size() / height];
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string bytes(reinterpret_cast<char*>(out), size);
  std::free(out);
  return bytes;
}

}  // namespace scull
