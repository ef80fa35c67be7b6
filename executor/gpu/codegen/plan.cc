#include "scull/executor/gpu/codegen/plan.h"

namespace scull::opencl {
namespace {

void AddConv(Plan& plan, int32_t kernel, const ScullConv& conv) {
  const auto& [batch, in_channels, out_channels, groups, height, width, has_bias] = conv;
  Count({batch, height.input, width.input, in_channels});
  Count({out_channels, in_channels / groups, height.kernel, width.kernel});
  const int64_t pixels = Count({batch, height.output, width.output, out_channels}) / out_channels;
  // Narrow groups would make matrices that fill only a corner of a tile.
  constexpr int64_t kNarrow = 8;
  const bool is_direct = groups > 1 && std::min(in_channels, out_channels) / groups < kNarrow;
  (is_direct ? AddDirectConv : AddConvByProducts)(plan, kernel, conv);
  if (kernel == SCULL_CONV && has_bias) AddToRows(plan, pixels, out_channels, Input(2), Output());
}

void AddCall(Plan& plan, const ScullCall& call) {
  const auto& as = call.as;
  switch (call.kernel) {
    case SCULL_MAP:
      return AddMap(plan, as.map);
    case SCULL_REDUCE:
      return AddReduce(plan, as.axis, Input(0), Output());
    case SCULL_CUMSUM:
      return AddCumSum(plan, as.axis, Input(0), Output());
    case SCULL_ARGSORT:
      return AddArgSort(plan, as.axis, Input(0), Output());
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
    default:
      throw Declined("the kind of call is unknown");
  }
}

}  // namespace

Plan::Plan(const Limits& limits, const ScullCall& call) : limits_(limits) { AddCall(*this, call); }

Scratch::Scratch(Plan& plan, int64_t count, int32_t dtype) : plan_(plan), offset_(plan.scratch_) {
  plan.scratch_ += RoundUp(Narrow(count) * SizeOf(dtype), 64);
  plan.most_scratch_ = std::max(plan.most_scratch_, plan.scratch_);
  if (plan.scratch_ > plan.limits_.largest_allocation / 64 * 64)
    throw Declined("it needs more working memory than the device's largest allocation");
}

}  // namespace scull::opencl
