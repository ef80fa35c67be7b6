// The rows that fixtures/make_fixtures.py stores, with their catalogue entries ready to call.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scull/operators/catalogue.h"

namespace scull {

struct FixtureRow {
  std::string kind;  // "layer", "loss", "optimizer" or "schedule".
  std::string name;
  std::string options;  // As JSON.
  TensorMap tensors;    // Named as in harness.h; "test." starts the results of the test form.

  // For layers and losses. Parameters and state have their full names.
  std::vector<Shape> shapes;
  std::vector<std::string> parameters;
  std::vector<std::string> state;
  bool smooth = true;
  // For a loss, the field of LossCall that each input is.
  std::vector<std::string> roles = {"prediction", "target", "sample_weights"};

  // Each instantiates the entry with the row's options. A loss is called as a layer is.
  absl::StatusOr<std::function<Vars(const LayerCall&)>> AsLayer() const;
  absl::StatusOr<Optimizer> AsOptimizer() const;
  absl::StatusOr<Schedule> AsSchedule() const;
};

// The rows of every family.
absl::StatusOr<std::vector<FixtureRow>> ReadFixtureRows();

}  // namespace scull
