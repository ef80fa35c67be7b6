#include "scull/estimator/metrics.h"

#include <cmath>
#include <limits>

#include "scull/operators/operators.h"

namespace scull {
namespace {

bool IsSumOverRows(const Var& value) {
  const Vars summed = value.builder().InputsOf(value, "reduce_sum");
  return value.rank() == 0 && !summed.empty() && !IsConstant(summed[0].shape());
}

Metric SumOf(const Metric& a, const Metric& b) {
  Vars statistics = a.statistics;
  statistics.insert(statistics.end(), b.statistics.begin(), b.statistics.end());
  const auto add = [first = a.finish, second = b.finish,
                    split = std::ssize(a.statistics)](const std::vector<Tensor>& totals) {
    return first({totals.begin(), totals.begin() + split}) +
           second({totals.begin() + split, totals.end()});
  };
  return {statistics, add, a.direction};
}

}  // namespace

Metric Ratio(const Arg& numerator, const Arg& denominator, Direction direction) {
  const auto divide = [](const std::vector<Tensor>& totals) {
    const double count = totals[1].At(0);
    return count == 0 ? std::numeric_limits<double>::quiet_NaN() : totals[0].At(0) / count;
  };
  return {{Reshape(numerator, {}), Reshape(denominator, {})}, divide, direction};
}

Metric MeanOf(const Arg& values, Direction direction) {
  if (const MeanParts parts = PartsOfMean(values); parts.sum) {
    return Ratio(parts.sum, parts.weight, direction);
  }
  // In a sum of losses, each term is averaged by its own weight.
  if (const Vars terms = values.builder().InputsOf(values, "add");
      !terms.empty() && values.rank() == 0 &&
      (PartsOfMean(terms[1]).sum || IsSumOverRows(terms[1]))) {
    return SumOf(MeanOf(terms[0], direction), MeanOf(terms[1], direction));
  }
  const Dim elements = Product(values.shape());
  const bool is_scalar = elements == 1;
  const Var count =
      DimValue(values.builder(), is_scalar ? Dim(kBatchSymbol) : elements, DType::kFloat64);
  const Var sum = ReduceSum(Cast(values, DType::kFloat64));
  return Ratio(is_scalar && !IsSumOverRows(values) ? sum * count : sum, count, direction);
}

Metric Perplexity(const Arg& loss) {
  Metric metric = MeanOf(loss);
  metric.finish = [mean = metric.finish](const std::vector<Tensor>& totals) {
    return std::exp(mean(totals));
  };
  return metric;
}

}  // namespace scull
