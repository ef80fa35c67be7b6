// The list of all kernels. It declares each KernelDef, as kernels::kMatmul for example, and lets
// the passes find the one that runs an op. The order of the list has no meaning.
#pragma once

#include <optional>

#include "scull/executor/kernel_defs/kernel_def.h"
#include "scull/framework/ir/graph.h"

// One line for each file of definitions.
// clang-format off
#define SCULL_KERNELS(X) \
  X(kActivation) X(kGelu) \
  X(kAttention) X(kAttentionGrad) \
  X(kReduce) X(kCumSum) X(kArgSort) \
  X(kMoments) X(kNormalize) X(kNormalizeGrad) \
  X(kConv) X(kConvInputGrad) X(kConvFilterGrad) \
  X(kUpload) X(kDownload) X(kCheck) X(kSend) X(kReceive) X(kAgree) X(kLoop) X(kBranch) \
  X(kGather) X(kScatter) X(kScatterOnto) X(kPutRows) X(kConcat) \
  X(kInt8Conv) X(kInt8Pack) X(kInt8MaxPool) \
  X(kRotate) X(kGated) X(kGatedGrad) X(kLinearCrossEntropy) X(kCachedAttention) \
  X(kExpandBlocks) X(kThinProduct) \
  X(kMap) \
  X(kMatmul) X(kPack) \
  X(kLstm) X(kGru) X(kLstmGrad) X(kGruGrad) \
  X(kRmsNorm) X(kRmsNormGrad) \
  X(kLayerNorm) X(kLayerNormGrad) X(kSoftmax) X(kCrossEntropy) X(kCrossEntropyGrad) \
  X(kUnfold) X(kFold) X(kMaxPool) X(kMaxPoolGrad) X(kAvgPool) X(kAvgPoolGrad)
// clang-format on

namespace scull::kernels {

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define SCULL_INTERNAL_KERNEL(name) extern const KernelDef name;
SCULL_KERNELS(SCULL_INTERNAL_KERNEL)
#undef SCULL_INTERNAL_KERNEL

#define SCULL_INTERNAL_KERNEL(name) &name,
inline constexpr const KernelDef* kAll[] = {SCULL_KERNELS(SCULL_INTERNAL_KERNEL)};
#undef SCULL_INTERNAL_KERNEL
// NOLINTEND(bugprone-macro-parentheses)

// The node's shapes must be constant, and the result refers to its op.
OpUse UseOf(const Graph& graph, const Node& node);

// The fast kernel that claims the node, with its spec; or its primitive, with none yet. Empty if
// there is neither.
std::optional<KernelCall> CallFor(const Graph& graph, const Node& node);

}  // namespace scull::kernels
