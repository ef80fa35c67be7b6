// The settings of a training run.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/estimator/hook.h"
#include "scull/estimator/warm_start.h"

namespace scull {

struct BestExport {
  // One of the model's metrics, or "loss". Empty means that there is no export/best.
  std::string metric;
  // Ends training after this many periodic evaluations in a row with no better score; 0 never does.
  int64_t patience = 0;
  // A score is better only if it gains more than this.
  double min_delta = 0;
  // Also keeps that step's checkpoint, in export/best_checkpoint.
  bool checkpoint = false;
  // Decides in place of the metric, which must still be finite. `best` has no tables.
  std::function<bool(const Evaluation& candidate, const Evaluation& best)> is_better;
};

struct NamedDataset {
  std::string name;
  std::shared_ptr<const Dataset> data;
};

// What a run is, in its user's words. LoadJob fills it in. From C++ it may stay empty: the model,
// loss and optimizer are then recognised by what they compute.
struct RunDescription {
  // A run resumes only from a checkpoint with the same settings. Evaluating a checkpoint compares
  // only the one named "model" and those that start with "model.".
  std::map<std::string, std::string> settings;
  // The starts of the names of settings that act only through the training data and its
  // preprocessing. They may change as long as those two stay the same.
  std::vector<std::string> indirect;
  // UTF-8 text that each checkpoint keeps, and that is not compared.
  std::map<std::string, std::string> record;
  // Stands in for the comparison where the checkpoint is too old to hold settings.
  std::optional<std::vector<std::string>> known_changes;
  // Written to the model directory once the run has passed its checks, if it is not empty.
  std::string resolved_config;
  // What was found before the run. They join its own warnings in the result and the report.
  std::vector<std::string> warnings;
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

  // Continue a run although its model, settings or data have changed, if the weights fit.
  bool allow_changed_model = false;

  BestExport best;
  // Goes into each export, with the step and score filled in.
  ModelInfo model_info;
  std::vector<std::shared_ptr<Hook>> hooks;

  OpRegistry ops = StandardOps();
  // Not owned; must outlive the Estimator.
  FileSystem* files = &FileSystem::Default();
  PassOptions passes;

  // Also saves when this long has passed since the last save; 0 never does.
  double save_seconds = 0;
  // Checkpoints at multiples of this are made and stay, beside keep_checkpoints.
  int64_t keep_every_steps = 0;
  // Evaluated and logged whenever the main set would be. They do not choose the best model.
  std::vector<NamedDataset> eval_sets;
  // Applied when there is no checkpoint to resume, if its `from` is set.
  WarmStart warm_start;
  // The most that the whole process may take, in MiB; 0 is no limit. Batches may be split for it.
  int64_t memory_limit_mb = 0;

  // The processes that share each batch; null is Communicator::World(). Only rank 0 calls the hooks
  // and touches the model directory.
  std::shared_ptr<Communicator> ranks;
  // Batch norm takes its statistics over the rows of all ranks, and not over each one's own.
  bool sync_batch_norm = false;
  // As Hook::ShouldStop, but asked on every rank.
  std::function<bool()> should_stop;

  RunDescription description;
};

// The steps of a whole run on `data`, such as a schedule needs. No value if that is unknown.
// With accumulation, a step takes several batches.
std::optional<int64_t> TotalSteps(const RunConfig& config, const Dataset& data,
                                  int64_t batches_per_step = 1);

// The options of the Trainer that such a run uses.
TrainerOptions TrainerOptionsOf(const RunConfig& config);

// Paths in a model directory.
inline constexpr char kResolvedConfigFile[] = "config.yaml";
inline constexpr char kMetricsFile[] = "metrics.jsonl";
inline constexpr char kEventsFile[] = "events.out.tfevents.scull";
inline constexpr char kReportFile[] = "report.html";
inline constexpr char kBestCheckpointFolder[] = "export/best_checkpoint";
inline constexpr char kCheckpointsFolder[] = "checkpoints";
inline constexpr char kBestExportFolder[] = "export/best";
inline constexpr char kFinalExportFolder[] = "export/final";

}  // namespace scull
