// A RunConfig holds the settings of a training run. It is a plain aggregate:
//
//   RunConfig config{.model_dir = "out", .epochs = 5, .best = {"accuracy"}};
//
// Each SCULL_SETTING(type, name, default, ...) below is an ordinary member. settings/run_setting.h
// explains the rest of such a declaration. Users rely on the order of the members, so a new one
// goes at the end.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/estimator/hook.h"
#include "scull/estimator/loop/model_layout.h"
#include "scull/estimator/reporting/sample_answers.h"
#include "scull/estimator/settings/run_setting.h"
#include "scull/estimator/warm_start.h"

namespace scull {

// How a run chooses the model that it keeps in export/best.
struct BestExport {
  // One of the model's metrics, or "loss". Empty means that there is no export/best.
  SCULL_SETTING(std::string, metric, "", .key = "export.best.metric", .config_default = "loss",
                .printed = Printed::kAlways, .ranks_must_agree = true);
  // Ends training after this many periodic evaluations in a row with no better score; 0 never does.
  SCULL_SETTING(int64_t, patience, 0, .key = "export.best.patience", .least = 0,
                .printed = Printed::kAlways, .ranks_must_agree = true);
  // A score is better only if it gains more than this.
  SCULL_SETTING(double, min_delta, 0, .key = "export.best.min_delta", .least = 0,
                .printed = Printed::kNever);
  // Also keeps that step's checkpoint, in export/best_checkpoint.
  SCULL_SETTING(bool, checkpoint, false, .key = "export.best.checkpoint",
                .printed = Printed::kNever);
  // If set, this decides in place of the metric, which must still be finite. `best` has no tables.
  std::function<bool(const Evaluation& candidate, const Evaluation& best)> is_better = {};
  // The best model, and not the last step's, is the run's result: it is also written to
  // export/final, and the Estimator evaluates and predicts with it.
  SCULL_SETTING(bool, is_final, false, .key = "export.best.is_final", .printed = Printed::kNever,
                .ranks_must_agree = true);
};

struct NamedDataset {
  std::string name;
  std::shared_ptr<const Dataset> data;
};

class Reviewer;  // Opaque to users; see reporting/review.h.

// What a run is, in its user's words. LoadJob fills it in. From C++ it may stay empty: the model,
// loss and optimizer are then recognised by what they compute.
struct RunDescription {
  // A run resumes only from a checkpoint with the same settings. Evaluating a checkpoint compares
  // only the one named "model" and those that start with "model.".
  std::map<std::string, std::string> settings = {};
  // Prefixes of the settings that affect only the training data and its preprocessing. Those
  // settings may change as long as the data and the preprocessing stay the same.
  std::vector<std::string> indirect = {};
  // UTF-8 text that each checkpoint keeps, and that is not compared.
  std::map<std::string, std::string> record = {};
  // A checkpoint of release 0.1.0 holds no settings to compare. For such a checkpoint, LoadJob
  // lists here how the job differs from the run's config.yaml, and the list stands in for the
  // comparison.
  std::optional<std::vector<std::string>> known_changes = {};
  // Written to the model directory once the run has passed its checks, if it is not empty.
  std::string resolved_config = {};
  // Warnings from before the run. They join its own in the result and the report.
  std::vector<std::string> warnings = {};
  // Examines the final model for the report. May be null.
  std::shared_ptr<const Reviewer> reviewer = {};
};

struct RunConfig {
  SCULL_SETTING(std::string, model_dir, "", .key = "run.model_dir",
                .doc = "checkpoints, logs, report.html and exports; a run resumes from here",
                .config_default = "out", .is_path = true, .printed = Printed::kAlways);

  // Training needs at least one of these two, and ends at the first that it reaches. Both count
  // earlier runs too.
  SCULL_SETTING(std::optional<int64_t>, max_steps, {}, .key = "run.max_steps", .least = 1,
                .config_most = 1e15, .is_alternative = true, .ranks_must_agree = true);
  SCULL_SETTING(std::optional<int64_t>, epochs, {}, .key = "run.epochs", .doc = "or max_steps",
                .least = 1, .config_most = 1e6, .is_alternative = true, .ranks_must_agree = true);

  SCULL_SETTING(int64_t, batch_size, 32, .key = "data.batch_size", .doc = "rows in a step",
                .least = 1, .config_most = 1e9, .printed = Printed::kAlways, .is_identity = true,
                .ranks_must_agree = true);
  // The rows in a batch of evaluation or prediction; by default batch_size.
  SCULL_SETTING(std::optional<int64_t>, eval_batch_size, {}, .least = 1, .ranks_must_agree = true);
  SCULL_SETTING(bool, shuffle, true, .key = "data.shuffle", .doc = "a new order in each epoch",
                .printed = Printed::kAlways, .is_identity = true);
  // Leaves out the last batch of each epoch if it is short.
  SCULL_SETTING(bool, drop_remainder, false, .printed = Printed::kAlways, .is_identity = true,
                .ranks_must_agree = true);
  // Keys the first weights, the data's order and every other random value.
  SCULL_SETTING(int64_t, seed, 0, .key = "run.seed",
                .doc = "keys the weights, the order and dropout", .config_least = 0,
                .printed = Printed::kAlways, .is_identity = true);

  SCULL_SETTING(int, threads, 0, .key = "run.threads",
                .doc = "0 is one for each CPU; results do not depend on it", .least = 0,
                .most = kMostThreads, .printed = Printed::kAlways);
  SCULL_SETTING(std::string, device, "cpu", .key = "run.device",
                .doc = "'scull devices' lists them", .is_device = true,
                .printed = Printed::kAlways);

  // The steps between two lines of the log, two checkpoints and two evaluations. Each also happens
  // when training ends, and 0 means only then.
  SCULL_SETTING(int64_t, log_steps, 100, .key = "run.log_steps",
                .doc = "this and the next two also happen at the end", .least = 0,
                .printed = Printed::kAlways, .ranks_must_agree = true);
  SCULL_SETTING(int64_t, save_steps, 1000, .key = "run.save_steps", .least = 0,
                .printed = Printed::kAlways, .ranks_must_agree = true);
  SCULL_SETTING(int64_t, eval_steps, 1000, .key = "run.eval_steps", .least = 0,
                .printed = Printed::kAlways, .ranks_must_agree = true);
  // How many of the newest checkpoints stay.
  SCULL_SETTING(int, keep_checkpoints, 3, .key = "run.keep_checkpoints", .doc = "0 keeps all",
                .least = 0, .config_most = 1e6, .printed = Printed::kAlways);
  // Continues a run although its model, settings or data have changed, if the weights fit.
  SCULL_SETTING(bool, allow_changed_model, false, .key = "run.allow_changed_model",
                .printed = Printed::kNever);

  BestExport best = {};
  // Goes into each export, with the step and score filled in.
  ModelInfo model_info = {};
  std::vector<std::shared_ptr<Hook>> hooks = {};
  OpRegistry ops = StandardOps();
  // Not owned; must outlive the Estimator.
  FileSystem* files = &FileSystem::Default();
  PassOptions passes = {};
  SCULL_SETTING_AT(passes.winograd, .key = "run.winograd", .printed = Printed::kNever);

  // The time counts from the last checkpoint, whatever caused that one.
  SCULL_SETTING(double, save_seconds, 0, .key = "run.save_seconds",
                .doc = "also save this often; 0 never", .least = 0);
  // Checkpoints at multiples of this are made and stay, beside keep_checkpoints.
  SCULL_SETTING(int64_t, keep_every_steps, 0, .key = "run.keep_every_steps",
                .doc = "checkpoints to keep for good; 0 none", .least = 0,
                .ranks_must_agree = true);
  // Checkpoints hold frozen imported weights too, and so do not need the imported file.
  SCULL_SETTING(bool, whole_checkpoints, false, .key = "run.whole_checkpoints",
                .printed = Printed::kNever);
  // These are evaluated and logged whenever the main set would be. They do not choose the best
  // model.
  std::vector<NamedDataset> eval_sets = {};
  // It is applied when there is no checkpoint to resume, if its `from` is set.
  WarmStart warm_start = {};
  // The most that the whole process may take, in MiB.
  SCULL_SETTING(int64_t, memory_limit_mb, 0, .key = "run.memory_limit_mb",
                .doc = "met by recomputing, or splitting batches; 0 is none", .least = 0);

  // The processes that share each batch; null is Communicator::World(). Only rank 0 calls the hooks
  // and touches the model directory.
  std::shared_ptr<Communicator> ranks = {};
  // Batch norm takes its statistics over the rows of all ranks, and not over each one's own.
  SCULL_SETTING(bool, sync_batch_norm, false, .key = "run.sync_batch_norm",
                .printed = Printed::kNever);
  // If set, it stops the run as Hook::ShouldStop does, but it is asked on every rank.
  std::function<bool()> should_stop = {};

  RunDescription description = {};

  // What the run computes in; docs/reference/precision.md explains it. If it is not set, it is what
  // the newest checkpoint in model_dir was trained in, or else float32.
  SCULL_SETTING(std::optional<RunPrecision>, precision, {}, .key = "run.precision",
                .doc = "float32, or bfloat16 for speed and memory", .ranks_must_agree = true);

  // If set, rank 0 calls it before the first step of a run that has no warm start, so that it can
  // give some weights better first values. It returns a note for the user.
  std::function<absl::StatusOr<std::string>(Trainer& trainer, const RunConfig& config)> fit_first =
      {};
  // Evaluates once before the first step too, so that a pretrained model stays the best if training
  // only harms it. It does nothing if eval_steps is 0.
  bool evaluates_first = false;

  // For a language model, whose batches CountTokens can read. The logged loss is then a mean over
  // trained tokens, and comes with the perplexity and the tokens read in a second.
  bool counts_tokens = false;
  // If set, rank 0 calls it after each evaluation of the main set, for the report. If it fails, the
  // run only warns.
  std::function<absl::StatusOr<std::vector<SampleAnswer>>(const Trainer& trainer,
                                                          const RunConfig& config)>
      sample_answers = {};
};

// The steps of a whole run on `data`, such as a schedule needs. No value if that is unknown.
// With accumulation, a step takes several batches.
std::optional<int64_t> TotalSteps(const RunConfig& config, const Dataset& data,
                                  int64_t batches_per_step = 1);

// The config as this rank runs it: with its communicator and threads, and hooks only on rank 0.
absl::StatusOr<RunConfig> ForThisRank(RunConfig config);

// The options of the Trainer that such a run uses.
// Its eval_fields are those of `eval`, if that is given, and of the config's evaluation sets.
TrainerOptions TrainerOptionsOf(const RunConfig& config, const Dataset* eval = nullptr);

}  // namespace scull
