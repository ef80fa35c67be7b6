// A TrainResult is what one call of Estimator::Train or TrainAndEvaluate returns.
#pragma once

#include "scull/estimator/metrics.h"
#include "scull/io/inference_model.h"

namespace scull {

enum class Ending : uint8_t {
  kFinished,
  kStoppedEarly,  // The best export's patience ran out.
  kInterrupted,   // By a hook: saved, but with no final evaluation or export.
};

struct TrainResult {
  Ending ending = Ending::kFinished;
  // Finished updates, and how many of them this call made.
  int64_t step = 0;
  int64_t steps_run = 0;
  // This call's last evaluation of the main set; with BestExport::is_final, the best model's.
  std::optional<Evaluation> evaluation;
  // The description of the model in export/best; it has a step and a score.
  std::optional<ModelInfo> best;
  // The last evaluation of each of RunConfig::eval_sets.
  std::map<std::string, Evaluation> named_evaluations;
  // One may say that a damaged checkpoint was skipped. Show them to the user, unless a hook does.
  std::vector<std::string> warnings;
  // With RunConfig::counts_tokens, the speed of this call's steps, if it made any.
  std::optional<double> tokens_per_second;
};

}  // namespace scull
