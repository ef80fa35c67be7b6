// A ProgressDisplay is the hook that shows a training run on standard error.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "scull/estimator/hook.h"

namespace scull {

// A bar that is redrawn on a terminal; elsewhere a plain line every `log_steps`.
class ProgressDisplay : public Hook {
 public:
  explicit ProgressDisplay(int64_t log_steps);

  absl::Status OnStart(const Trainer& trainer, const Progress& progress) override;
  absl::Status OnStep(const Trainer& trainer, const Progress& progress) override;
  absl::Status OnEvaluation(const Evaluation& evaluation) override;
  void OnNote(const std::string& message) override;
  void OnWarning(const std::string& message) override;

  // Call before anything else is written to the terminal.
  void EraseBar();

 private:
  using Clock = std::chrono::steady_clock;

  void Show(const Progress& progress, Clock::time_point now);

  int64_t log_steps_;
  bool on_terminal_;
  bool bar_is_drawn_ = false;

  // These count from the start of this process's run, and not from step 0.
  Clock::time_point start_;
  int64_t steps_ = 0;
  int64_t examples_ = 0;
  int64_t tokens_ = 0;  // Only a language model's run counts them, and the time of their steps.
  double token_seconds_ = 0;

  // Since the last time that anything was shown.
  Clock::time_point shown_;
  double recent_loss_sum_ = 0;
  double recent_weight_ = 0;  // Examples, or trained tokens.
};

}  // namespace scull
