// Defines the matrix product, and the kernel that packs weights for products and convolutions.
#include "scull/executor/cpu/kernels/gemm/matmul.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/conv/conv.h"
#include "scull/executor/kernel_defs/layouts.h"

namespace scull::kernels {
namespace {

// The operand as [batch..., rows, columns], with whatever strides it has.
View AsMatrices(const View& operand, bool transposed, Ints batch, StepWriter& out) {
  View view = out.InMemory(operand);
  if (transposed) {
    std::swap(view.dims.end()[-1], view.dims.end()[-2]);
    std::swap(view.strides.end()[-1], view.strides.end()[-2]);
  }
  batch.insert(batch.end(), view.dims.end() - 2, view.dims.end());
  view = view.BroadcastTo(batch);
  // A lone row or column is as good as contiguous.
  for (const size_t axis : {batch.size() - 2, batch.size() - 1}) {
    if (view.dims[axis] == 1) view.strides[axis] = 1;
  }
  return view;
}

Written WriteMatmul(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  const Ints batch = BatchOf(op.outputs[0].dims);
  SCULL_RETURN_IF_ERROR(CheckRank(batch));
  const View a = AsMatrices(in[0], op.attrs.Flag("transpose_a"), batch, out);
  const View b = AsMatrices(in[1], op.attrs.Flag("transpose_b"), batch, out);
  const size_t row = batch.size(), column = row + 1;
  call.spec = cpu::MatmulSpec{.dtype = op.outputs[0].dtype,
                              .batch = ToExtent(batch),
                              .a_batch = ToStrides(BatchOf(a.strides)),
                              .b_batch = ToStrides(BatchOf(b.strides)),
                              .m = a.dims[row],
                              .n = b.dims[column],
                              .k = a.dims[column],
                              .a_row_stride = a.strides[row],
                              .a_column_stride = a.strides[column],
                              .b_row_stride = b.strides[row],
                              .b_column_stride = b.strides[column]};
  return EmitOne(op, call, {a, b}, out);
}

Cost MatmulCost(const cpu::MatmulSpec& spec, const Traffic& traffic) {
  const auto outputs = static_cast<double>(PointsOf(spec.batch) * spec.m * spec.n);
  return {2 * outputs * static_cast<double>(spec.k), traffic.bytes()};
}

void SpellMatmul(const cpu::MatmulSpec& spec, ChipCall& chip) {
  chip.SetFusion(spec.fusion);
  ScullMatmul& matmul = chip.call.as.matmul;
  matmul = {.dtype = chip.Of(spec.dtype),
            .batch = chip.Of(spec.batch),
            .m = chip.Size(spec.m),
            .n = chip.Size(spec.n),
            .k = chip.Size(spec.k),
            .a_row_stride = spec.a_row_stride,
            .a_column_stride = spec.a_column_stride,
            .b_row_stride = spec.b_row_stride,
            .b_column_stride = spec.b_column_stride};
  std::ranges::copy(spec.a_batch.of, matmul.a_batch_strides);
  std::ranges::copy(spec.b_batch.of, matmul.b_batch_strides);
}

// Multiplies two square row-major matrices.
KernelSpec SampleMatmul() {
  constexpr int64_t kSize = kSampleSize;
  return cpu::MatmulSpec{kFloat, {}, {}, {}, kSize, kSize, kSize, kSize, 1, kSize, 1};
}

}  // namespace

// a, b -> c, and the further operands of cpu::FusedOperands
constexpr KernelDef kMatmul = {
    .name = "matmul",
    .write = WriteMatmul,
    .cost = Typed<MatmulCost>,
    .fusion = FusionIn<cpu::MatmulSpec>,
    .channels = [](const KernelSpec& spec) { return spec.As<cpu::MatmulSpec>().n; },
    .mixed = {MixedIn<cpu::MatmulSpec>, {0, 1, 3}, {0}, {0, 1}},
    .cpu = SCULL_CPU_KERNEL(Matmul),
    .supports = Typed<cpu::MatmulSupports>,
    .scratch = Typed<cpu::MatmulScratchBytes>,
    .packing = Typed<cpu::MatmulPacking>,
    .chip = {SCULL_MATMUL, Typed<SpellMatmul>},
    .sample = SampleMatmul};

// weights -> packed
constexpr KernelDef kPack = {.name = "pack", .packs_weights = true, .cpu = SCULL_CPU_KERNEL(Pack)};

}  // namespace scull::kernels
