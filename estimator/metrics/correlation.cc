#include "scull/estimator/metrics/correlation.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace scull {
namespace {

// Measured from one of its own values first, a constant list becomes exactly 0.
std::vector<double> Centred(std::vector<double> values) {
  if (values.empty()) return values;
  const double origin = values[0];
  for (double& value : values) value -= origin;
  const double mean =
      std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  for (double& value : values) value -= mean;
  return values;
}

double Dot(const std::vector<double>& first, const std::vector<double>& second) {
  return std::inner_product(first.begin(), first.end(), second.begin(), 0.0);
}

std::vector<double> RanksOf(const std::vector<double>& values) {
  if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) return values;
  std::vector<double> sorted = values, ranks;
  std::ranges::sort(sorted);
  for (const double value : values) {
    const auto equal = std::ranges::equal_range(sorted, value);
    ranks.push_back(static_cast<double>(equal.begin() - sorted.begin()) +
                    static_cast<double>(equal.size() + 1) / 2);
  }
  return ranks;
}

}  // namespace

double Pearson(const std::vector<double>& first, const std::vector<double>& second) {
  const std::vector<double> x = Centred(first), y = Centred(second);
  const double spread = std::sqrt(Dot(x, x)) * std::sqrt(Dot(y, y));
  if (spread == 0) return std::numeric_limits<double>::quiet_NaN();
  return std::clamp(Dot(x, y) / spread, -1.0, 1.0);
}

double Spearman(const std::vector<double>& first, const std::vector<double>& second) {
  return Pearson(RanksOf(first), RanksOf(second));
}

}  // namespace scull
