#include "scull/executor/passes/graph/int8_ops.h"

#include <cmath>

#include "glog/logging.h"
#include "scull/executor/cpu/kernels/int8/int8.h"
#include "scull/executor/passes/flow/flow_writer.h"
#include "scull/framework/primitives.h"

namespace scull {
namespace {

using C = const OpContext&;
using Views = std::vector<View>;

enum Input : uint8_t { kX, kFilter, kFilterScales, kBias, kAddend };

Ints KernelOf(const Shape& filter) { return ToInts({filter.begin() + 2, filter.end()}); }

Var Floats(C op, Input input, const char* operand) {
  const Levels levels = LevelsOf(op.attrs(), operand);
  if (levels.dtype == DType::kFloat32) return op.x(input);
  return op.builder().Op("dequantize", {op.x(input), op.builder().Scalar(levels.scale)},
                         {{"zero_point", levels.zero}});
}

// For a device that declines the op.
Vars ConvInFloats(C op) {
  Builder builder = op.builder();
  const Var x = Floats(op, kX, "x");
  const Var filter = builder.Op("dequantize", {op.x(kFilter), op.x(kFilterScales)});
  Var y = builder.Op("conv", {x, filter, op.x(kBias)},
                     WindowAttrsOf(op.attrs()).With("groups", op.attrs().Int("groups")));
  if (op.x(kAddend)) y = y + Floats(op, kAddend, "addend");
  if (const double low = op.attrs().Float("low"); std::isfinite(low)) y = Maximum(y, low);
  if (const double high = op.attrs().Float("high"); std::isfinite(high)) y = Minimum(y, high);
  const Levels levels = LevelsOf(op.attrs(), "y");
  if (levels.dtype == DType::kFloat32) return {y};
  return {builder.Op("quantize", {y, builder.Scalar(levels.scale)},
                     {{"zero_point", levels.zero}, {"signed", levels.dtype == DType::kInt8}})};
}

Vars PoolInFloats(C op) {
  return {Cast(op.builder().Op("max_pool", {Cast(op.x(), DType::kFloat32)}, op.attrs()),
               op.x().dtype())};
}

absl::StatusOr<Types> Windowed(DType dtype, const Shape& image, const Dim& channels,
                               const Ints& kernel, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const auto window, ResolveWindow(image, kernel, attrs));
  return Types{{dtype, WindowOutputShape({image[0], channels}, window)}};
}

OpDef ConvDef() {
  OpDef def = WithWindowAttrs(OpDef(kInt8Conv));
  Attrs defaults = {{"groups", 1}, {"low", -HUGE_VAL}, {"high", HUGE_VAL}};
  for (const char* operand : {"x", "addend", "y"}) SetLevels(defaults, operand, {});
  for (const auto& [name, value] : defaults.values()) def.OptionalAttr(name, value);
  return def.Inputs(kAddend, kAddend + 1)
      .Infers([](const Types& in, const Attrs& attrs) {
        return Windowed(LevelsOf(attrs, "y").dtype, in[kX].shape, in[kFilter].shape[0],
                        KernelOf(in[kFilter].shape), attrs);
      })
      .Decomposes(ConvInFloats);
}

OpDef PoolDef() {
  return WithWindowAttrs(OpDef(kInt8MaxPool))
      .RequiredAttr("kernel", AttrKind::kInts)
      .Infers([](const Types& in, const Attrs& attrs) {
        return Windowed(in[0].dtype, in[0].shape, in[0].shape[1], attrs.IntList("kernel"), attrs);
      })
      .Decomposes(PoolInFloats);
}

// The kernel reads x in whatever layout it has.
Views WriteConv(Int8ConvSpec spec, const Ints& dims, FlowWriter& out, Views in) {
  const Ints& strides = in[kX].strides;
  spec.image_stride = strides[0];
  spec.channel_stride = strides[1];
  spec.row_stride = strides.size() == 4 ? strides[2] : 0;
  spec.column_stride = strides.back();
  const Int8PackSpec packing = cpu::Int8Packing(spec);
  const View packed = out.Temporary(DType::kInt8, {cpu::PackedBytes(packing)}, {0});
  out.Emit({Kernel::kInt8Pack, packing}, {out.RowMajorOf(in[kFilter])}, {packed});
  in[kFilter] = packed;
  for (const Input list : {kFilterScales, kBias}) in[list] = out.RowMajorOf(in[list]);
  const AxisOrder order = ChannelsLast(dims.size());
  if (in.size() > kAddend) in[kAddend] = out.Dense(in[kAddend], order);
  const View y = out.Temporary(spec.y.dtype, dims, order);
  out.Emit({Kernel::kInt8Conv, spec}, in, {y});
  return {y};
}

}  // namespace

OpRegistry WithInt8Ops(OpRegistry ops) {
  for (const OpDef& def : {ConvDef(), PoolDef()}) {
    if (ops.Find(def.type()) == nullptr) CHECK(ops.Add(def).ok());
  }
  return ops;
}

void SetLevels(Attrs& attrs, const std::string& operand, const Levels& levels) {
  attrs.Set(operand + "_type", static_cast<int>(levels.dtype));
  attrs.Set(operand + "_zero", levels.zero);
  attrs.Set(operand + "_scale", static_cast<double>(levels.scale));
}

Levels LevelsOf(const Attrs& attrs, const std::string& operand) {
  return {static_cast<DType>(attrs.Int(operand + "_type")),
          static_cast<int32_t>(attrs.Int(operand + "_zero")),
          static_cast<float>(attrs.Float(operand + "_scale"))};
}

std::optional<WholeOp> AsInt8Op(const Graph& graph, const Node& node) {
  const Attrs& attrs = node.op.attrs;
  const Type& image = graph.values[node.inputs[0]].type;
  if (image.shape.size() > 4) return std::nullopt;
  const Ints x = ToInts(image.shape), y = ToInts(graph.values[node.outputs[0]].type.shape);
  if (node.op.type == kInt8MaxPool) {
    const auto [height, width] = PlaneWindow(image.shape, attrs.IntList("kernel"), attrs);
    const AxisOrder order = ChannelsLast(x.size());
    return WholeOp{{Kernel::kInt8MaxPool, Int8PoolSpec{{x[0], x[1], height, width}, image.dtype}},
                   {order},
                   {order}};
  }
  const auto [height, width] =
      PlaneWindow(image.shape, KernelOf(graph.values[node.inputs[kFilter]].type.shape), attrs);
  const Int8ConvSpec spec{.batch = x[0],
                          .in_channels = x[1],
                          .out_channels = y[1],
                          .groups = attrs.Int("groups"),
                          .height = height,
                          .width = width,
                          .x = LevelsOf(attrs, "x"),
                          .addend = LevelsOf(attrs, "addend"),
                          .y = LevelsOf(attrs, "y"),
                          .low = static_cast<float>(attrs.Float("low")),
                          .high = static_cast<float>(attrs.Float("high"))};
  return WholeOp{
      .call = {Kernel::kInt8Conv, spec},
      .write = [spec, y](FlowWriter& out, const Views& in) { return WriteConv(spec, y, out, in); }};
}

}  // namespace scull
