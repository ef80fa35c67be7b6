// Attention and its gradient are planned in one of two ways, and this is what those share.
#pragma once

#include "scull/executor/gpu/codegen/plan.h"

namespace scull::gpu {

// The inputs of the gradient. Attention itself has the first three, and then its mask. The random
// key and the row offset follow the mask.
enum AttentionInput : uint8_t { kQuery, kKey, kValue, kLogSums, kRowSums, kDy, kGradientsMask };
inline constexpr int kMask = kValue + 1;

// by_products.cc. It takes every call, and keeps the scores in scratch.
void AddAttentionByProducts(Plan& plan, const ScullAttention& attention, bool is_gradient);
// in_tiles.cc. It never stores the scores. If the call is not one for tensor cores, it adds nothing
// and returns false.
bool AddAttentionInTiles(Plan& plan, const ScullAttention& attention, bool is_gradient);

// Declares DROPPED(weight, number), where the number is the weight's row-major position in the
// call.
void DeclareDropout(Kernel& kernel, const Plan& plan, const ScullAttention& attention,
                    int mask_input);

}  // namespace scull::gpu
