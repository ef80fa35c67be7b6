// Defines the primitives that work along one axis: reductions, running sums and sorting.
#include "scull/executor/cpu/kernels/rows/reduce.h"
#include "scull/executor/cpu/kernels/rows/sequence.h"
#include "scull/executor/kernel_defs/layouts.h"

namespace scull::kernels {
namespace {

int64_t ProductOf(const Ints& dims, size_t begin, size_t end) {
  return ElementCount({dims.data() + begin, dims.data() + end});
}

// Has the spec work along the axes in [begin, end) of a row-major tensor.
template <typename Spec>
Spec Along(Spec spec, const Ints& dims, size_t begin, size_t end) {
  spec.outer = ProductOf(dims, 0, begin);
  spec.length = ProductOf(dims, begin, end);
  spec.inner = ProductOf(dims, end, dims.size());
  return spec;
}

Scalar ReductionOf(const std::string& type) {
  if (type == "reduce_sum") return Scalar::kAdd;
  return type == "reduce_max" ? Scalar::kMax : Scalar::kMin;
}

// Works in the operand's own layout, with one step for each run of reduced axes.
Written WriteReduce(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  const cpu::ReduceSpec reduction{ReductionOf(op.type), op.outputs[0].dtype};
  const AxisOrder order = in[0].NaturalOrder();
  View view = out.Dense(in[0], order);
  std::vector<bool> reduced(order.size());
  for (const int64_t axis : op.attrs.IntList("axes"))
    reduced[*ResolveAxis(axis, order.size())] = true;
  for (size_t begin = 0; begin < order.size(); ++begin) {
    const Ints physical = view.Transposed(order).dims;
    if (!reduced[order[begin]] || physical[begin] == 1) continue;
    Ints dims = view.dims;
    size_t end = begin;
    for (; end < order.size() && (reduced[order[end]] || physical[end] == 1); ++end)
      dims[order[end]] = 1;
    const View result = out.Temporary(reduction.dtype, dims, order);
    call.spec = Along(reduction, physical, begin, end);
    out.Emit(call, {view}, {result});
    view = result;
  }
  return Views{*view.Reshaped(op.outputs[0].dims)};
}

Written WriteCumSum(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  call.spec = Along(cpu::CumSumSpec{op.inputs[0].dtype}, in[0].dims, AxisOf(op), AxisOf(op) + 1);
  return WriteRowMajor(op, call, in, out);
}

Written WriteArgSort(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  const cpu::ArgSortSpec sort{op.inputs[0].dtype, op.attrs.Flag("descending")};
  call.spec = Along(sort, in[0].dims, AxisOf(op), AxisOf(op) + 1);
  return WriteRowMajor(op, call, in, out);
}

template <typename Spec>
void SpellAxis(const Spec& spec, ChipCall& chip) {
  chip.call.as.axis = {chip.Of(spec.dtype),  0, 0, chip.Size(spec.outer), chip.Size(spec.length),
                       chip.Size(spec.inner)};
}

void SpellReduce(const cpu::ReduceSpec& spec, ChipCall& chip) {
  SpellAxis(spec, chip);
  chip.call.as.axis.op = chip.Of(spec.op);
}

void SpellArgSort(const cpu::ArgSortSpec& spec, ChipCall& chip) {
  SpellAxis(spec, chip);
  chip.call.as.axis.descending = spec.descending;
}

bool SupportsReduce(const cpu::ReduceSpec& spec) {
  return !spec.mixed.any() || spec.op == Scalar::kAdd;
}

KernelSpec SampleReduce() {
  return cpu::ReduceSpec{Scalar::kAdd, kFloat, kSampleSize, kSampleSize, 1};
}

}  // namespace

// x -> y
constexpr KernelDef kReduce = {.name = "reduce",
                               .ops = {"reduce_sum", "reduce_max", "reduce_min"},
                               .write = WriteReduce,
                               .mixed = {MixedIn<cpu::ReduceSpec>, {0}},
                               .cpu = SCULL_CPU_KERNEL(Reduce),
                               .supports = Typed<SupportsReduce>,
                               .scratch = Typed<cpu::ReduceScratchBytes>,
                               .chip = {SCULL_REDUCE, Typed<SpellReduce>},
                               .sample = SampleReduce};

// x -> y
constexpr KernelDef kCumSum = {.name = "cumsum",
                               .write = WriteCumSum,
                               .cpu = SCULL_CPU_KERNEL(CumSum),
                               .chip = {SCULL_CUMSUM, Typed<SpellAxis<cpu::CumSumSpec>>}};

// x -> positions
constexpr KernelDef kArgSort = {.name = "argsort",
                                .write = WriteArgSort,
                                .cpu = SCULL_CPU_KERNEL(ArgSort),
                                .scratch = Typed<cpu::ArgSortScratchBytes>,
                                .chip = {SCULL_ARGSORT, Typed<SpellArgSort>}};

}  // namespace scull::kernels
