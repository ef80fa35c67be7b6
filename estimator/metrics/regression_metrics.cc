// This file has the metrics of metrics.h that compare predicted numbers with targets.
#include <cmath>

#include "scull/estimator/model_spec.h"

namespace scull {
namespace {

// Sums over the rows, for one value of a row.
struct Sums {
  double rows, absolute_errors, squared_errors, targets, squared_targets;
};

Shape WithoutTrailingOne(Shape shape) {
  if (shape.size() > 1 && shape.back() == 1) shape.pop_back();
  return shape;
}

// The mean of `formula` over the values of a row.
Metric FromSums(const Var& prediction, const Var& target, double (*formula)(const Sums&),
                Direction direction) {
  Builder builder = prediction.builder();
  const Shape shape = WithoutTrailingOne(prediction.shape());
  if (shape.empty() ||
      (prediction.shape() != target.shape() && shape != WithoutTrailingOne(target.shape()))) {
    builder.Fail(
        Text("the prediction is ", prediction.shape(), " but the target is ", target.shape()));
    return {};
  }
  const Dim row = Product({shape.begin() + 1, shape.end()}),
            width = row.is_constant() ? row : Dim(1);
  const Dim rows = row.is_constant() ? shape[0] : shape[0] * row;
  const Var given = Reshape(Cast(target, DType::kFloat64), {rows, width});
  const Var is_unknown = IsNan(given), wanted = Where(is_unknown, 0, given);
  const Var predicted = Reshape(Cast(prediction, DType::kFloat64), {rows, width});
  const Var error = Where(is_unknown, 0, predicted - wanted);
  const auto finish = [formula](const std::vector<Tensor>& t) {
    double sum = 0;
    for (int64_t i = 0; i < t[1].size(); ++i)
      sum += formula({t[0].At(i), t[1].At(i), t[2].At(i), t[3].At(i), t[4].At(i)});
    return sum / static_cast<double>(t[1].size());
  };
  return {{ReduceSum(1 - Cast(is_unknown, DType::kFloat64), {0}), ReduceSum(Abs(error), {0}),
           ReduceSum(Square(error), {0}), ReduceSum(wanted, {0}), ReduceSum(Square(wanted), {0})},
          finish,
          direction};
}

}  // namespace

Metric Mae(const Arg& prediction, const Arg& target) {
  return FromSums(
      prediction, target, [](const Sums& s) { return s.absolute_errors / s.rows; },
      Direction::kLowerIsBetter);
}

Metric Rmse(const Arg& prediction, const Arg& target) {
  return FromSums(
      prediction, target, [](const Sums& s) { return std::sqrt(s.squared_errors / s.rows); },
      Direction::kLowerIsBetter);
}

Metric R2Score(const Arg& prediction, const Arg& target) {
  const auto formula = [](const Sums& s) -> double {
    constexpr double kRounding = 1e-14;  // A smaller share is only the error of the subtraction.
    const double spread = s.squared_targets - s.targets * s.targets / s.rows;
    if (spread <= kRounding * s.squared_targets) return s.squared_errors == 0 ? 1 : 0;
    return 1 - s.squared_errors / spread;
  };
  return FromSums(prediction, target, formula, Direction::kHigherIsBetter);
}

}  // namespace scull
