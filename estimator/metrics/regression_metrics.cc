// This file has the metrics of metrics.h that compare predicted numbers with targets.
#include <cmath>
#include <limits>

#include "scull/estimator/metrics/correlation.h"
#include "scull/estimator/model_spec.h"

namespace scull {
namespace {

// A target that is NaN is unknown, and does not count.
struct Compared {
  Var wanted, errors;  // float64[rows, width]. An unknown target has the error 0.
  Var rows;            // float64[width]: how many are known.
  Var predicted;       // float64[rows, width]
};

Shape WithoutTrailingOne(Shape shape) {
  if (shape.size() > 1 && shape.back() == 1) shape.pop_back();
  return shape;
}

Compared ErrorsOf(const Var& prediction, const Var& target) {
  Builder builder = prediction.builder();
  const Shape shape = WithoutTrailingOne(prediction.shape());
  if (shape.empty() ||
      (prediction.shape() != target.shape() && shape != WithoutTrailingOne(target.shape()))) {
    const Var failed = builder.Fail(
        Text("the prediction is ", prediction.shape(), " but the target is ", target.shape()));
    return {failed, failed, failed, failed};
  }
  const Dim row = Product({shape.begin() + 1, shape.end()}),
            width = row.is_constant() ? row : Dim(1);
  const Dim rows = row.is_constant() ? shape[0] : shape[0] * row;
  const Var wanted = Reshape(Cast(target, DType::kFloat64), {rows, width});
  const Var predicted = Reshape(Cast(prediction, DType::kFloat64), {rows, width});
  const Var is_unknown = IsNan(wanted);
  return {wanted, Where(is_unknown, 0, predicted - wanted),
          ReduceSum(1 - Cast(is_unknown, DType::kFloat64), {0}), predicted};
}

// Applies `formula` to the mean of each column of `costs`, and averages the results.
Metric FromMeans(const Var& costs, const Var& rows, double (*formula)(double mean)) {
  const auto finish = [formula](const std::vector<Tensor>& totals) {
    double sum = 0;
    for (int64_t i = 0; i < totals[1].size(); ++i)
      sum += formula(totals[1].At(i) / totals[0].At(i));
    return sum / static_cast<double>(totals[1].size());
  };
  return {{rows, ReduceSum(costs, {0})}, finish};
}

// What R2 keeps for each target, in this order. The spread is the sum of squared distances from the
// mean. A plain sum of squares would lose that for targets with a large offset, such as Unix times.
enum Moment : uint8_t { kRows, kMean, kSpread, kSquaredErrors, kMomentCount };

// Joins the moments of two sets of rows, by the formula of Chan, Golub and LeVeque.
void MergeMoments(std::span<double> total, const Tensor& part) {
  for (size_t first = 0; first < total.size(); first += kMomentCount) {
    const std::span<double> ours = total.subspan(first);
    const std::span<const double> theirs = part.data<double>().subspan(first);
    if (theirs[kRows] == 0) continue;
    const double their_share = theirs[kRows] / (ours[kRows] + theirs[kRows]);
    const double gap = theirs[kMean] - ours[kMean];
    ours[kSpread] += theirs[kSpread] + ours[kRows] * their_share * gap * gap;
    ours[kMean] += their_share * gap;
    ours[kRows] += theirs[kRows];
    ours[kSquaredErrors] += theirs[kSquaredErrors];
  }
}

double MeanR2(const std::vector<Tensor>& totals) {
  const std::span<const double> all = totals[0].data<double>();
  double sum = 0;
  for (size_t first = 0; first < all.size(); first += kMomentCount) {
    const double spread = all[first + kSpread], errors = all[first + kSquaredErrors];
    const double for_constant_target = errors == 0 ? 1 : 0;
    sum += spread == 0 ? for_constant_target : 1 - errors / spread;
  }
  return sum / static_cast<double>(totals[0].dims()[0]);
}

Metric MeanCorrelation(const Var& prediction, const Var& target,
                       double (*correlation)(const std::vector<double>&,
                                             const std::vector<double>&)) {
  const Compared compared = ErrorsOf(prediction, target);
  const auto finish = [correlation](const std::vector<Tensor>& totals) {
    const Tensor &all_predicted = totals[1], &all_wanted = totals[2];
    const int64_t width = totals[0].size();
    double sum = 0;
    for (int64_t column = 0; column < width; ++column) {
      std::vector<double> predicted, wanted;
      for (int64_t i = column; i < all_wanted.size(); i += width) {
        if (std::isnan(all_wanted.At(i))) continue;
        predicted.push_back(all_predicted.At(i));
        wanted.push_back(all_wanted.At(i));
      }
      sum += correlation(predicted, wanted);
    }
    return sum / static_cast<double>(width);
  };
  return {
      {compared.rows}, finish, Direction::kHigherIsBetter, {compared.predicted, compared.wanted}};
}

}  // namespace

Metric PearsonCorrelation(const Arg& prediction, const Arg& target) {
  return MeanCorrelation(prediction, target, Pearson);
}

Metric SpearmanCorrelation(const Arg& prediction, const Arg& target) {
  return MeanCorrelation(prediction, target, Spearman);
}

Metric Mae(const Arg& prediction, const Arg& target) {
  const Compared compared = ErrorsOf(prediction, target);
  return FromMeans(Abs(compared.errors), compared.rows, [](double mean) { return mean; });
}

Metric Rmse(const Arg& prediction, const Arg& target) {
  const Compared compared = ErrorsOf(prediction, target);
  return FromMeans(Square(compared.errors), compared.rows,
                   [](double mean) { return std::sqrt(mean); });
}

Metric R2Score(const Arg& prediction, const Arg& target) {
  const auto [wanted, errors, rows, predicted] = ErrorsOf(prediction, target);
  // Measured from one of its own values, a constant target has a spread of exactly 0.
  const Var is_unknown = IsNan(wanted);
  const Var greatest =
      ReduceMax(Where(is_unknown, std::numeric_limits<double>::lowest(), wanted), {0});
  const Var shifted = Where(is_unknown, 0, wanted - greatest);
  const Var shifted_mean = ReduceSum(shifted, {0}) / Maximum(rows, 1);
  const Var spread = ReduceSum(Square(Where(is_unknown, 0, shifted - shifted_mean)), {0});
  const Vars moments = {rows, greatest + shifted_mean, spread, ReduceSum(Square(errors), {0})};
  return {.statistics = {Stack(moments, {.axis = 1})},
          .finish = MeanR2,
          .direction = Direction::kHigherIsBetter,
          .merge = MergeMoments};
}

}  // namespace scull
