// These rules export convolution, pooling, normalisation and quantisation. Each declines the cases
// that runtimes refuse or disagree on, which then go through the op's decomposition.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "scull/framework/primitives/window.h"
#include "scull/io/formats/export/exporter.h"

namespace scull::exporting {
namespace {

using Window = std::vector<WindowDim>;

int64_t SpanOf(const WindowDim& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

// The padded input that is left after the first window.
Dim RoomOf(const WindowDim& axis) {
  return axis.input + axis.pad_before + axis.pad_after - SpanOf(axis);
}

bool IsDilated(const Window& window) {
  return std::ranges::any_of(window, [](const WindowDim& axis) { return axis.dilation > 1; });
}

// Whether ceil mode may add a window.
bool Overhangs(const OpUse& op, const Window& window) {
  const auto grows = [](const WindowDim& axis) {
    return axis.output != RoomOf(axis) / axis.stride + 1;
  };
  return op.attrs().Flag("ceil_mode") && op.attrs().String("pad_mode") == "explicit" &&
         std::ranges::any_of(window, grows);
}

// The attributes that place the window, apart from ceil mode.
std::optional<Attrs> PlacementOf(const OpUse& op, const Window& window) {
  Ints kernel, strides, dilations;
  Shape pads(2 * window.size());
  bool leaves_gaps = false;
  for (const WindowDim& axis : window) {
    pads[kernel.size()] = axis.pad_before;
    pads[window.size() + kernel.size()] = axis.pad_after;
    kernel.push_back(axis.kernel);
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
    leaves_gaps |= axis.stride > axis.kernel;
  }
  Attrs attrs = {{"kernel_shape", kernel}, {"strides", strides}};
  if (IsDilated(window)) attrs.Set("dilations", dilations);
  if (IsConstant(pads)) return attrs.With("pads", ToInts(pads));
  if (IsDilated(window) || leaves_gaps) return std::nullopt;
  return attrs.With("auto_pad", absl::AsciiStrToUpper(op.attrs().String("pad_mode")));
}

Window ConvWindow(const OpUse& op, const Shape& image) {
  const Shape filter = op.x(1).shape();
  return *ResolveWindow(image, ToInts({filter.begin() + 2, filter.end()}), op.attrs());
}

Vars ExportConv(const OpUse& op) {
  const Window window = ConvWindow(op, op.x().shape());
  const std::optional<Attrs> attrs = PlacementOf(op, window);
  if (!attrs || Overhangs(op, window)) return {};
  return {op.As("Conv", op.inputs(), attrs->With("group", op.attrs().Int("groups")))};
}

Vars ExportConvTranspose(const OpUse& op) {
  const Window window = ConvWindow(op, op.result().shape);
  const std::optional<Attrs> attrs = PlacementOf(op, window);
  if (!attrs || attrs->IntList("pads").empty()) return {};
  Ints output_padding;
  for (const WindowDim& axis : window) {
    const Dim extra = RoomOf(axis) - (axis.output - 1) * axis.stride;
    if (!extra.is_constant() || extra.value() < 0) return {};
    output_padding.push_back(extra.value());
  }
  return {
      op.As("ConvTranspose", op.inputs(),
            attrs->With("group", op.attrs().Int("groups")).With("output_padding", output_padding))};
}

// In ceil mode an axis's only window may reach far past the padded image. This is the same pooling
// without the taps out there, which runtimes refuse and the decomposition would spend memory on.
// Absent if there are none.
Var PooledWithinImage(const OpUse& op, const Window& window) {
  Ints kernel, strides;
  for (const WindowDim& axis : window) {
    kernel.push_back(axis.kernel);
    strides.push_back(axis.stride);
    if (const Dim room = RoomOf(axis); room.is_constant() && room.value() < 0) {
      const int64_t padded_size = room.value() + SpanOf(axis);
      if (padded_size == 0) return {};
      kernel.back() = (padded_size - 1) / axis.dilation + 1;
      strides.back() = padded_size;
    }
  }
  if (kernel == op.attrs().IntList("kernel")) return {};
  return op.builder().Op(op.type(), op.inputs(),
                         op.attrs().With("kernel", kernel).With("stride", strides));
}

Vars ExportPool(const OpUse& op) {
  const Ints& kernel = op.attrs().IntList("kernel");
  const Window window = *ResolveWindow(op.x().shape(), kernel, op.attrs());
  if (const Var trimmed = PooledWithinImage(op, window)) return {trimmed};
  std::optional<Attrs> attrs = PlacementOf(op, window);
  if (!attrs) return {};
  const Ints pads = attrs->IntList("pads");
  for (size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] >= kernel[i % kernel.size()]) return {};
  }
  const bool overhangs = Overhangs(op, window);
  if (overhangs) {
    // Before opset 22, ONNX also keeps a last window that starts in the end padding.
    const auto agrees = [](const WindowDim& axis) {
      return axis.pad_after.value() + axis.stride <= SpanOf(axis) ||
             axis.output == (RoomOf(axis) + axis.stride - 1) / axis.stride + 1;
    };
    if (!std::ranges::all_of(window, agrees)) return {};
    attrs->Set("ceil_mode", 1);
  }
  if (op.type() == "max_pool") return {op.As("MaxPool", {op.x()}, *attrs)};

  const bool counts = op.attrs().Flag("count_padding") && pads != Ints(2 * kernel.size(), 0);
  if ((counts && overhangs) || (IsDilated(window) && op.opset() < 19)) return {};
  return {op.As("AveragePool", {op.x()}, attrs->With("count_include_pad", counts))};
}

Vars ExportLayerNorm(const OpUse& op) {
  if (op.opset() < 17 || !op.attrs().Flag("centered")) return {};
  return {op.As("LayerNormalization", op.inputs(), op.attrs().Without("centered"))};
}

Vars ExportGroupNorm(const OpUse& op) {
  if (op.x().rank() < 3 || op.x().dim(1) != op.attrs().Int("groups")) return {};
  return {op.As("InstanceNormalization", op.inputs(), op.attrs().Without("groups"))};
}

// The scale, and a zero point of its shape.
Vars ScaleAndZero(const OpUse& op, DType levels) {
  const Tensor zero = *Tensor::Scalar(op.attrs().Int("zero_point")).Cast(levels);
  const Ints dims = ToInts(op.x(1).shape());
  Tensor zeros = *Tensor::Allocate(levels, dims);
  std::fill_n(zeros.mutable_bytes(), zeros.size(), *zero.bytes());
  return {op.x(0), op.x(1), op.builder().Constant(zeros)};
}

Vars ExportQuantize(const OpUse& op) {
  return {op.As("QuantizeLinear", ScaleAndZero(op, op.result().dtype))};
}

Vars ExportDequantize(const OpUse& op) {
  if (op.result().dtype != DType::kFloat32 || !IsConstant(op.x(1).shape())) return {};
  const Attrs attrs = op.x(1).rank() == 0 ? Attrs() : Attrs{{"axis", op.attrs().Int("axis")}};
  return {op.As("DequantizeLinear", ScaleAndZero(op, op.x().dtype()), attrs)};
}

}  // namespace

Rules LayerRules() {
  using enum Takes;
  return {
      {"conv", {kFloat32, ExportConv}},
      {"conv_input_grad", {kFloat32, ExportConvTranspose}},
      {"max_pool", {kFloat32, ExportPool}},
      {"avg_pool", {kFloat32, ExportPool}},
      {"layer_norm", {kFloat32, ExportLayerNorm}},
      {"group_norm", {kFloat32, ExportGroupNorm}},
      {"quantize", {kFloat32, ExportQuantize}},
      {"dequantize", {kAll, ExportDequantize}},
  };
}

}  // namespace scull::exporting
