// An Objective is a config's `loss` and `metrics` sections once they are read: each entry is a
// function from the catalogue, with the names of the values that it compares.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "scull/estimator/config/context.h"

namespace scull {

inline constexpr char kCrossEntropy[] = "softmax_cross_entropy";
inline constexpr char kSigmoidCrossEntropy[] = "sigmoid_cross_entropy";

// Whether a loss of this type, given in lower case, judges each output as a yes or a no.
inline bool IsBinaryLoss(const std::string& type) {
  return type == kSigmoidCrossEntropy || type == "binary_cross_entropy";
}

// The keys of a loss or a metric that say what it compares.
struct Binding {
  SCULL_OPTIONS((std::string, name, "", ""), (std::string, output, kMainOutput, ""),
                (std::string, target, "", ""));
};

struct LossSettings {
  SCULL_OPTIONS((double, weight, 1, ""), (std::string, sample_weights, "", ""),
                (bool, train_only, false, ""));
};

struct ConfiguredLoss : Binding, LossSettings {
  std::string type, where;
  std::function<Var(const LossCall&)> call;
  std::optional<int64_t> class_axis;  // Set if the output is known to be a score for each class.
  int64_t ignore_index = -100;
  std::optional<int64_t> blank;  // Set for CTC.
  // If the output has a yes or no for each of a table's tags, how many there are; otherwise 0.
  int64_t tag_count = 0;
};

struct ConfiguredMetric : Binding {
  std::string where;
  std::function<Metric(const MetricCall&)> call;
  bool needs_no_target = false;
};

struct Objective {
  // Empty if the network brings its own.
  std::vector<ConfiguredLoss> losses;
  std::vector<ConfiguredMetric> metrics;
};

// The network must know, before it is read, which of its values these sections name.
absl::Status CollectNamedValues(ConfigNode& config, ConfigContext& context);

absl::StatusOr<Objective> ReadObjective(ConfigNode& config, const Network& network,
                                        ConfigContext& context);

}  // namespace scull
