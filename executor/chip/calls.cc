#include "scull/executor/chip/calls.h"

#include <algorithm>
#include <cstring>

namespace scull {
namespace {

// The enums list the same things in the same order, so their values carry over.
template <typename Enum>
constexpr int32_t Code(Enum value) {
  return static_cast<int32_t>(value);
}
static_assert(Code(DType::kUInt64) == SCULL_UINT64 && kDTypeCount == SCULL_UINT64 + 1);
static_assert(Code(Scalar::kAdd) == SCULL_ADD && Code(Scalar::kSelect) == SCULL_SELECT);
static_assert(Code(Kernel::kPutRows) == SCULL_PUT_ROWS &&
              Code(Kernel::kAvgPoolGrad) == SCULL_AVG_POOL_GRAD);
static_assert(Code(MapInstruction::Kind::kCompute) == SCULL_COMPUTE);
static_assert(kMaxRank == SCULL_MAX_RANK && kMaxWindowRank == SCULL_MAX_WINDOW_RANK &&
              kMaxMapInputs == SCULL_MAX_INPUTS && kMaxMapOutputs == SCULL_MAX_OUTPUTS &&
              kMaxMapInstructions == SCULL_MAX_INSTRUCTIONS);

// Fills in a call from each kind of spec, and notes what the interface cannot say.
class Speller {
 public:
  explicit Speller(ScullCall& call) : call_(call) {}

  const char* fault() const { return fault_; }

  void operator()(const MapSpec& spec) {
    ScullMap& map = call_.as.map;
    map = {Of(spec.extent), spec.input_count, spec.output_count, spec.instruction_count};
    for (int i = 0; i < spec.input_count; ++i) std::ranges::copy(spec.inputs[i].of, map.strides[i]);
    std::ranges::copy(spec.outputs, map.outputs);
    for (int i = 0; i < spec.instruction_count; ++i) {
      const MapInstruction& own = spec.instructions[i];
      map.instructions[i] = {Code(own.kind), Code(own.op), Code(own.dtype), {}, own.bits};
      std::ranges::copy(own.operands, map.instructions[i].operands);
    }
  }
  void operator()(const ReduceSpec& spec) { Along(spec).op = Code(spec.op); }
  void operator()(const CumSumSpec& spec) { Along(spec); }
  void operator()(const ArgSortSpec& spec) { Along(spec).descending = spec.descending; }
  void operator()(const MatmulSpec& spec) {
    RefuseFusion(spec.fusion, false);
    call_.as.matmul = {.dtype = Code(spec.dtype),
                       .batch = Of(spec.batch),
                       .m = Size(spec.m),
                       .n = Size(spec.n),
                       .k = Size(spec.k),
                       .a_row_stride = spec.a_row_stride,
                       .a_column_stride = spec.a_column_stride,
                       .b_row_stride = spec.b_row_stride,
                       .b_column_stride = spec.b_column_stride};
    std::ranges::copy(spec.a_batch.of, call_.as.matmul.a_batch_strides);
    std::ranges::copy(spec.b_batch.of, call_.as.matmul.b_batch_strides);
  }
  void operator()(const IndexedSpec& spec) {
    call_.as.indexed = {Code(spec.dtype), spec.axis, Of(spec.list), Size(spec.table_length)};
    std::ranges::copy(spec.index.of, call_.as.indexed.index_strides);
  }
  void operator()(const UnfoldSpec& spec) {
    call_.as.unfold = {Code(spec.dtype), spec.rank, Size(spec.planes), {}, spec.fill_bits};
    for (int i = 0; i < spec.rank; ++i) call_.as.unfold.axes[i] = Of(spec.axes[i]);
  }
  void operator()(const PutRowsSpec& spec) {
    call_.as.put_rows = {Size(spec.count), Size(spec.table_rows), Size(spec.row_bytes)};
  }
  void operator()(const ConcatSpec& spec) {
    call_.as.concat = {spec.count, Size(spec.outer)};
    for (int i = 0; i < spec.count; ++i) call_.as.concat.row_bytes[i] = Size(spec.row_bytes[i]);
  }
  void operator()(const ConvSpec& spec) {
    RefuseFusion(spec.fusion, call_.kernel == SCULL_CONV);
    call_.as.conv = {Size(spec.batch), Size(spec.in_channels), Size(spec.out_channels), spec.groups,
                     Of(spec.height),  Of(spec.width),         spec.fusion.bias};
  }
  void operator()(const PoolSpec& spec) {
    call_.as.pool = {Size(spec.batch), Size(spec.channels), Of(spec.height), Of(spec.width),
                     spec.count_padding};
  }
  void operator()(const auto& /*spec*/) { fault_ = "no chip takes this op whole"; }

 private:
  int64_t Size(int64_t size) {
    if (size == 0) fault_ = "an operand is empty";
    return size;
  }
  ScullExtent Of(const Extent& extent) {
    ScullExtent own{extent.rank};
    for (int i = 0; i < extent.rank; ++i) own.dims[i] = Size(extent.dims[i]);
    return own;
  }
  ScullWindow Of(const WindowAxis& axis) {
    return {Size(axis.input), Size(axis.output), axis.kernel,   axis.stride,
            axis.dilation,    axis.pad_before,   axis.pad_after};
  }
  ScullAxis& Along(const auto& spec) {
    return call_.as.axis = {Code(spec.dtype), 0, 0, Size(spec.outer), Size(spec.length),
                            Size(spec.inner)};
  }
  void RefuseFusion(const Fusion& fusion, bool takes_bias) {
    if (fusion.packed || fusion.normalizes_input || fusion.addend || fusion.relu ||
        fusion.moments || (fusion.bias && !takes_bias)) {
      fault_ = "it is fused with the steps around it";
    }
  }

  ScullCall& call_;
  const char* fault_ = nullptr;
};

}  // namespace

absl::StatusOr<ScullCall> ToScullCall(const KernelCall& call) {
  ScullCall spelled{sizeof(ScullCall), Code(call.kernel)};
  Speller speller(spelled);
  std::visit(speller, call.spec);
  if (speller.fault() != nullptr) return absl::UnimplementedError(speller.fault());
  return spelled;
}

KernelCall Unfused(KernelCall call) {
  if (Fusion* fusion = FusionOf(call)) *fusion = {};
  return call;
}

}  // namespace scull
