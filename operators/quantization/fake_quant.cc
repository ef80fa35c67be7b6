#include "scull/operators/quantization/fake_quant.h"

#include <algorithm>
#include <cmath>

#include "scull/framework/ir/editor.h"
#include "scull/operators/control_flow.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/initializers.h"
#include "scull/operators/nn/layer_parameters.h"
#include "scull/operators/tensor/element_wise.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

// The range that is divided into levels. Each end has the shape [1] or [channels].
struct Range {
  Var min, max;
};

Range FixedRange(const Var& x, int64_t channels, const FakeQuantOptions& options) {
  const Builder builder = x.builder();
  const int64_t count = std::ssize(options.min);
  CheckOption(builder, count == 1 || count == channels, "the length of min", count,
              channels == 1 ? "1" : Text("1 or ", channels));
  if (CheckOption(builder, std::ssize(options.max) == count, "the length of max",
                  options.max.size(), Text(count, ", as for min"))) {
    for (int64_t i = 0; i < count; ++i) {
      const double width = options.max[i] - options.min[i];
      CheckOption(builder, width > 0 && std::isfinite(width), "max", options.max[i],
                  Text("a finite number above min, which is ", options.min[i]));
    }
  }
  return {ListConstant(builder, options.min, x.dtype()),
          ListConstant(builder, options.max, x.dtype())};
}

Range TrackedRange(const Var& x, int64_t channels, const FakeQuantOptions& options) {
  Builder builder = x.builder();
  const double momentum = options.momentum;
  CheckOption(builder, momentum > 0 && momentum <= 1, "momentum", momentum, "above 0, up to 1");
  Ints others;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (options.axis != axis && options.axis != axis - x.rank()) others.push_back(axis);
  }
  const Var min = builder.State("min", {channels}, ConstantInit(0), x.dtype());
  const Var max = builder.State("max", {channels}, ConstantInit(0), x.dtype());
  const Range last{WithdrawAssign(min), WithdrawAssign(max)};
  const Var is_first = Equal(Maximum(last.max, -last.min), 0);
  const auto tracked = [&](const Var& state, const Var& before, const Var& extreme) {
    const Var seen = Reshape(StopGradient(extreme), {channels});
    const Var moved = Where(is_first, seen, before + momentum * (seen - before));
    const Var next = Where(IsFinite(seen), moved, before);  // A batch may have no rows.
    builder.Assign(state, next);
    return IfTraining(next, state);
  };
  return {tracked(min, last.min, ReduceMin(x, others)),
          tracked(max, last.max, ReduceMax(x, others))};
}

}  // namespace

Var FakeQuant(const std::string& name, const Arg& x, const FakeQuantOptions& options) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  CheckOption(builder, options.bits >= 2 && options.bits <= 16, "bits", options.bits, "2 to 16");
  CheckOption(builder, IsFloat(x.dtype()), "the input", x.type(), "floats");
  if (options.axis) HasFixedFeatures(x, *options.axis);
  if (!builder.status().ok()) return builder.Fail(builder.status());

  const int64_t channels = options.axis ? x.dim(*options.axis).value() : 1;
  const bool is_fixed = !options.min.empty() || !options.max.empty();
  const Range range = (is_fixed ? FixedRange : TrackedRange)(x, channels, options);
  const Shape shape = options.axis ? OnlyAlong(x, *options.axis, range.min.dim(0)) : Shape();
  const Var below = Reshape(Maximum(-range.min, 0), shape);
  const Var above = Reshape(Maximum(range.max, 0), shape);

  const auto last_level = static_cast<double>((1 << options.bits) - 1);
  const Var scale = (options.symmetric ? 2 * Maximum(below, above) : below + above) / last_level;
  const Var zero_point =
      options.symmetric ? builder.Scalar((last_level + 1) / 2, x.dtype()) : Round(below / scale);
  return builder.Op("fake_quant", {x, scale, zero_point}, {{"bits", options.bits}});
}

void AddFakeQuant(Catalogue& catalogue) {
  AddOps(catalogue, QuantizationOps());
  catalogue.AddLayer<FakeQuantOptions>(
      "fake_quant", "Quantises and dequantises, with a straight-through gradient.", FakeQuant);
}

}  // namespace scull
