#include "scull/operators/quantization/weight_blocks.h"

#include "scull/framework/primitives.h"
#include "scull/operators/tensor/concatenation.h"

namespace scull {
namespace {

constexpr char kExpandBlocks[] = "expand_blocks";
constexpr int64_t kLevelCount = kNormalFloatLevels.size();

absl::StatusOr<Types> InferExpansion(const Types& in, const Attrs& attrs) {
  const int64_t bits = attrs.Int("bits");
  if (bits != 8 && bits != 4) return InvalidArgument("bits is ", bits, ", expected 8 or 4");
  if (in.size() != (bits == 4 ? 3 : 2))
    return InvalidArgument("blocks of 4 bits take levels, and those of 8 bits do not");
  const Type& scales = in[1];
  if (!IsFloat(scales.dtype) || scales.shape.size() != 2)
    return InvalidArgument("the scales are ", scales, ", expected floats [rows, blocks]");
  const Dim rows = scales.shape[0], blocks = scales.shape[1];
  SCULL_RETURN_IF_ERROR(
      ExpectType("the codes", in[0], {DType::kUInt8, {rows, blocks * (kBlockSize * bits / 8)}}));
  if (bits == 4)
    SCULL_RETURN_IF_ERROR(ExpectType("the levels", in[2], {scales.dtype, {kLevelCount}}));
  return Types{{scales.dtype, {rows, blocks * kBlockSize}}};
}

Vars DecomposeExpansion(const OpContext& op) {
  const Var codes = op.x(0), scales = op.x(1);
  const Dim blocks = Product(scales.shape());
  Var levels;
  if (op.attrs().Int("bits") == 8) {
    levels = Cast(codes, scales.dtype()) - kZeroCode;
  } else {
    const Var bytes = Cast(Reshape(codes, {blocks, kBlockSize / 2}), DType::kInt64);
    const Var low = bytes & (kLevelCount - 1);
    const Var halves = Concat({low, (bytes - low) / kLevelCount});
    levels = GatherAlong(op.x(2), Reshape(halves, {blocks * kBlockSize}), 0);
  }
  const Var values = Reshape(levels, {blocks, kBlockSize}) * Reshape(scales, {blocks, 1});
  return {Reshape(values, op.output_types()[0].shape)};
}

}  // namespace

OpDef ExpandBlocksOp() {
  return OpDef(kExpandBlocks)
      .Inputs(2, 3)
      .RequiredAttr("bits", AttrKind::kInt)
      .Infers(InferExpansion)
      .Decomposes(DecomposeExpansion);
}

Var ExpandBlocks(const Arg& codes, const Arg& scales, int bits) {
  Builder builder = codes.builder();
  Vars inputs = {codes, Cast(scales, DType::kFloat32)};
  if (bits == 4)
    inputs.push_back(builder.Constant(*Tensor::Borrow({16}, kNormalFloatLevels.data())));
  return builder.Op(kExpandBlocks, inputs, {{"bits", bits}});
}

std::optional<StoredMatrix> StoredMatrixBehind(const Graph& graph, int value) {
  bool is_transposed = false, is_in_blocks = false;
  if (graph.values[value].type.shape.size() != 2) return std::nullopt;
  while (const Node* node = graph.ProducerOf(value)) {
    const std::string& type = node->op.type;
    if (type == "transpose") {
      is_transposed ^= node->op.attrs.IntList("order")[0] != 0;
    } else if (type == kExpandBlocks) {
      is_in_blocks = true;
    } else if (type != "identity" && type != "cast") {
      return std::nullopt;
    }
    value = node->inputs[0];
  }
  const Value& state = graph.values[value];
  if (state.kind != VarKind::kState) return std::nullopt;
  std::string_view name = state.name;
  if (is_in_blocks && name.ends_with(kCodesEnding))
    name.remove_suffix(std::string_view(kCodesEnding).size());
  return StoredMatrix{std::string(name), value, is_transposed};
}

}  // namespace scull
