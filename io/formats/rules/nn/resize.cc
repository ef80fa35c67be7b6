// These rules import Resize and Upsample. They resample one axis at a time: each output has a place
// in the input, and takes the nearest element or a weighted sum of those around it.
#include <algorithm>
#include <cmath>

#include "scull/io/formats/rules/families.h"
#include "scull/operators/tensor/element_wise.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

constexpr int64_t kLargestScale = 1 << 12;
// Each element that an output reads is built as ops of its own, so their number is bounded.
constexpr int64_t kLargestReach = 256;

// What becomes of one axis. The scale is the fraction outputs / inputs, so that a position that
// lies halfway between two elements is computed as exactly that.
struct Resampling {
  int axis;
  Dim size, outputs, inputs;
  // For tf_crop_and_resize: the ends of the region, from 0 to 1.
  Var from, to;
};

// The resampling by the simplest fraction that rounds to the float32 `scale`, or else by a close
// one.
absl::StatusOr<Resampling> ByScale(const Var& x, int axis, double scale) {
  if (!(scale > 0)) return InvalidArgument("a scale is ", scale, ", expected more than 0");
  if (scale < 1.0 / kLargestScale || scale > kLargestScale)
    return Unsupported("a scale of ", scale);
  const auto outputs = [&](int64_t inputs) {
    return std::round(scale * static_cast<double>(inputs));
  };
  int64_t inputs = 1;
  while (inputs <= kLargestScale &&
         static_cast<float>(outputs(inputs) / static_cast<double>(inputs)) !=
             static_cast<float>(scale)) {
    ++inputs;
  }
  if (inputs > kLargestScale) inputs = 1 << 24;
  const Dim numerator = std::llround(outputs(inputs));
  return Resampling{axis, x.dim(axis) * numerator / inputs, numerator, inputs};
}

// Gives every axis the smallest or the largest of their scales.
absl::Status KeepAspectRatio(const std::string& policy, std::vector<Resampling>& plan) {
  if (policy == "stretch" || plan.empty()) return absl::OkStatus();
  if (policy != "not_larger" && policy != "not_smaller") {
    return Unsupported("keep_aspect_ratio_policy '", policy, "'");
  }
  Resampling chosen = plan[0];
  for (const Resampling& along : plan) {
    const Dim excess = along.outputs * chosen.inputs - chosen.outputs * along.inputs;
    if (!excess.is_constant() || !along.inputs.is_constant()) {
      return Unsupported("keeping the aspect ratio of symbolic sizes");
    }
    if ((excess.value() < 0) == (policy == "not_larger")) chosen = along;
  }
  for (Resampling& along : plan) {
    const Dim size = (along.inputs * chosen.outputs * 2 + chosen.inputs) / (chosen.inputs * 2);
    along = {along.axis, size, chosen.outputs, chosen.inputs};
  }
  return absl::OkStatus();
}

// Upsample, and Resize before opset 11, take scales alone and have few attributes.
bool IsOld(const NodeUse& use) { return use.opset() < 11 || use.type() == "Upsample"; }

bool IsGiven(const Var& input) { return input && Product(input.shape()) != 0; }

absl::StatusOr<Floats> ScalesOf(const NodeUse& use, size_t input) {
  if (!IsGiven(use.x(input))) return use.FloatList("scales");
  SCULL_ASSIGN_OR_RETURN(const Tensor known, use.Known(input));
  Floats scales;
  for (int64_t i = 0; i < known.size(); ++i) scales.push_back(known.At(i));
  return scales;
}

absl::StatusOr<std::vector<Resampling>> PlanOf(const NodeUse& use) {
  const Var x = use.x();
  const Ints axes = use.IntList("axes", AxisRange(0, x.rank()));
  SCULL_ASSIGN_OR_RETURN(const Floats scales, ScalesOf(use, IsOld(use) ? 1 : 2));
  Shape sizes;
  if (IsGiven(use.x(3))) {
    SCULL_ASSIGN_OR_RETURN(sizes, use.Sizes(3));
  }
  if (scales.size() + sizes.size() != axes.size() || scales.empty() == sizes.empty()) {
    return InvalidArgument("it has ", scales.size(), " scales and ", sizes.size(),
                           " sizes, expected ", axes.size(), " of one kind");
  }
  std::vector<Resampling> plan;
  for (size_t i = 0; i < axes.size(); ++i) {
    SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axes[i], x.rank()));
    if (std::ranges::count(plan, axis, &Resampling::axis) > 0) {
      return InvalidArgument("axes ", axes, " has an axis twice");
    }
    if (sizes.empty()) {
      SCULL_ASSIGN_OR_RETURN(plan.emplace_back(), ByScale(x, axis, scales[i]));
    } else {
      const Dim size = axis == 0 ? use.Freed(sizes[i], x.dim(0)) : sizes[i];
      plan.push_back({axis, size, size, x.dim(axis)});
    }
  }
  if (sizes.empty()) return plan;
  SCULL_RETURN_IF_ERROR(KeepAspectRatio(use.String("keep_aspect_ratio_policy", "stretch"), plan));
  return plan;
}

std::string TransformOf(const NodeUse& use) {
  return use.String("coordinate_transformation_mode", IsOld(use) ? "asymmetric" : "half_pixel");
}

// Each output's float64 place in the input, shaped to broadcast against x.
absl::StatusOr<Var> Places(const NodeUse& use, const Var& x, const Resampling& along) {
  const auto value = [&](const Dim& dim) { return DimValue(x.builder(), dim, DType::kFloat64); };
  const Shape shape = OnlyAlong(x, along.axis, along.size);
  const Var at = Cast(Iota(x.builder(), shape, along.axis), DType::kFloat64);
  const Dim length = x.dim(along.axis), gaps = Max(along.size - 1, Dim(1));
  const auto scaled = [&](const Dim& halves) {
    return (at * value(along.inputs * 2) + value(halves)) / value(along.outputs * 2);
  };
  const std::string transform = TransformOf(use);
  if (transform == "asymmetric") return scaled(0);
  if (transform == "tf_half_pixel_for_nn") return scaled(along.inputs);
  if (transform == "half_pixel") return scaled(along.inputs - along.outputs);
  if (transform == "half_pixel_symmetric") {
    return scaled((length - 1) * along.outputs - (along.size - 1) * along.inputs);
  }
  if (transform == "align_corners") return at * value(length - 1) / value(gaps);
  const Var several = value(along.size) > 1;
  if (transform == "pytorch_half_pixel") {
    return Where(several, scaled(along.inputs - along.outputs), 0);
  }
  if (!along.from) return Unsupported("coordinate_transformation_mode '", transform, "'");
  const Var share = Where(several, at / value(gaps), 0.5);
  return (along.from * (1 - share) + along.to * share) * value(length - 1);
}

// The elements at these indices. An index beyond an end gives the element at that end.
Var Pick(const Var& x, int axis, const Var& index) {
  const Var last = DimValue(x.builder(), x.dim(axis) - 1);
  return GatherAlong(x, Minimum(Maximum(Cast(index, DType::kInt64), 0), last), axis);
}

absl::StatusOr<Var> Nearest(const NodeUse& use, const Resampling& along, const Var& place) {
  // The old ops round up when they shrink.
  const Dim growth = along.outputs - along.inputs;
  const char* const old = growth.is_constant() && growth.value() < 0 ? "ceil" : "floor";
  const std::string mode = use.String("nearest_mode", IsOld(use) ? old : "round_prefer_floor");
  if (mode == "floor") return Floor(place);
  if (mode == "ceil") return -Floor(-place);
  if (mode == "round_prefer_floor") return -Floor(0.5 - place);
  if (mode == "round_prefer_ceil") return Floor(place + 0.5);
  return Unsupported("nearest_mode '", mode, "'");
}

// Keys's cubic filter.
Var CubicWeight(const Var& distance, double a) {
  const Var near = ((a + 2) * distance - (a + 3)) * Square(distance) + 1;
  const Var far = (((distance - 5) * distance + 8) * distance - 4) * a;
  return Where(distance <= 1, near, Where(distance < 2, far, 0));
}

absl::StatusOr<Var> Interpolated(const NodeUse& use, const Var& x, const Resampling& along,
                                 const Var& place, bool cubic) {
  if (!IsFloat(x.dtype())) return Unsupported("interpolating ", x.dtype());
  double stretch = 1;
  if (use.Flag("antialias")) {
    if (!IsConstant({along.inputs, along.outputs}))
      return Unsupported("antialias of symbolic sizes");
    stretch = std::max(1.0, static_cast<double>(along.inputs.value()) /
                                static_cast<double>(std::max<int64_t>(along.outputs.value(), 1)));
  }
  const double reach = std::ceil((cubic ? 2 : 1) * stretch);
  if (reach > kLargestReach) return Unsupported("antialias that shrinks ", stretch, " times");

  const Var before = Floor(place);
  const Var length = DimValue(x.builder(), x.dim(along.axis), DType::kFloat64);
  Vars weights, terms;
  for (int64_t tap = 1 - std::llround(reach); tap <= std::llround(reach); ++tap) {
    const Var index = before + tap, distance = Abs(index - place) / stretch;
    Var weight =
        cubic ? CubicWeight(distance, use.Float("cubic_coeff_a", -0.75)) : Maximum(1 - distance, 0);
    if (use.Flag("exclude_outside")) weight = Where((index >= 0) & (index < length), weight, 0);
    weights.push_back(weight);
    terms.push_back(Pick(x, along.axis, index));
  }
  const Var total = Sum(weights), divisor = Where(Equal(total, 0), 1, total);
  for (size_t i = 0; i < terms.size(); ++i) {
    terms[i] = terms[i] * Cast(weights[i] / divisor, x.dtype());
  }
  return Sum(terms);
}

absl::StatusOr<Var> ResizeAxis(const NodeUse& use, const Var& x, const Resampling& along) {
  SCULL_RETURN_IF_ERROR(use.builder().status());
  const Dim length = x.dim(along.axis);
  if (along.size == length && along.inputs == along.outputs && !along.from) return x;
  if (length == 0) return InvalidArgument("it cannot resize an empty axis");
  SCULL_ASSIGN_OR_RETURN(const Var place, Places(use, x, along));
  const std::string mode = use.String("mode", "nearest");
  Var y;
  if (mode == "nearest") {
    SCULL_ASSIGN_OR_RETURN(const Var index, Nearest(use, along, place));
    y = Pick(x, along.axis, index);
  } else if (mode == "linear" || mode == "cubic") {
    SCULL_ASSIGN_OR_RETURN(y, Interpolated(use, x, along, place, mode == "cubic"));
  } else {
    return Unsupported("mode '", mode, "'");
  }
  if (!along.from) return y;
  const Var last = DimValue(x.builder(), length - 1, DType::kFloat64);
  return Where((place < 0) | (place > last), use.Float("extrapolation_value"), y);
}

RuleResult Resize(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(std::vector<Resampling> plan, PlanOf(use));
  if (TransformOf(use) == "tf_crop_and_resize") {
    const int64_t count = std::ssize(plan);
    if (!use.x(1) || use.x(1).shape() != Shape{2 * count}) {
      return InvalidArgument("tf_crop_and_resize needs a roi of ", 2 * count, " values");
    }
    if (!IsGiven(use.x(3))) return Unsupported("tf_crop_and_resize by scales");
    const Var roi = Cast(use.x(1), DType::kFloat64);
    for (int64_t i = 0; i < count; ++i) {
      plan[i].from = Slice(roi, 0, i, 1);
      plan[i].to = Slice(roi, 0, count + i, 1);
    }
  }
  // With the channels last, as the executor keeps them, each pick copies whole pixels.
  Ints to_last = AxisRange(0, use.x().rank()), back(to_last.size());
  if (to_last.size() > 2) std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
  for (int axis = 0; axis < std::ssize(to_last); ++axis) back[to_last[axis]] = axis;
  Var y = Transpose(use.x(), to_last);
  for (auto along = plan.rbegin(); along != plan.rend(); ++along) {
    along->axis = static_cast<int>(back[along->axis]);
    SCULL_ASSIGN_OR_RETURN(y, ResizeAxis(use, y, *along));
  }
  return Vars{Transpose(y, back)};
}

}  // namespace

Rules ResizeRules() {
  return {
      {"Resize", 1, 4,
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
       "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
       Resize},
      {"Upsample", 1, 2, "mode scales", Resize},
  };
}

}  // namespace scull
