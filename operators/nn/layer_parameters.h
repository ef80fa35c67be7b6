// Helpers for writing layers that have parameters: checks of the input, and the usual weight and
// bias.
#pragma once

#include <cmath>

#include "scull/framework/primitives.h"
#include "scull/operators/nn/initializers.h"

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

// Fails the builder unless `x` is floats of [batch, length, a fixed size].
inline bool IsSequence(const Var& x) {
  CheckOption(x.builder(), x.rank() == 3, "the input", x.type(), "[batch, length, features]");
  return HasFixedFeatures(x, -1);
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

// x times the transpose of `weight`, plus `bias` unless that is absent. It is one product over all
// leading axes, so that the weight's gradient needs no sum afterwards.
inline Var Affine(const Var& x, const Var& weight, const Var& bias) {
  Shape shape = x.shape();
  if (!shape.empty()) shape.pop_back();
  const Var y = Matmul(Reshape(x, {Product(shape), x.dim(-1)}), weight, {.transpose_b = true});
  shape.push_back(weight.dim(0));
  return Reshape(bias ? y + bias : y, shape);
}

// A function's options, and those that only its catalogue entry needs, to sort out its inputs.
template <typename Options, typename OfEntry>
struct EntryOptions : Options {
  std::vector<OptionField> Fields() {
    std::vector<OptionField> fields = Options::Fields();
    for (const OptionField& field : entry.Fields()) fields.push_back(field);
    return fields;
  }

  OfEntry entry;
};

}  // namespace scull
