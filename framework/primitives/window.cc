#include "scull/framework/primitives/window.h"

#include <algorithm>

namespace scull {
namespace {

// Keeps a window's volume and every offset far from overflow.
constexpr int64_t kLargestSetting = 1 << 20;

// Checks one list of a window's settings. An empty one, unless it is the kernel, means `least`
// on every axis.
absl::StatusOr<Ints> Setting(const std::string& name, const Ints& given, size_t count,
                             int64_t least) {
  if (given.empty() && name != "kernel") return Ints(count, least);
  if (given.size() != count) return InvalidArgument(name, " ", given, " needs ", count, " values");
  if (std::ranges::min(given) < least || std::ranges::max(given) > kLargestSetting) {
    return InvalidArgument(name, " ", given, " must be from ", least, " to ", kLargestSetting);
  }
  return given;
}

Dim CeilDivide(const Dim& a, int64_t b) { return (a + (b - 1)) / b; }

}  // namespace

OpDef WithWindowAttrs(OpDef def) {
  def.OptionalAttr("stride", Ints{})
      .OptionalAttr("dilation", Ints{})
      .OptionalAttr("pads", Ints{})
      .OptionalAttr("pad_mode", "explicit")
      .OptionalAttr("ceil_mode", false);
  return def;
}

Attrs WindowAttrsOf(const Attrs& attrs) {
  Attrs window;
  for (const char* name : {"stride", "dilation", "pads", "pad_mode", "ceil_mode"}) {
    const auto found = attrs.values().find(name);
    if (found != attrs.values().end()) window.Set(name, found->second);
  }
  return window;
}

absl::StatusOr<std::vector<WindowDim>> ResolveWindow(const Shape& image, const Ints& kernel,
                                                     const Attrs& attrs) {
  if (image.size() < 3 || image.size() > 5) {
    return InvalidArgument("expected [batch, channels, 1 to 3 spatial sizes], got ", image);
  }
  const size_t rank = image.size() - 2;
  SCULL_RETURN_IF_ERROR(Setting("kernel", kernel, rank, 1).status());
  SCULL_ASSIGN_OR_RETURN(const Ints stride, Setting("stride", attrs.IntList("stride"), rank, 1));
  SCULL_ASSIGN_OR_RETURN(const Ints dilation,
                         Setting("dilation", attrs.IntList("dilation"), rank, 1));
  SCULL_ASSIGN_OR_RETURN(const Ints pads, Setting("pads", attrs.IntList("pads"), 2 * rank, 0));
  const std::string& mode = attrs.String("pad_mode");
  const bool same = mode == "same_upper" || mode == "same_lower";
  if (!same && mode != "explicit") {
    return InvalidArgument("pad_mode is '", mode, "', expected explicit, same_upper or same_lower");
  }
  if (same && std::ranges::max(pads) > 0) {
    return InvalidArgument("pad_mode ", mode, " leaves no room for pads ", pads);
  }

  std::vector<WindowDim> window;
  for (size_t i = 0; i < rank; ++i) {
    WindowDim axis{image[i + 2], 0, kernel[i], stride[i], dilation[i], pads[i], pads[rank + i]};
    const int64_t span = (axis.kernel - 1) * axis.dilation + 1;
    if (same) {
      axis.output = CeilDivide(axis.input, axis.stride);
      const Dim total = Max((axis.output - 1) * axis.stride + span - axis.input, Dim(0));
      axis.pad_before = mode == "same_upper" ? total / 2 : total - total / 2;
      axis.pad_after = total - axis.pad_before;
    } else {
      const Dim room = axis.input + axis.pad_before + axis.pad_after - span;
      // In ceil mode even the first window may overhang, by less than a stride.
      if (room.is_constant() && room.value() <= (attrs.Flag("ceil_mode") ? -axis.stride : -1)) {
        return InvalidArgument("a window of ", span, " does not fit axis ", i + 2, " of ", image,
                               " with padding ", axis.pad_before, " and ", axis.pad_after);
      }
      axis.output = attrs.Flag("ceil_mode")
                        ? Min(CeilDivide(room, axis.stride) + 1,
                              CeilDivide(axis.input + axis.pad_before, axis.stride))
                        : room / axis.stride + 1;
    }
    window.push_back(axis);
  }
  return window;
}

Shape WindowOutputShape(Shape leading, const std::vector<WindowDim>& window) {
  for (const WindowDim& axis : window) leading.push_back(axis.output);
  return leading;
}

}  // namespace scull
