// Defines the kernels that only move elements: gather, scatter, the writing of a state's rows, and
// concatenation.
#include <algorithm>

#include "scull/executor/cpu/kernels/indexing/indexed.h"
#include "scull/executor/cpu/kernels/indexing/rows.h"
#include "scull/executor/kernel_defs/layouts.h"

namespace scull::kernels {
namespace {

// Gather writes the list from the table, and scatter the table from the list.
Written WriteIndexed(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  const bool gathers = op.type == "gather";
  const Ints& list = gathers ? op.outputs[0].dims : op.inputs[0].dims;
  const Ints& table = gathers ? op.inputs[0].dims : op.outputs[0].dims;
  const int axis = AxisOf(op);
  const View index = out.InMemory(in[1]).BroadcastTo(list);
  // The axes on each side of the indexed one merge as far as the index's strides allow.
  View merged;
  const auto append = [&](int64_t begin, int64_t end) {
    const Ints dims(list.begin() + begin, list.begin() + end);
    Views part = {{0, 0, dims, {index.strides.begin() + begin, index.strides.begin() + end}}};
    std::ranges::copy(Coalesce(dims, part), std::back_inserter(merged.dims));
    std::ranges::copy(part[0].strides, std::back_inserter(merged.strides));
  };
  append(0, axis);
  const auto merged_axis = static_cast<int32_t>(merged.dims.size());
  merged.dims.push_back(list[axis]);
  merged.strides.push_back(index.strides[axis]);
  append(axis + 1, std::ssize(list));
  SCULL_RETURN_IF_ERROR(CheckRank(merged.dims));
  call.spec = cpu::IndexedSpec{op.outputs[0].dtype, ToExtent(merged.dims), merged_axis, table[axis],
                               ToStrides(merged.strides)};
  return EmitOne(op, call, {out.RowMajorOf(in[0]), index}, out);
}

// A gather reads no more of its table than it writes.
Cost GatherCost(const KernelSpec&, const Traffic& traffic) {
  return {0, 2 * traffic.bytes_written};
}

// It writes no more of its table than it reads.
Cost PutRowsCost(const KernelSpec&, const Traffic& traffic) {
  return {traffic.first_input_elements, 2 * traffic.bytes_read};
}

// Images that are joined by their channels are most likely channels last already.
AxisOrder ConcatOrder(const OpUse& op) {
  const size_t rank = op.outputs[0].dims.size();
  return rank == kMostImageRank && AxisOf(op) == 1 ? ChannelsLast(rank) : RowMajor(rank);
}

Claim ClaimConcat(const OpUse& op) {
  if (std::ssize(op.inputs) > kMaxMapInputs) return std::nullopt;
  const auto& [dtype, dims] = op.outputs[0];
  const AxisOrder order = ConcatOrder(op);
  const auto joined = std::ranges::find(order, AxisOf(op));
  cpu::ConcatSpec spec{.outer = 1};
  auto inner_bytes = static_cast<int64_t>(SizeOf(dtype));
  for (auto axis = order.begin(); axis != joined; ++axis) spec.outer *= dims[*axis];
  for (auto axis = joined + 1; axis != order.end(); ++axis) inner_bytes *= dims[*axis];
  for (const auto& part : op.inputs)
    spec.row_bytes[spec.count++] = part.dims[*joined] * inner_bytes;
  return spec;
}

Written WriteConcat(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  return WriteDense(op, call, in, out, [&](size_t, size_t) { return ConcatOrder(op); });
}

void SpellIndexed(const cpu::IndexedSpec& spec, ChipCall& chip) {
  chip.call.as.indexed = {chip.Of(spec.dtype), spec.axis, chip.Of(spec.list),
                          chip.Size(spec.table_length)};
  std::ranges::copy(spec.index.of, chip.call.as.indexed.index_strides);
}

void SpellPutRows(const cpu::PutRowsSpec& spec, ChipCall& chip) {
  chip.call.as.put_rows = {chip.Size(spec.count), chip.Size(spec.table_rows),
                           chip.Size(spec.row_bytes)};
}

void SpellConcat(const cpu::ConcatSpec& spec, ChipCall& chip) {
  ScullConcat& concat = chip.call.as.concat;
  concat = {spec.count, chip.Size(spec.outer)};
  for (int i = 0; i < spec.count; ++i) concat.row_bytes[i] = chip.Size(spec.row_bytes[i]);
}

}  // namespace

// table, index -> list
constexpr KernelDef kGather = {.name = "gather",
                               .write = WriteIndexed,
                               .cost = GatherCost,
                               .cpu = SCULL_CPU_KERNEL(Gather),
                               .chip = {SCULL_GATHER, Typed<SpellIndexed>}};

// list, index -> table
constexpr KernelDef kScatter = {.name = "scatter",
                                .write = WriteIndexed,
                                .cpu = SCULL_CPU_KERNEL(Scatter),
                                .chip = {SCULL_SCATTER, Typed<SpellIndexed>}};

// base, list, index -> table. FuseKernels makes it of a scatter and the sum after it.
constexpr KernelDef kScatterOnto = {
    .name = "scatter_onto", .works_in_place = true, .cpu = SCULL_CPU_KERNEL(ScatterOnto)};

// list, rows -> table. The table is a state, so FlowWriter::WriteStateRows emits it.
constexpr KernelDef kPutRows = {.name = "put_rows",
                                .cost = PutRowsCost,
                                .updates_output = true,
                                .cpu = SCULL_CPU_KERNEL(PutRows),
                                .chip = {SCULL_PUT_ROWS, Typed<SpellPutRows>}};

// parts -> whole
constexpr KernelDef kConcat = {.name = "concat",
                               .claim = ClaimConcat,
                               .write = WriteConcat,
                               .cpu = SCULL_CPU_KERNEL(Concat),
                               .chip = {SCULL_CONCAT, Typed<SpellConcat>},
                               .lowers_to = {&kMap}};

}  // namespace scull::kernels
