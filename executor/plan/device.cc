#include "scull/executor/plan/device.h"

namespace scull {

const char* KernelName(Kernel kernel) {
  constexpr const char* kNames[] = {"map",
                                    "reduce",
                                    "cumsum",
                                    "argsort",
                                    "matmul",
                                    "gather",
                                    "scatter",
                                    "unfold",
                                    "fold",
                                    "put_rows",
                                    "concat",
                                    "conv",
                                    "conv_input_grad",
                                    "conv_filter_grad",
                                    "max_pool",
                                    "max_pool_grad",
                                    "avg_pool",
                                    "avg_pool_grad",
                                    "pack",
                                    "moments",
                                    "normalize",
                                    "normalize_grad",
                                    "layer_norm",
                                    "layer_norm_grad",
                                    "softmax",
                                    "cross_entropy",
                                    "cross_entropy_grad",
                                    "gelu",
                                    "attention",
                                    "attention_grad",
                                    "int8_conv",
                                    "int8_pack",
                                    "int8_max_pool",
                                    "upload",
                                    "download",
                                    "check",
                                    "send",
                                    "receive",
                                    "agree"};
  static_assert(std::size(kNames) == static_cast<size_t>(Kernel::kAgree) + 1);
  return kNames[static_cast<int>(kernel)];
}

bool WorksInPlace(Kernel kernel) {
  using enum Kernel;
  return kernel == kMap || kernel == kNormalize || kernel == kNormalizeGrad ||
         kernel == kLayerNormGrad || kernel == kGelu || kernel == kSend || kernel == kReceive;
}

Fusion* FusionOf(KernelCall& call) {
  if (auto* conv = std::get_if<ConvSpec>(&call.spec)) return &conv->fusion;
  auto* matmul = std::get_if<MatmulSpec>(&call.spec);
  return matmul == nullptr ? nullptr : &matmul->fusion;
}

}  // namespace scull
