#include "scull/executor/gpu/codegen/attention/attention.h"

#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu {

void DeclareDropout(Kernel& kernel, const Plan& plan, const ScullAttention& attention,
                    int mask_input) {
  if (attention.dropout == 0) {
    kernel.Do("#define DROPPED(weight, number) (weight)");
    return;
  }
  const std::string draw = Compute(SCULL_UNIFORM, SCULL_INT64, "seed", "first_number + (number)");
  kernel.Define(kThreefry)
      .Reads("random_key", plan.Input(mask_input + 1), SCULL_UINT64)
      .Reads("row_offset", plan.Input(mask_input + 2), SCULL_UINT64)
      .Constant("scores_per_row", SCULL_UINT64, attention.scores_per_row)
      .Float("rate", attention.dropout)
      .Float("kept_scale", attention.kept_scale)
      .Do("const ulong seed = random_key[0], first_number = row_offset[0] * scores_per_row;")
      .Do(Text("#define DROPPED(weight, number) (", draw, " >= rate ? (weight) * kept_scale : 0)"));
}

void AddAttention(Plan& plan, const ScullAttention& attention) {
  if (!AddAttentionInTiles(plan, attention, false)) AddAttentionByProducts(plan, attention, false);
}

void AddAttentionGrad(Plan& plan, const ScullAttention& attention) {
  if (!AddAttentionInTiles(plan, attention, true)) AddAttentionByProducts(plan, attention, true);
}

}  // namespace scull::gpu
