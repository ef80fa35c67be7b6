// Defines the kernels on 8-bit integers, which run the ops that JoinInt8 makes.
#include "scull/executor/cpu/kernels/int8/int8.h"

#include "scull/executor/kernel_defs/layouts.h"
#include "scull/executor/passes/graph/int8_ops.h"

namespace scull::kernels {
namespace {

using enum int8_conv::Input;

Claim ClaimConv(const OpUse& op) {
  const Ints &x = op.inputs[kX].dims, &filter = op.inputs[kFilter].dims;
  if (x.size() > kMostImageRank) return std::nullopt;
  const auto [height, width] = PlaneWindow(x, {filter.begin() + 2, filter.end()}, op.attrs);
  return cpu::Int8ConvSpec{.batch = x[0],
                           .in_channels = x[1],
                           .out_channels = filter[0],
                           .groups = op.attrs.Int("groups"),
                           .height = height,
                           .width = width,
                           .x = LevelsOf(op.attrs, "x"),
                           .addend = LevelsOf(op.attrs, "addend"),
                           .y = LevelsOf(op.attrs, "y"),
                           .low = static_cast<float>(op.attrs.Float("low")),
                           .high = static_cast<float>(op.attrs.Float("high"))};
}

// The kernel reads x in whatever layout it has, and its filter packed by a step before it.
Written WriteInt8Conv(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  auto& spec = call.spec.Edit<cpu::Int8ConvSpec>();
  const Ints &strides = in[kX].strides, &dims = op.outputs[0].dims;
  spec.image_stride = strides[0];
  spec.channel_stride = strides[1];
  spec.row_stride = strides.size() == kMostImageRank ? strides[2] : 0;
  spec.column_stride = strides.back();
  const cpu::Int8PackSpec packing = cpu::Int8Packing(spec);
  const View packed = out.Temporary(DType::kInt8, {cpu::PackedBytes(packing)}, {0});
  out.Emit({&kInt8Pack, packing}, {out.RowMajorOf(in[kFilter])}, {packed});
  in[kFilter] = packed;
  for (const auto input : {kFilterScales, kBias}) in[input] = out.RowMajorOf(in[input]);
  const AxisOrder order = ChannelsLast(dims.size());
  if (in.size() > kAddend) in[kAddend] = out.Dense(in[kAddend], order);
  const View y = out.Temporary(spec.y.dtype, dims, order);
  out.Emit(call, in, {y});
  return Views{y};
}

Claim ClaimMaxPool(const OpUse& op) {
  const auto& [dtype, x] = op.inputs[0];
  if (x.size() > kMostImageRank) return std::nullopt;
  const auto [height, width] = PlaneWindow(x, op.attrs.IntList("kernel"), op.attrs);
  return cpu::Int8PoolSpec{{x[0], x[1], height, width}, dtype};
}

}  // namespace

// x, packed filter, filter scales, bias, optional addend -> y
constexpr KernelDef kInt8Conv = {.name = "int8_conv",
                                 .ops = {kInt8ConvOp},
                                 .claim = ClaimConv,
                                 .write = WriteInt8Conv,
                                 .cost = Typed<ConvCost<cpu::Int8ConvSpec>>,
                                 .cpu = SCULL_CPU_KERNEL(Int8Conv),
                                 .supports = Typed<cpu::Int8ConvSupports>,
                                 .scratch = Typed<cpu::Int8ConvScratchBytes>};

// filter -> packed
constexpr KernelDef kInt8Pack = {.name = "int8_pack",
                                 .packs_weights = true,
                                 .cpu = SCULL_CPU_KERNEL(Int8Pack),
                                 .lowers_to = {&kMap, &kReduce}};

// x -> y
constexpr KernelDef kInt8MaxPool = {.name = "int8_max_pool",
                                    .ops = {kInt8MaxPoolOp},
                                    .claim = ClaimMaxPool,
                                    .write = WriteChannelsLast,
                                    .cpu = SCULL_CPU_KERNEL(Int8MaxPool)};

}  // namespace scull::kernels
