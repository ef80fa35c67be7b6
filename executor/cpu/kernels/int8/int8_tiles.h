// These loops do the arithmetic of the int8 convolution. A tile is a few pixels by a few vectors of
// output channels, whose int32 sums stay in registers while it goes through the quads of the
// window. The sums are then scaled, clamped and stored.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/int8/int8_filter.h"

namespace scull::cpu::int8 {

// The most output channels in one call, and the most pixels in one tile.
inline constexpr int64_t kPanel = 4 * kStrip;
inline constexpr int kMaxRows = 6;

// The rows of a window, and the quads in each, outside which it holds only zeros.
struct Taps {
  int32_t top, bottom, left, right;
};

struct Pixel {
  int64_t window;  // Where its window starts, in bytes.
  int64_t place;   // Where its results start, in elements.
  Taps taps;
};

// y = clamp((start + sum) * factor + offset + addend * addend_factor), rounded if it is a byte. An
// int8 addend or result has its top bit flipped, so that all levels are in [0, 255].
struct Panel {
  const FilterLayout* layout;
  const uint8_t* image;  // Up to kPanel bytes past a depthwise window are read.
  const int32_t* quad_offsets;
  const Pixel* pixels;
  int64_t pixel_count;
  bool skips_taps;  // Whether any pixel's `taps` leave something out.
  const int8_t* strips;
  int64_t columns;  // Up to kPanel.
  const void* addend;
  void* y;
  DType addend_type, y_type;
  float addend_factor, low, high;
  alignas(64) int32_t starts[kPanel];
  alignas(64) float factors[kPanel];
  alignas(64) float offsets[kPanel];
};

void Multiply(const Panel& panel);

}  // namespace scull::cpu::int8
