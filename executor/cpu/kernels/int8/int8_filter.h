// FilterLayout gives the sizes of a packed int8 filter, which Int8Pack writes and the tiles read.
//
// A quad is four adjacent bytes of the image, which one instruction multiplies by four weights and
// adds up. Each group has strips of 16 output channels; each strip has the sums of its channels'
// weights as int32, and then, for each row of the window and each quad in it, 16 times four
// weights. In a depthwise filter a quad is one tap, and its four bytes are one weight as an int32.
//
// Few output channels would leave most of a strip empty, so several adjacent output pixels are then
// joined: they count as one pixel that has all their channels, and whose window covers all of
// theirs. Each channel's weights lie where its own pixel's window does, among zeros. The sums are
// the same, and so is their order in the result.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/int8/int8.h"

namespace scull::cpu::int8 {

inline constexpr int64_t kStrip = 16;
// The weights of one quad for all the channels of a strip.
inline constexpr int64_t kQuadBytes = 4 * kStrip;

struct FilterLayout {
  explicit FilterLayout(const Int8PackSpec& spec)
      : depthwise(spec.groups > 1 && spec.groups == spec.in_channels &&
                  spec.groups == spec.out_channels),
        groups(depthwise ? 1 : spec.groups),
        group_inputs(spec.in_channels / spec.groups),
        group_outputs(spec.out_channels / groups * spec.joined_pixels),
        joined_pixels(spec.joined_pixels),
        width(spec.width + (spec.joined_pixels - 1) * spec.joined_stride),
        runs(spec.adjacent_taps != 0 ? 1 : width),
        run_bytes(group_inputs * width / runs),
        run_quads(dense::DivideUp(run_bytes, 4)),
        row_quads(runs * run_quads),
        quads(spec.height * row_quads),
        strips(dense::DivideUp(group_outputs, kStrip)),
        strip_bytes((1 + quads) * kQuadBytes),
        tap_bytes(runs == 1 ? group_inputs : 4 * run_quads) {}

  bool depthwise;
  int64_t groups, group_inputs, group_outputs;
  int64_t joined_pixels, width;  // The window's width covers all of those pixels.
  // A row of the window is so many runs of adjacent bytes.
  int64_t runs, run_bytes, run_quads, row_quads, quads;
  int64_t strips, strip_bytes;  // Of one group.
  int64_t tap_bytes;  // From one tap's weights to the next one's, within a row of the window.
};

}  // namespace scull::cpu::int8
