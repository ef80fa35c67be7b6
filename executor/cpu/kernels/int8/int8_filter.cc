#include "scull/executor/cpu/kernels/int8/int8_filter.h"

#include <algorithm>
#include <cstring>

namespace scull::cpu {
namespace {

// `weights` is one output channel's [inputs, height, width], and `lane` its place in a strip. Its
// window starts at `first_column` of the joined one.
void PackChannel(const Int8PackSpec& spec, const int8::FilterLayout& layout, const int8_t* weights,
                 int64_t first_column, int8_t* lane) {
  int32_t sum = 0;
  for (int64_t input = 0; input < layout.group_inputs; ++input) {
    for (int64_t row = 0; row < spec.height; ++row) {
      for (int64_t column = 0; column < spec.width; ++column, ++weights) {
        const int64_t byte = (first_column + column) * layout.tap_bytes + input;
        int8_t* quad = lane + (1 + row * layout.row_quads + byte / 4) * int8::kQuadBytes;
        const int32_t weight = *weights;  // NOLINT(bugprone-signed-char-misuse): it is a number.
        if (layout.depthwise) {
          std::memcpy(quad, &weight, sizeof(weight));
        } else {
          quad[byte % 4] = *weights;
        }
        sum += weight;
      }
    }
  }
  std::memcpy(lane, &sum, sizeof(sum));
}

// The time of one row of output, in units of one vector's multiplication by a quad.
int64_t RowCost(const Int8PackSpec& spec, int64_t output_width) {
  // Scaling and storing one vector of results; listing one pixel and finding its window.
  constexpr int64_t kFinishCost = 8, kPixelCost = 24;
  const int8::FilterLayout layout(spec);
  // A tile of one vector has too few sums to keep the multipliers busy.
  const int64_t multiplying =
      layout.strips == 1 ? layout.quads * 3 / 2 : layout.quads * layout.strips;
  return dense::DivideUp(output_width, spec.joined_pixels) *
         (multiplying + layout.strips * kFinishCost + kPixelCost);
}

}  // namespace

Int8PackSpec Int8Packing(const Int8ConvSpec& spec) {
  const WindowAxis& width = spec.width;
  Int8PackSpec best = {.in_channels = spec.in_channels,
                       .out_channels = spec.out_channels,
                       .groups = spec.groups,
                       .height = spec.height.kernel,
                       .width = width.kernel,
                       .adjacent_taps = spec.groups == 1 && width.dilation == 1,
                       .joined_pixels = 1,
                       .joined_stride = 0};
  if (best.adjacent_taps == 0 || spec.out_channels > int8::kStrip) return best;
  constexpr int64_t kMostChannels = 4 * int8::kStrip;  // Those of one tile.
  Int8PackSpec joined = best;
  joined.joined_stride = width.stride;
  const int64_t most = std::min(width.output, kMostChannels / spec.out_channels);
  for (joined.joined_pixels = 2; joined.joined_pixels <= most; ++joined.joined_pixels) {
    if (RowCost(joined, width.output) < RowCost(best, width.output)) best = joined;
  }
  return best;
}

int64_t PackedBytes(const Int8PackSpec& spec) {
  const int8::FilterLayout layout(spec);
  return layout.groups * layout.strips * layout.strip_bytes;
}

void Int8Pack(const Int8PackSpec& spec, const int8_t* filter, int8_t* packed,
              const Workspace& work) {
  const int8::FilterLayout layout(spec);
  const int64_t depth = layout.group_inputs * spec.height * spec.width;
  work.parallel.For(layout.groups * layout.strips, [&](int64_t strip, int) {
    int8_t* to = packed + strip * layout.strip_bytes;
    std::memset(to, 0, layout.strip_bytes);
    const int64_t first = strip % layout.strips * int8::kStrip;
    const int64_t channels = layout.group_outputs / layout.joined_pixels;
    const int8_t* group = filter + strip / layout.strips * channels * depth;
    for (int64_t i = 0; i < std::min(int8::kStrip, layout.group_outputs - first); ++i) {
      const int64_t pixel = (first + i) / channels, channel = (first + i) % channels;
      PackChannel(spec, layout, group + channel * depth, pixel * spec.joined_stride, to + 4 * i);
    }
  });
}

}  // namespace scull::cpu
