// Fits a linear layer to fixed features, under any loss. Cross-validation chooses how strongly its
// weights are held back.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "scull/estimator/trainer.h"

namespace scull {

inline constexpr int64_t kFewestProbeRows = 8;

// The rows should be in a random order.
struct ProbeData {
  int64_t rows = 0, width = 0;
  std::vector<float> features;
  std::vector<float> targets;
  Ints target_dims;                  // Of one row.
  bool targets_are_numbers = false;  // If so, they may be in any units.
};

struct LinearProbe {
  Tensor weight;  // [outputs, width]
  Tensor bias;
};

// `loss` must take sample weights. No value if there is a `rival` layer, and the fitted one is not
// clearly better on rows that it has not seen.
absl::StatusOr<std::optional<LinearProbe>> FitLinearProbe(
    ProbeData data, int64_t outputs, const std::function<Var(const LossCall&)>& loss,
    const TrainerOptions& options, const std::optional<LinearProbe>& rival);

}  // namespace scull
