#include "scull/tools/conform/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "scull/tools/conform/results.h"

namespace scull {
namespace {

using Doubles = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// This nudge is large, so that a step, as in floor or at a tie, does not pass for a steep slope.
constexpr double kSlopeNudge = 0x1p-7;
constexpr int kNudgedRuns = 4;
// For kBuildsUp: a result may be off by this many times its spread, and an update by this share.
constexpr double kSpreads = 16, kShareOfUpdate = 0.01;
// A result that spreads by this share of itself is only rounding, such as the gradient of a bias
// before batch norm.
constexpr double kShareOfNoise = 0.1;

double ToleranceOf(DType dtype) {
  if (!IsFloat(dtype)) return 0;
  return dtype == DType::kFloat32 ? kFloat32Rounding : kFloat64Rounding;
}

// A GPU may flush what is smaller to 0.
double LeastNormal(DType dtype) {
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::min()
                                  : std::numeric_limits<double>::min();
}

double Magnitude(double value) { return std::isfinite(value) ? std::abs(value) : 0; }

Doubles Magnitudes(Doubles values) {
  std::ranges::transform(values, values.begin(), Magnitude);
  return values;
}

double Mean(const Doubles& values) {
  double mean = 0;
  for (const double value : values) mean += value / static_cast<double>(values.size());
  return mean;
}

double Largest(const Doubles& values) { return std::ranges::max(values); }

Doubles Distances(const Tensor& actual, const Tensor& expected) {
  Doubles distances = DoublesOf(expected);
  const Doubles got = DoublesOf(actual);
  const size_t width = SizeOf(expected.dtype());
  for (size_t i = 0; i < got.size(); ++i) {
    const double wanted = distances[i], distance = std::abs(got[i] - wanted);
    if (!IsFloat(expected.dtype())) {  // A double does not hold every int64.
      distances[i] =
          std::memcmp(actual.bytes() + i * width, expected.bytes() + i * width, width) != 0;
    } else if (std::isnan(distance)) {
      distances[i] = got[i] == wanted || (std::isnan(got[i]) && std::isnan(wanted)) ? 0 : kInfinity;
    } else {
      distances[i] = distance <= LeastNormal(expected.dtype()) ? 0 : distance;
    }
  }
  return distances;
}

std::string Spell(const Tensor& tensor, size_t at) {
  if (tensor.dtype() == DType::kBool) return Text(static_cast<int>(tensor.bytes()[at]));
  return VisitDType(tensor.dtype(), [&]<typename T>(T) { return Text(tensor.data<T>()[at]); });
}

Ints IndexOf(const Ints& dims, int64_t at) {
  Ints index(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; at /= dims[axis]) index[axis] = at % dims[axis];
  return index;
}

class Comparer {
 public:
  Comparer(const TensorMap& expected, Closeness rule, const TensorMap& values, const CpuRun& cpu)
      : expected_(expected), rule_(rule), values_(values), cpu_(cpu) {}

  void Add(const std::string& name, const Tensor& actual) {
    const Tensor& wanted = expected_.at(name);
    if (actual == wanted) return;
    double tolerance = rule_ == Closeness::kExact ? 0 : ToleranceOf(wanted.dtype());
    if (rule_ == Closeness::kMixed && tolerance > 0) tolerance = kBFloat16Rounding;
    const Doubles distances = Distances(actual, wanted);
    Doubles sizes = Magnitudes(DoublesOf(wanted));
    Doubles errors = Errors(actual, wanted, distances, sizes);
    if (Largest(errors) > tolerance && rule_ == Closeness::kBuildsUp) {
      if (const std::optional<size_t> at = BeyondSpread(name, distances)) Blame(name, actual, *at);
      return;
    }
    if (Largest(errors) > tolerance && tolerance > 0) {
      const Doubles& spread = Spread(name);
      for (size_t i = 0; i < sizes.size(); ++i)
        sizes[i] = std::max(sizes[i], spread[i] / kSlopeNudge);
      errors = Errors(actual, wanted, distances, sizes);
    }
    comparison_.largest_error = std::max(comparison_.largest_error, Largest(errors));
    const auto wrong =
        std::ranges::find_if(errors, [&](double error) { return error > tolerance; });
    if (wrong != errors.end()) Blame(name, actual, wrong - errors.begin());
  }

  const Comparison& comparison() const { return comparison_; }

 private:
  Doubles Errors(const Tensor& actual, const Tensor& wanted, Doubles errors,
                 const Doubles& sizes) const {
    const double mean = Mean(sizes);
    for (int64_t i = 0; i < wanted.size(); ++i) {
      if (errors[i] == 0) continue;
      const bool other_mask =
          rule_ == Closeness::kMasked && (actual.At(i) == 0 || wanted.At(i) == 0);
      errors[i] =
          !IsFloat(wanted.dtype()) || other_mask ? kInfinity : errors[i] / (sizes[i] + mean);
    }
    return errors;
  }

  void Blame(const std::string& name, const Tensor& actual, size_t at) {
    if (comparison_.mismatch) return;
    comparison_.mismatch = {name, IndexOf(actual.dims(), static_cast<int64_t>(at)),
                            Spell(expected_.at(name), at), Spell(actual, at)};
  }

  // Null unless `name` is float state after a run of many ops.
  const Tensor* Before(const std::string& name, const TensorMap& values) const {
    constexpr std::string_view kNext = "next.";
    if (rule_ != Closeness::kBuildsUp || !name.starts_with(kNext)) return nullptr;
    const auto before = values.find(name.substr(kNext.size()));
    return before != values.end() && IsFloat(before->second.dtype()) ? &before->second : nullptr;
  }

  // The result itself, or for such state its update.
  Doubles Effect(const std::string& name, const TensorMap& results, const TensorMap& values) const {
    Doubles effect = DoublesOf(results.at(name));
    if (const Tensor* before = Before(name, values))
      std::ranges::transform(effect, DoublesOf(*before), effect.begin(), std::minus());
    return effect;
  }

  // How far each element's effect moves when the operands are nudged. Nudges come in opposite
  // pairs, so that a tie which rounding could flip does flip in one of them.
  const Doubles& Spread(const std::string& name) {
    if (!spreads_.empty()) return spreads_.at(name);
    for (const auto& [result, tensor] : expected_) spreads_[result].resize(tensor.size());
    const double share = rule_ == Closeness::kBuildsUp ? kFloat32Rounding : kSlopeNudge;
    for (int run = 0; run < kNudgedRuns; ++run) {
      const TensorMap nudged = Nudged(values_, run % 2 == 0 ? share : -share, run / 2);
      const absl::StatusOr<TensorMap> results = cpu_(nudged);
      if (!results.ok()) continue;  // A check has refused the nudged values.
      for (auto& [result, spread] : spreads_) {
        const Doubles from = Effect(result, expected_, values_),
                      to = Effect(result, *results, nudged);
        for (size_t i = 0; i < spread.size(); ++i)
          spread[i] = std::max(spread[i], Magnitude(to[i] - from[i]));
      }
    }
    return spreads_.at(name);
  }

  // The farthest element, if the mean or the largest distance is more than rounding explains.
  std::optional<size_t> BeyondSpread(const std::string& name, const Doubles& distances) {
    const size_t farthest = std::ranges::max_element(distances) - distances.begin();
    if (std::isinf(distances[farthest])) return farthest;
    const Tensor& wanted = expected_.at(name);
    const Doubles& spread = Spread(name);
    const Doubles sizes = Magnitudes(DoublesOf(wanted));
    const Doubles effect = Magnitudes(Effect(name, expected_, values_));
    if (Mean(spread) > kShareOfNoise * Mean(effect)) return std::nullopt;
    const double share = Before(name, values_) != nullptr ? kShareOfUpdate : 0;
    for (const auto measure : {Mean, Largest}) {
      if (measure(distances) > ToleranceOf(wanted.dtype()) * measure(sizes) +
                                   kSpreads * measure(spread) + share * measure(effect)) {
        return farthest;
      }
    }
    return std::nullopt;
  }

  const TensorMap& expected_;
  const Closeness rule_;
  const TensorMap& values_;
  const CpuRun& cpu_;
  std::map<std::string, Doubles> spreads_;
  Comparison comparison_;
};

}  // namespace

TensorMap Nudged(TensorMap values, double share, int seed) {
  std::mt19937 random(seed);
  for (auto& [name, tensor] : values) {
    if (!IsFloat(tensor.dtype())) continue;
    Doubles moved = DoublesOf(tensor);
    for (double& value : moved) {
      const double factor = random() % 2 == 0 ? 1 + share : 1 - share;
      if (value != std::floor(value)) value *= factor;
    }
    tensor = TensorOf(tensor.dims(), moved, tensor.dtype());
  }
  return values;
}

Closeness ClosenessFor(const std::string& op_type) {
  if (op_type == "hash_to_uniform") return Closeness::kExact;
  return op_type == "dropout" ? Closeness::kMasked : Closeness::kRounded;
}

Comparison Compare(const TensorMap& actual, const TensorMap& expected, Closeness rule,
                   const TensorMap& values, const CpuRun& cpu) {
  Comparer comparer(expected, rule, values, cpu);
  for (const auto& [name, tensor] : actual) comparer.Add(name, tensor);
  return comparer.comparison();
}

}  // namespace scull
