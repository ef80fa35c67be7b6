// A Version is one load of a served model. A request keeps the version that was current when it
// came, and uses nothing else, so it can never mix two models.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "scull/estimator/predictions/prediction_table.h"
#include "scull/estimator/serving/models/writer.h"
#include "scull/estimator/serving/options.h"

namespace scull::serving {

// The most rows in a batch of several requests. A large model gains little from more, and its
// requests would wait longer.
inline constexpr int64_t kRowsInBatch = 16, kRowsInQuickBatch = 64;

// It either predicts or writes text.
struct Version {
  int64_t number = 0;           // From 1.
  int64_t loaded_at = 0;        // In seconds since 1970.
  std::optional<int64_t> step;  // Of the training run that exported it.

  std::optional<Predictor> predictor;
  std::optional<PredictionTable> table;
  // Up to this many rows take so little time that the listener's thread may predict them itself.
  int64_t quick_rows = 0;
  bool reads_images = false;

  std::unique_ptr<Writer> writer;
};

// Loads an export or a model to import, and warms it. Warming ends early if `should_stop` is true.
absl::StatusOr<Version> LoadVersion(const std::string& path, const ServerOptions& options,
                                    Counters& counters, const std::function<bool()>& should_stop);

}  // namespace scull::serving
