#include "scull/io/data/numbers/number_sample.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "scull/io/data/numbers/transforms.h"

namespace scull {
namespace {

// Numbers in rising order, at least one.
using Rising = std::vector<double>;

constexpr size_t kSampledInAll = size_t{1} << 23, kSmallestSample = 1024, kLargestSample = 65536;
// The share of the values at each end that may be outliers without changing a choice.
constexpr double kTail = 0.05;
// The quartiles of a normal distribution are this many deviations apart.
constexpr double kNormalQuartileRange = 1.349;
// A scaled value passes unchanged up to this size, and never reaches twice it.
constexpr double kClipStart = 4;
// Values are skewed if one tail reaches this many times as far from the median as the other does,
// and that side's quartile this many times. An exponential distribution is just short of it.
constexpr double kSkewOfTails = 4, kSkewOfQuartiles = 1.3;
// Values that are this many times their spread would keep only three of float32's digits for it.
constexpr double kFarFromZero = 1e4;

double Quantile(const Rising& values, double share) {
  return values[std::lround(share * static_cast<double>(values.size() - 1))];
}

double UsableScale(double scale) { return std::isnormal(static_cast<float>(scale)) ? scale : 1; }

// How far from the median the values are that differ from it. It may be empty.
std::vector<double> DistancesFromMedian(const Rising& values) {
  const double median = Quantile(values, 0.5);
  std::vector<double> distances;
  for (const double value : values) {
    if (value != median) distances.push_back(std::abs(value - median));
  }
  std::ranges::sort(distances);
  return distances;
}

// Where most values are equal, the quartiles are too. The spread is then the usual distance of the
// others, which is 1 for a column of 0 and 1.
double SpreadOf(const Rising& values) {
  const double quartile_range = Quantile(values, 0.75) - Quantile(values, 0.25);
  if (quartile_range > 0) return UsableScale(quartile_range / kNormalQuartileRange);
  const std::vector<double> distances = DistancesFromMedian(values);
  return distances.empty() ? 1 : UsableScale(Quantile(distances, 0.5));
}

// The logarithm that evens out strongly skewed values; no value if they are not.
std::optional<Transform> LogFor(const Rising& values) {
  const double median = Quantile(values, 0.5);
  const auto reach = [&](double share) { return std::abs(Quantile(values, share) - median); };
  const bool leans_right = reach(1 - kTail) >= reach(kTail);
  const double short_end = leans_right ? kTail : 1 - kTail;
  const double short_quartile = leans_right ? 0.25 : 0.75;
  const double near = reach(short_end), far = reach(1 - short_end);
  if (near == 0) {
    // Half of the values or more are at one end, as zeros often are. The others decide.
    const std::vector<double> distances = DistancesFromMedian(values);
    if (distances.empty() ||
        Quantile(distances, 1 - kTail) <= kSkewOfTails * Quantile(distances, 0.5))
      return std::nullopt;
    return Transform{kLogTransform, median, UsableScale(Quantile(distances, 0.25))};
  }
  if (far <= kSkewOfTails * near ||
      reach(1 - short_quartile) <= kSkewOfQuartiles * reach(short_quartile))
    return std::nullopt;
  // This scale puts the two tails equally far from the median.
  return Transform{kLogTransform, Quantile(values, short_end),
                   UsableScale(near * near / (far - near))};
}

double OriginFor(const Rising& values, double spread) {
  const double median = Quantile(values, 0.5);
  const bool fit_float32 =
      std::ranges::all_of(values, [](double value) { return static_cast<float>(value) == value; });
  return !fit_float32 && std::abs(median) > kFarFromZero * spread ? median : 0;
}

// Spreads the knots evenly over a mixture of the quantiles of the rows and those of the distinct
// values. By the rows alone, a column that is mostly 0 would have few knots among its other values.
std::vector<double> ChooseKnots(const Rising& values) {
  constexpr double kWeightOfRows = 0.5;
  Rising distinct = values;
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  if (distinct.size() <= kMostKnots) return distinct;
  std::vector<double> knots;
  int64_t next_knot = 0;
  for (size_t i = 0; i < distinct.size(); ++i) {
    const auto rows_up_to = std::ranges::upper_bound(values, distinct[i]) - values.begin();
    const double level = std::lerp(
        static_cast<double>(i + 1) / static_cast<double>(distinct.size()),
        static_cast<double>(rows_up_to) / static_cast<double>(values.size()), kWeightOfRows);
    const auto knot = static_cast<int64_t>(level * (kMostKnots - 1));
    if (knot < next_knot) continue;
    knots.push_back(distinct[i]);
    next_knot = knot + 1;
  }
  return knots;
}

}  // namespace

NumberSample::NumberSample(size_t column_count)
    : capacity_(std::clamp(kSampledInAll / column_count, kSmallestSample, kLargestSample)) {}

void NumberSample::Add(double value) {
  least_ = count_ == 0 ? value : std::min(least_, value);
  greatest_ = count_ == 0 ? value : std::max(greatest_, value);
  const double distance = value - mean_;
  mean_ += distance / static_cast<double>(++count_);
  squares_ += distance * (value - mean_);

  if (distinct_.size() <= kMostKnots) {
    const auto place = std::ranges::lower_bound(distinct_, value);
    if (place == distinct_.end() || *place != value) distinct_.insert(place, value);
  }
  // Reservoir sampling: each value so far is equally likely to be in the sample.
  if (sample_.size() < capacity_) {
    sample_.push_back(value);
  } else if (const uint64_t place = random_.Next() % count_; place < capacity_) {
    sample_[place] = value;
  }
}

double NumberSample::Deviation() const {
  return count_ > 0 ? UsableScale(std::sqrt(squares_ / static_cast<double>(count_))) : 1;
}

std::vector<double> NumberSample::Sorted() const {
  if (sample_.empty()) return {0};
  std::vector<double> values = sample_;
  std::ranges::sort(values);
  // The sample may have missed the ends.
  if (least_ < values.front()) values.insert(values.begin(), least_);
  if (greatest_ > values.back()) values.push_back(greatest_);
  return values;
}

double NumberSample::UsualRange() const {
  const Rising values = Sorted();
  return Quantile(values, 1 - kTail) - Quantile(values, kTail);
}

NumberValue NumberSample::Robust() const {
  Rising values = Sorted();
  const bool has_few_values = count_ > 0 && distinct_.size() <= kMostKnots;
  NumberValue fitted{.origin = OriginFor(values, SpreadOf(values)),
                     .knots = has_few_values ? distinct_ : ChooseKnots(values)};
  for (double& value : values) value -= fitted.origin;
  if (const std::optional<Transform> log = LogFor(values)) {
    fitted.transforms = {*log};
    for (double& value : values) value = Transformed(value, fitted.transforms);
  }
  fitted.transforms.push_back({kStandardiseTransform, Quantile(values, 0.5), SpreadOf(values)});
  fitted.transforms.push_back({kSoftClipTransform, 0, kClipStart});
  return fitted;
}

NumberValue NumberSample::Standardised() const {
  const double origin = OriginFor(Sorted(), Deviation());
  return {.origin = origin, .transforms = {{kStandardiseTransform, mean_ - origin, Deviation()}}};
}

}  // namespace scull
