#include "scull/executor/cpu/kernels/int8/int8_filter.h"

#include <cstring>

namespace scull::cpu {
namespace {

// `weights` is one output channel's [inputs, height, width], and `lane` its place in a strip.
void PackChannel(const Int8PackSpec& spec, const int8::FilterLayout& layout, const int8_t* weights,
                 int8_t* lane) {
  int32_t sum = 0;
  for (int64_t input = 0; input < layout.group_inputs; ++input) {
    for (int64_t row = 0; row < spec.height; ++row) {
      for (int64_t column = 0; column < spec.width; ++column, ++weights) {
        const int64_t byte = column * layout.tap_bytes + input;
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

}  // namespace

Int8PackSpec Int8Packing(const Int8ConvSpec& spec) {
  return {spec.in_channels,   spec.out_channels, spec.groups,
          spec.height.kernel, spec.width.kernel, spec.groups == 1 && spec.width.dilation == 1};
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
    const int8_t* from = filter + (strip / layout.strips * layout.group_outputs + first) * depth;
    for (int64_t i = 0; i < std::min(int8::kStrip, layout.group_outputs - first); ++i)
      PackChannel(spec, layout, from + i * depth, to + 4 * i);
  });
}

}  // namespace scull::cpu
