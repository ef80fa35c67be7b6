// OpenCalibration opens all that `scull quantize` reads: a model, some of its real inputs, and a
// config.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/tools/support/loading.h"

namespace scull {

struct Calibration {
  InferenceModel model;  // With only --signature, if that is given.
  std::vector<TensorMap> batches;
  std::optional<Job> job;  // To evaluate with.
};

// Draws `rows` rows from `data`, the same on every run. `data` and `eval_config` may be empty.
absl::StatusOr<Calibration> OpenCalibration(const Arguments& arguments, const std::string& data,
                                            const std::string& eval_config, int64_t rows);

}  // namespace scull
