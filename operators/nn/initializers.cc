#include "scull/operators/nn/initializers.h"

#include <algorithm>
#include <cmath>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/tensor/random.h"

namespace scull {
namespace {

// `axis` is 0 for the fan-out and 1 for the fan-in.
double Fan(const Ints& dims, size_t axis) {
  if (dims.size() < 2) return static_cast<double>(std::max<int64_t>(ElementCount(dims), 1));
  return static_cast<double>(
      std::max<int64_t>(dims[axis] * ElementCount({dims.begin() + 2, dims.end()}), 1));
}

Initializer CenteredAtZero(double stddev, bool normal) {
  const double bound = std::numbers::sqrt3 * stddev;
  return normal ? NormalInit({0, stddev}) : UniformInit({-bound, bound});
}

struct ConstantInitOptions {
  SCULL_OPTIONS((double, value, 0, "The value of every element."));
};

}  // namespace

Initializer ConstantInit(double value) {
  return [value](Builder& startup, const InitTarget& target) {
    return startup.Scalar(value, target.dtype);
  };
}

Initializer TensorInit(const Tensor& value) {
  return [value = value.is_borrowed() ? value.Clone() : value](Builder& startup,
                                                               const InitTarget& target) {
    return Cast(startup.Constant(value), target.dtype);
  };
}

Initializer UniformInit(const UniformInitOptions& options) {
  return [options](Builder& startup, const InitTarget& target) {
    return Cast(RandomUniform(startup, ToShape(target.dims), options.low, options.high),
                target.dtype);
  };
}

Initializer NormalInit(const NormalInitOptions& options) {
  return [options](Builder& startup, const InitTarget& target) {
    return Cast(RandomNormal(startup, ToShape(target.dims), options.mean, options.stddev),
                target.dtype);
  };
}

Initializer XavierInit(const XavierInitOptions& options) {
  return [options](Builder& startup, const InitTarget& target) {
    CheckNonNegative(startup, "gain", options.gain);
    const double variance = 2 / (Fan(target.dims, 0) + Fan(target.dims, 1));
    return CenteredAtZero(options.gain * std::sqrt(variance), options.normal)(startup, target);
  };
}

Initializer KaimingInit(const KaimingInitOptions& options) {
  return [options](Builder& startup, const InitTarget& target) {
    CheckNonNegative(startup, "gain", options.gain);
    const double fan = Fan(target.dims, options.fan_out ? 0 : 1);
    return CenteredAtZero(options.gain / std::sqrt(fan), options.normal)(startup, target);
  };
}

void AddInitializers(Catalogue& catalogue) {
  auto& table = catalogue.initializers;
  table.Add<ConstantInitOptions>(
      "constant", "One value everywhere.",
      [](const ConstantInitOptions& options) { return ConstantInit(options.value); });
  table.Add<UniformInitOptions>("uniform", "Uniform between two bounds.", UniformInit);
  table.Add<NormalInitOptions>("normal", "A normal distribution.", NormalInit);
  table.Add<XavierInitOptions>("xavier", "Variance 2 / (fan-in + fan-out).", XavierInit);
  table.Add<KaimingInitOptions>("kaiming", "Variance 2 / fan-in, for ReLU networks.", KaimingInit);
}

}  // namespace scull
