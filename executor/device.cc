#include "scull/executor/device.h"

#include "scull/executor/cpu/cpu_device.h"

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
                                    "check"};
  static_assert(std::size(kNames) == static_cast<size_t>(Kernel::kCheck) + 1);
  return kNames[static_cast<int>(kernel)];
}

bool WorksInPlace(Kernel kernel) {
  using enum Kernel;
  return kernel == kMap || kernel == kNormalize || kernel == kNormalizeGrad ||
         kernel == kLayerNormGrad || kernel == kGelu;
}

absl::StatusOr<std::shared_ptr<const Device>> OpenDevice(const std::string& name) {
  if (name == "cpu") return CpuDevice();
  return InvalidArgument("unknown device '", name, "'; the only device is 'cpu'");
}

}  // namespace scull
