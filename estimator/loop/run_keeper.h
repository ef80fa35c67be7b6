// A RunKeeper does the part of a run that only rank 0 does: it resumes from the model directory,
// writes the logs, checkpoints and exports, and calls the hooks about them. The train loop says
// when.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "scull/estimator/identity/run_identity.h"
#include "scull/estimator/loop/best_exporter.h"
#include "scull/estimator/loop/model_directory.h"
#include "scull/estimator/reporting/run_log.h"

namespace scull {

// Its arguments must outlive it. Resume comes first, and then Start.
class RunKeeper {
 public:
  RunKeeper(Trainer& trainer, const RunConfig& config, const WarningList& warnings)
      : trainer_(trainer), config_(config), warnings_(warnings) {}

  // Gives the trainer its checkpoint or its warm start, and refuses a directory that belongs to
  // another run. Writes nothing. Returns the checkpoint's state, if there was one.
  absl::StatusOr<CheckpointState> Resume(RunIdentity identity);
  // Makes the last checks, then locks the directory, starts the hooks and opens the logs.
  absl::Status Start(const Progress& progress, bool has_steps_left,
                     const BestExporter::Judge& judge);

  // Call it for each batch that was trained on. `start` is the position of the batch's first row.
  void Trained(const Batch& batch, int64_t start);
  // Each does nothing for a step that it has already had. `state` is the loop's own part of the
  // checkpoint, which Resume gives back.
  absl::Status LogTraining(int64_t examples, double loss, const StepResult& last);
  absl::Status Save(const CheckpointState& state);
  // Logs the evaluation and gives it to the hooks. That of the main set may make a new best export.
  absl::Status Record(const Evaluation& evaluation, const CheckpointState& state);
  absl::Status WriteReport() const;
  // The best model, if the config makes that the run's result and there is one.
  absl::StatusOr<std::optional<InferenceModel>> BestIfFinal() const;
  // Writes export/final, and the report.
  absl::Status Finish();
  // Comes after that, and adds the review of the final model to the report.
  absl::Status Review();

  double SecondsSinceSave() const;
  // These two are also safe before Resume.
  bool OutOfPatience() const { return exporter_ && exporter_->OutOfPatience(); }
  std::optional<ModelInfo> best() const { return exporter_ ? exporter_->best() : std::nullopt; }

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status StartAfresh();
  absl::Status Continue(const LatestCheckpoint& latest);
  absl::Status Lock();
  absl::Status WriteConfig() const;
  void AddSampleAnswers();
  absl::StatusOr<Checkpoint> ToCheckpoint(const CheckpointState& state) const;
  // Adds the step to an error.
  absl::Status AtStep(const absl::Status& status) const;

  Trainer& trainer_;
  const RunConfig& config_;
  const WarningList& warnings_;
  std::optional<RunIdentity> identity_;
  // How the run differs from its checkpoint, where that is allowed.
  std::vector<std::string> changes_;
  // No value before Lock, and null where the file system has no locks.
  std::optional<std::unique_ptr<FileLock>> lock_;
  bool needs_old_config_ = false;  // The newest checkpoint has no identity.
  Ints steps_found_;               // The checkpoints that Resume saw.
  std::unique_ptr<RunLog> log_;
  std::optional<BestExporter> exporter_;
  bool can_answer_ = true;  // Until RunConfig::sample_answers has failed.
  int64_t saved_step_ = 0;
  Clock::time_point saved_at_ = Clock::now();
};

}  // namespace scull
