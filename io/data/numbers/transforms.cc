#include "scull/io/data/numbers/transforms.h"

#include <algorithm>
#include <cmath>

#include "scull/io/data/columns/cells.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

using Values = std::vector<const NumberValue*>;

// One kind of transform at each place of a field. A place that lacks it has null.
class Stage {
 public:
  Stage(const std::string& name, const Values& values) {
    for (const NumberValue* value : values) {
      const auto found = std::ranges::find(value->transforms, name, &Transform::name);
      places_.push_back(found == value->transforms.end() ? nullptr : &*found);
    }
  }

  bool is_anywhere() const { return std::ranges::count(places_, nullptr) < std::ssize(places_); }
  bool is_everywhere() const { return std::ranges::count(places_, nullptr) == 0; }
  Var Offsets(const Var& like) const { return Constant(like, &Transform::offset); }
  Var Scales(const Var& like) const { return Constant(like, &Transform::scale); }
  Var Mask(Builder builder) const {
    Ints flags;
    for (const Transform* transform : places_) flags.push_back(transform != nullptr);
    return NotEqual(ListConstant(std::move(builder), flags, DType::kInt64), 0);
  }

 private:
  Var Constant(const Var& like, double Transform::* member) const {
    const Transform neutral;
    std::vector<float> numbers;
    for (const Transform* transform : places_)
      numbers.push_back(static_cast<float>((transform != nullptr ? *transform : neutral).*member));
    return ListConstant(like.builder(), numbers, like.dtype());
  }

  std::vector<const Transform*> places_;
};

double LogOfNumber(double u, double /*scale*/) { return std::copysign(std::log1p(std::abs(u)), u); }
Var LogOfField(const Var& u, const Stage&) {
  const Var size = Log(Abs(u) + 1);
  const Var negated = -size;
  return Where(u < 0, negated, size);
}

double SoftClipOfNumber(double u, double scale) {
  return scale * (std::abs(u) <= 1 ? u : std::copysign(2 - 1 / std::abs(u), u));
}
Var SoftClipOfField(const Var& u, const Stage& stage) {
  const Var inner = Minimum(Maximum(u, -1), 1);
  const Var growth = 2 - 1 / Maximum(Abs(u), 1);
  const Var clipped = inner * growth;
  return clipped * stage.Scales(u);
}

// What a transform does with u, to one number and to a field.
struct Rule {
  const char* name;
  double (*of_number)(double u, double scale);
  Var (*of_field)(const Var& u, const Stage& stage);
};

constexpr Rule kRules[] = {{kLogTransform, LogOfNumber, LogOfField},
                           {kStandardiseTransform, [](double u, double) { return u; },
                            [](const Var& u, const Stage&) { return u; }},
                           {kSoftClipTransform, SoftClipOfNumber, SoftClipOfField}};

}  // namespace

absl::Status CheckTransforms(const std::vector<Transform>& transforms) {
  const Rule* next = std::begin(kRules);
  for (const Transform& transform : transforms) {
    next = std::ranges::find(next, std::end(kRules), transform.name, &Rule::name);
    if (next == std::end(kRules))
      return InvalidArgument("the transform ", Quoted(transform.name), " is unknown or misplaced");
    if (transform.scale <= 0)
      return InvalidArgument("a scale is ", transform.scale, ", expected above 0");
    ++next;
  }
  return {};
}

double Transformed(double x, const std::vector<Transform>& transforms) {
  for (const Rule& rule : kRules) {
    const auto found = std::ranges::find(transforms, rule.name, &Transform::name);
    if (found != transforms.end())
      x = rule.of_number((x - found->offset) / found->scale, found->scale);
  }
  return x;
}

Var Transformed(const Var& x, const Values& values) {
  Var result = x;
  for (const Rule& rule : kRules) {
    const Stage stage(rule.name, values);
    if (!stage.is_anywhere()) continue;
    // Checkpoints of release 0.1.0 are known by the order of these ops.
    const Var u = (result - stage.Offsets(x)) / stage.Scales(x);
    const Var transformed = rule.of_field(u, stage);
    result =
        stage.is_everywhere() ? transformed : Where(stage.Mask(x.builder()), transformed, result);
  }
  return result;
}

Var Unstandardised(const Var& x, const Values& values) {
  const Stage stage(kStandardiseTransform, values);
  Var from_origin = x * stage.Scales(x) + stage.Offsets(x);
  std::vector<double> origins;
  for (const NumberValue* value : values) origins.push_back(value->origin);
  if (std::ranges::count(origins, 0) == std::ssize(origins)) return from_origin;
  const Var wide = Cast(from_origin, DType::kFloat64);
  return wide + ListConstant(x.builder(), origins, DType::kFloat64);
}

}  // namespace scull
