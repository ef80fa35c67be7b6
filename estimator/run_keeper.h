// Internal. A run's model directory and hooks: all that only rank 0 does.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "scull/estimator/best_exporter.h"
#include "scull/estimator/run_log.h"

namespace scull {

// The train loop's own part of a checkpoint's state.
using LoopState = std::map<std::string, std::string>;

// Its arguments must outlive it. Resume comes first, and then Start.
class RunKeeper {
 public:
  RunKeeper(Trainer& trainer, const RunConfig& config) : trainer_(trainer), config_(config) {}

  // Locks the directory, and gives the trainer its checkpoint or its warm start. Returns the
  // checkpoint's state, if there was one.
  absl::StatusOr<LoopState> Resume();
  // Proves that the directory takes files, opens the logs and starts the hooks.
  absl::Status Start(const Progress& progress);

  // Each does nothing for a step that it has already had.
  absl::Status LogTraining(int64_t examples, double loss, const StepResult& last);
  absl::Status Save(const LoopState& state);
  // Logs it, and offers the main set's to the best export.
  absl::Status Record(const Evaluation& evaluation, const LoopState& state);
  absl::Status WriteReport() const;
  // Writes export/final.
  absl::Status Finish();

  double SecondsSinceSave() const;
  // These two are also safe before Resume.
  bool OutOfPatience() const { return exporter_ && exporter_->OutOfPatience(); }
  std::optional<ModelInfo> best() const { return exporter_ ? exporter_->best() : std::nullopt; }

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status StartAfresh();
  absl::StatusOr<Checkpoint> ToCheckpoint(const LoopState& state) const;
  absl::Status AtStep(const absl::Status& status) const;

  Trainer& trainer_;
  const RunConfig& config_;
  std::unique_ptr<FileLock> lock_;
  std::unique_ptr<RunLog> log_;
  std::optional<BestExporter> exporter_;
  int64_t saved_step_ = 0;
  Clock::time_point saved_at_ = Clock::now();
};

}  // namespace scull
