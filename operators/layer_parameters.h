// Internal. The weight and bias that linear and convolution layers share.
#pragma once

#include <cmath>

#include "scull/operators/initializers.h"

namespace scull {

// Fails the builder unless `x` is a float tensor whose size on `axis` is a constant.
inline bool HasFixedFeatures(const Var& x, int64_t axis) {
  const bool ok = IsFloat(x.dtype()) && x.rank() > 0 && x.dim(axis).is_constant();
  if (!ok) {
    x.builder().Fail(Text("the input is ", x.type(), ", expected floats with a fixed size on axis ",
                          axis, IsFloat(x.dtype()) ? "" : "; cast or scale it first"));
  }
  return ok && x.builder().status().ok();
}

// "weight" and, if the options ask for it, "bias", in the current scope, with PyTorch's defaults.
template <typename Options>
Vars WeightAndBias(const Var& x, const Ints& weight_dims, int64_t outputs, const Options& options) {
  double fan_in = 1;
  for (size_t i = 1; i < weight_dims.size(); ++i) fan_in *= static_cast<double>(weight_dims[i]);
  const double bound = 1 / std::sqrt(std::max(fan_in, 1.0));
  const auto declare = [&](const char* name, const Ints& dims, const Initializer& given) {
    return x.builder().Parameter(name, dims, given ? given : UniformInit({-bound, bound}),
                                 x.dtype());
  };
  Vars parameters = {declare("weight", weight_dims, options.weight_init)};
  if (options.bias) parameters.push_back(declare("bias", {outputs}, options.bias_init));
  return parameters;
}

}  // namespace scull
