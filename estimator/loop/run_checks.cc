#include "scull/estimator/loop/run_checks.h"

#include <set>

namespace scull {

absl::Status CheckRunConfig(const RunConfig& config, bool evaluates) {
  if (!config.max_steps && !config.epochs) return InvalidArgument("set max_steps or epochs");
  struct Bound {
    const char* name;
    int64_t value;
    int64_t least;
  };
  for (const auto& [name, value, least] :
       {Bound{"max_steps", config.max_steps.value_or(1), 1},
        Bound{"epochs", config.epochs.value_or(1), 1}, Bound{"batch_size", config.batch_size, 1},
        Bound{"eval_batch_size", config.eval_batch_size.value_or(1), 1},
        Bound{"log_steps", config.log_steps, 0}, Bound{"save_steps", config.save_steps, 0},
        Bound{"eval_steps", config.eval_steps, 0},
        Bound{"keep_checkpoints", config.keep_checkpoints, 0},
        Bound{"keep_every_steps", config.keep_every_steps, 0},
        Bound{"memory_limit_mb", config.memory_limit_mb, 0},
        Bound{"patience", config.best.patience, 0}}) {
    if (value < least)
      return InvalidArgument(name, " is ", value, ", expected ", least, " or more");
  }
  if (!config.best.metric.empty() && !evaluates) {
    return InvalidArgument("choosing the best model by '", config.best.metric,
                           "' needs evaluation data");
  }
  if (config.best.patience > 0 && (config.best.metric.empty() || config.eval_steps == 0)) {
    return InvalidArgument("patience needs a metric for the best model, and eval_steps above 0");
  }
  if (!(config.save_seconds >= 0) || !(config.best.min_delta >= 0))
    return InvalidArgument("save_seconds and min_delta must be 0 or more");
  if (config.best.metric.empty() && (config.best.is_better || config.best.checkpoint))
    return InvalidArgument("keeping the best model needs a metric");
  std::set<std::string> names = {""};
  for (const auto& [name, data] : config.eval_sets) {
    if (data == nullptr || !names.insert(name).second)
      return InvalidArgument("the evaluation set '", name, "' needs data, and a name of its own");
  }
  for (const auto& hook : config.hooks) {
    if (hook == nullptr) return InvalidArgument("a hook is null");
  }
  return absl::OkStatus();
}

}  // namespace scull
