// This file gives convolutions in bfloat16 to the back end's library. That needs all three operands
// narrow and with their channels last, so the filter, and any wide image, go through a copy.
//
// None in float32 goes there. cuDNN 9.19 has an engine for a filter's gradient that is wrong in the
// third digit, and that none of its numerical notes marks as inexact.
#include "scull/executor/gpu/codegen/staged.h"

namespace scull::gpu {
namespace {

// Whether the window is what a library means by a padding of `pad_before`.
bool HasEvenPadding(const ScullWindow& window) {
  const int64_t reach = (window.kernel - 1) * window.dilation + 1;
  const int64_t room = window.input + 2 * window.pad_before - reach;
  return window.pad_before >= 0 && room >= 0 && window.output == room / window.stride + 1;
}

Staged StagedImage(Plan& plan, Operand start, const Ints& dims) {
  return {plan, {Count(dims)}, {start, {1}}, true};
}

}  // namespace

bool AddLibraryConv(Plan& plan, int32_t kernel, const ScullConv& conv, Operand result) {
  const auto& [batch, in_channels, out_channels, groups, height, width, has_bias] = conv;
  const bool is_product = groups == 1 && IsPointwise(height) && IsPointwise(width);
  if (!plan.limits().library_conv || !plan.rounds() || is_product || !HasEvenPadding(height) ||
      !HasEvenPadding(width)) {
    return false;
  }
  const int64_t ins = in_channels / groups, taps = height.kernel * width.kernel;
  const Operand first = plan.Input(0), second = plan.Input(1);
  const bool writes_x = kernel == SCULL_CONV_INPUT_GRAD, writes_y = kernel == SCULL_CONV;
  const bool writes_filter = kernel == SCULL_CONV_FILTER_GRAD;
  const Operand dy = writes_x ? first : second;

  const Staged x =
      StagedImage(plan, writes_x ? result : first, {batch, height.input, width.input, in_channels});
  const Staged y =
      StagedImage(plan, writes_y ? result : dy, {batch, height.output, width.output, out_channels});
  const Staged filter(plan, {out_channels, taps, ins},
                      {writes_filter ? result : second, {ins * taps, 1, taps}},
                      taps == 1 || ins == 1);
  if (!writes_x) x.Fill();
  if (!writes_y) y.Fill();
  if (!writes_filter) filter.Fill();
  plan.Add(LibraryConv{kernel, conv, x.used().start, filter.used().start, y.used().start});
  if (writes_x) x.Deliver();
  if (writes_y) y.Deliver();
  if (writes_filter) filter.Deliver();
  return true;
}

}  // namespace scull::gpu
