// The settings of a training run.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/estimator/hook.h"

namespace scull {

struct BestExport {
  // One of the model's metrics, or "loss". Empty means that there is no export/best.
  std::string metric;
  // Ends training after this many periodic evaluations in a row with no better score; 0 never does.
  int64_t patience = 0;
};

struct RunConfig {
  std::string model_dir;

  // Training needs at least one, and ends at the first reached. Both count earlier runs too.
  std::optional<int64_t> max_steps;
  std::optional<int64_t> epochs;

  int64_t batch_size = 32;
  // For evaluation and prediction; by default batch_size.
  std::optional<int64_t> eval_batch_size;
  bool shuffle = true;
  bool drop_remainder = false;
  // Keys the first weights, the data's order and every other random value.
  int64_t seed = 0;

  // 0 is DefaultThreadCount().
  int threads = 0;
  std::string device = "cpu";

  // Each also happens when training ends; 0 means only then.
  int64_t log_steps = 100;
  int64_t save_steps = 1000;
  int64_t eval_steps = 1000;
  // 0 keeps all.
  int keep_checkpoints = 3;

  // Resume even though the model's ops have changed, as long as its state still fits.
  bool allow_changed_model = false;

  BestExport best;
  // Goes into each export, with the step and score filled in.
  ModelInfo model_info;
  std::vector<std::shared_ptr<Hook>> hooks;

  OpRegistry ops = StandardOps();
  // Not owned; must outlive the Estimator.
  FileSystem* files = &FileSystem::Default();
  PassOptions passes;
};

// The steps of a whole run on `data`, such as a schedule needs. No value if that is unknown.
// With accumulation, a step takes several batches.
std::optional<int64_t> TotalSteps(const RunConfig& config, const Dataset& data,
                                  int64_t batches_per_step = 1);

// The options of the Trainer that such a run uses.
TrainerOptions TrainerOptionsOf(const RunConfig& config);

// Paths in a model directory.
inline constexpr char kMetricsFile[] = "metrics.jsonl";
inline constexpr char kCheckpointsFolder[] = "checkpoints";
inline constexpr char kBestExportFolder[] = "export/best";
inline constexpr char kFinalExportFolder[] = "export/final";

}  // namespace scull
