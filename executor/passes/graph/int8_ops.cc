#include "scull/executor/passes/graph/int8_ops.h"

#include <cmath>

#include "glog/logging.h"
#include "scull/framework/primitives.h"
#include "scull/framework/primitives/window.h"

namespace scull {
namespace {

using C = const OpContext&;
using enum int8_conv::Input;

Ints KernelOf(const Shape& filter) { return ToInts({filter.begin() + 2, filter.end()}); }

Var Floats(C op, int8_conv::Input input, const char* operand) {
  const Levels levels = LevelsOf(op.attrs(), operand);
  if (levels.dtype == DType::kFloat32) return op.x(input);
  return op.builder().Op("dequantize", {op.x(input), op.builder().Scalar(levels.scale)},
                         {{"zero_point", levels.zero}});
}

// The decomposition, for a device that declines the op.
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
  OpDef def = WithWindowAttrs(OpDef(kInt8ConvOp));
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
  return WithWindowAttrs(OpDef(kInt8MaxPoolOp))
      .RequiredAttr("kernel", AttrKind::kInts)
      .Infers([](const Types& in, const Attrs& attrs) {
        return Windowed(in[0].dtype, in[0].shape, in[0].shape[1], attrs.IntList("kernel"), attrs);
      })
      .Decomposes(PoolInFloats);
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

}  // namespace scull
