#include "scull/executor/gpu/codegen/plan.h"

#include <cstring>

namespace scull::gpu {
namespace {

void AddConv(Plan& plan, int32_t kernel, const ScullConv& conv) {
  const auto& [batch, in_channels, out_channels, groups, height, width, has_bias] = conv;
  const int64_t inputs = Count({batch, height.input, width.input, in_channels});
  const int64_t outputs = Count({batch, height.output, width.output, out_channels});
  Count({out_channels, in_channels / groups, height.kernel, width.kernel});
  // Narrow groups would make matrices that fill only a corner of a tile.
  constexpr int64_t kNarrow = 8;
  const bool is_direct = groups > 1 && std::min(in_channels, out_channels) / groups < kNarrow;
  const auto add_sums = [&](Operand sums) {
    for (const auto add : {AddDepthwiseConv, AddConvOnBlocks, AddLibraryConv}) {
      if (add(plan, kernel, conv, sums)) return;
    }
    (is_direct ? AddDirectConv : AddConvByProducts)(plan, kernel, conv, sums);
  };
  if (kernel == SCULL_CONV)
    return AddWithEpilogue(plan, outputs / out_channels, out_channels, add_sums);
  if (kernel == SCULL_CONV_INPUT_GRAD)
    return AddWithEpilogue(plan, inputs / in_channels, in_channels, add_sums);
  add_sums(plan.Output());
}

void AddCall(Plan& plan, const ScullCall& call) {
  const auto& as = call.as;
  switch (call.kernel) {
    case SCULL_MAP:
      return AddMap(plan, as.map);
    case SCULL_REDUCE:
      return AddReduce(plan, as.axis, plan.Input(0), plan.Output());
    case SCULL_CUMSUM:
      return AddCumSum(plan, as.axis, plan.Input(0), plan.Output());
    case SCULL_ARGSORT:
      return AddArgSort(plan, as.axis, plan.Input(0), plan.Output());
    case SCULL_MATMUL:
      return AddMatmul(plan, as.matmul);
    case SCULL_GATHER:
      return AddGather(plan, as.indexed);
    case SCULL_SCATTER:
      return AddScatter(plan, as.indexed);
    case SCULL_UNFOLD:
      return AddUnfold(plan, as.unfold);
    case SCULL_FOLD:
      return AddFold(plan, as.unfold);
    case SCULL_PUT_ROWS:
      return AddPutRows(plan, as.put_rows);
    case SCULL_CONCAT:
      return AddConcat(plan, as.concat);
    case SCULL_CONV:
    case SCULL_CONV_INPUT_GRAD:
    case SCULL_CONV_FILTER_GRAD:
      return AddConv(plan, call.kernel, as.conv);
    case SCULL_MAX_POOL:
      return AddMaxPool(plan, as.pool);
    case SCULL_MAX_POOL_GRAD:
      return AddMaxPoolGrad(plan, as.pool);
    case SCULL_AVG_POOL:
      return AddAvgPool(plan, as.pool);
    case SCULL_AVG_POOL_GRAD:
      return AddAvgPoolGrad(plan, as.pool);
    case SCULL_LAYER_NORM:
    case SCULL_RMS_NORM:
      return AddRowNorm(plan, as.rows, call.kernel == SCULL_LAYER_NORM);
    case SCULL_LAYER_NORM_GRAD:
    case SCULL_RMS_NORM_GRAD:
      return AddRowNormGrad(plan, as.rows, call.kernel == SCULL_LAYER_NORM_GRAD);
    case SCULL_SOFTMAX:
      return AddSoftmax(plan, as.rows);
    case SCULL_CROSS_ENTROPY:
      return AddCrossEntropy(plan, as.rows);
    case SCULL_CROSS_ENTROPY_GRAD:
      return AddCrossEntropyGrad(plan, as.rows);
    case SCULL_MOMENTS:
      return AddMoments(plan, as.rows);
    case SCULL_NORMALIZE:
      return AddNormalize(plan, as.rows);
    case SCULL_NORMALIZE_GRAD:
      return AddNormalizeGrad(plan, as.rows);
    case SCULL_ACTIVATE:
    case SCULL_ACTIVATE_GRAD:
      return AddActivate(plan, as.rows, call.kernel == SCULL_ACTIVATE_GRAD);
    case SCULL_GATED:
    case SCULL_GATED_GRAD:
      return AddGated(plan, as.rows, call.kernel == SCULL_GATED_GRAD);
    case SCULL_ATTENTION:
      return AddAttention(plan, as.attention);
    case SCULL_ATTENTION_GRAD:
      return AddAttentionGrad(plan, as.attention);
    default:
      throw Declined("the kind of call is unknown");
  }
}

}  // namespace

Plan::Plan(const Limits& limits, const ScullCall& call) : limits_(limits) {
  // An earlier Scull's call is shorter, and says only in the ScullConv that it has a bias.
  std::memcpy(&call_, &call, std::min(call.size, sizeof(call_)));
  if (call_.kernel == SCULL_CONV) call_.epilogue.has_bias = call_.as.conv.has_bias;
  AddCall(*this, call_);
}

int64_t Plan::RunFor(int64_t rows, int64_t width) const {
  constexpr int64_t kLeastElements = 2048;  // Fewer gain nothing, and can share one program.
  if (Count({rows, width}) < kLeastElements) return 1;
  bool has_narrow = rounds() || (call_.narrow_inputs | call_.narrow_outputs) != 0;
  for (int i = 0; call_.kernel == SCULL_MAP && i < call_.as.map.instruction_count; ++i)
    has_narrow |= call_.as.map.instructions[i].dtype == SCULL_BFLOAT16;
  return std::gcd(width, kVectorBytes / SizeOf(has_narrow ? SCULL_BFLOAT16 : SCULL_FLOAT32));
}

Kernel& Plan::AddOverRuns(const std::string& name, int64_t rows, int64_t width) {
  const int64_t run = RunFor(rows, width);
  return Add(name, rows * width / run).InRuns(run).Do("const int at = i * RUN;");
}

Operand Plan::Input(int number) const {
  return {.kind = Operand::Kind::kInput,
          .number = number,
          .is_narrow = (call_.narrow_inputs >> number & 1) != 0,
          .is_aligned = (call_.aligned_inputs >> number & 1) != 0};
}

Operand Plan::Output(int number) const {
  return {.kind = Operand::Kind::kOutput,
          .number = number,
          .is_narrow = (call_.narrow_outputs >> number & 1) != 0};
}

Scratch::Scratch(Plan& plan, int64_t count, int32_t dtype)
    : plan_(plan), offset_(plan.scratch_), is_narrow_(dtype == SCULL_BFLOAT16) {
  plan.scratch_ += RoundUp(Narrow(count) * SizeOf(dtype), 64);
  plan.most_scratch_ = std::max(plan.most_scratch_, plan.scratch_);
  if (plan.scratch_ > plan.limits_.largest_allocation / 64 * 64)
    throw Declined("it needs more working memory than the device's largest allocation");
}

}  // namespace scull::gpu
