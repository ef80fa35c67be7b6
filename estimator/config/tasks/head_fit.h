// Fits a model's new last layer to the features that its pretrained layers give, before they train.
//
// A layer that starts at random sends large, meaningless gradients into the pretrained weights. On
// little data they never recover, and the model ends up worse than a linear one on frozen features.
// A pretrained last layer may have the right shape but other units or another meaning, so it is
// replaced if a fitted one is clearly better.
#pragma once

#include <string>

#include "scull/estimator/config/model/objective.h"
#include "scull/estimator/run_config.h"

namespace scull {

struct HeadFit {
  // As RunConfig::fit_first. It leaves the layer alone if the loss does not read its output
  // directly.
  absl::StatusOr<std::string> operator()(Trainer& trainer, const RunConfig& config) const;

  ModelFunction model;
  std::string layer;  // A linear one.
  ConfiguredLoss loss;
  std::shared_ptr<const Preprocessing> preprocessing;  // May be null.
  DatasetPtr train;
  bool is_pretrained = false;  // Whether `layer` is.
};

}  // namespace scull
