// Scales an image one axis at a time: for each row of the result, the source rows are first blended
// into one line, and the line is then scaled across.
#include <algorithm>
#include <cmath>

#include "scull/io/data/images/image.h"

namespace scull {
namespace {

// The source pixels of one output pixel along one axis.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;
};

// How much a pixel counts at this distance. The cubic is Catmull and Rom's, as in Pillow.
double WeightAt(double distance, ImageFilter filter) {
  if (filter == ImageFilter::kBilinear) return std::max(0.0, 1 - distance);
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return distance < 2 ? ((-0.5 * distance + 2.5) * distance - 4) * distance + 2 : 0;
}

std::vector<Taps> TapsOf(double start, double length, int64_t source_size, int64_t size,
                         ImageFilter filter) {
  const double step = length / static_cast<double>(size), unit = std::max(step, 1.0);
  const double reach = filter == ImageFilter::kBilinear ? unit : 2 * unit;
  std::vector<Taps> all(size);
  for (int64_t i = 0; i < size; ++i) {
    const double center = start + (static_cast<double>(i) + 0.5) * step;
    Taps& taps = all[i];
    taps.first = std::clamp<int64_t>(std::llround(center - reach), 0, source_size - 1);
    const int64_t end =
        std::clamp<int64_t>(std::llround(center + reach), taps.first + 1, source_size);
    float total = 0;
    for (int64_t at = taps.first; at < end; ++at) {
      const double distance = std::abs(static_cast<double>(at) + 0.5 - center) / unit;
      taps.weights.push_back(static_cast<float>(WeightAt(distance, filter)));
      total += taps.weights.back();
    }
    for (float& weight : taps.weights) weight /= total;
  }
  return all;
}

uint8_t ByteOf(float value) {
  return static_cast<uint8_t>(std::lrint(std::clamp(value, 0.0F, 255.0F)));
}

}  // namespace

void Resample(const Image& image, const ImageRegion& region, int64_t height, int64_t width,
              std::span<uint8_t> planes, ImageFilter filter) {
  const std::vector<Taps> rows = TapsOf(region.top, region.height, image.height, height, filter);
  const std::vector<Taps> columns = TapsOf(region.left, region.width, image.width, width, filter);
  const int64_t left = columns.front().first, plane = height * width;
  std::vector<float> line(3 * (columns.back().first + columns.back().weights.size() - left));
  for (int64_t y = 0; y < height; ++y) {
    std::ranges::fill(line, 0);
    const uint8_t* source = &image.pixels[3 * (rows[y].first * image.width + left)];
    for (size_t tap = 0; tap < rows[y].weights.size(); ++tap) {
      const float weight = rows[y].weights[tap];
      const uint8_t* row = source + 3 * image.width * tap;
      for (size_t i = 0; i < line.size(); ++i) line[i] += weight * static_cast<float>(row[i]);
    }
    for (int64_t x = 0; x < width; ++x) {
      const Taps& taps = columns[region.mirrored ? width - 1 - x : x];
      const float* pixel = &line[3 * (taps.first - left)];
      float color[3] = {};
      for (const float weight : taps.weights) {
        for (float& value : color) value += weight * *pixel++;
      }
      if (std::ssize(planes) == plane) {
        // Grey is the luma of ITU-R BT.601.
        planes[y * width + x] = ByteOf(0.299F * color[0] + 0.587F * color[1] + 0.114F * color[2]);
      } else {
        for (int c = 0; c < 3; ++c) planes[c * plane + y * width + x] = ByteOf(color[c]);
      }
    }
  }
}

}  // namespace scull
