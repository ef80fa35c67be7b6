#include "scull/estimator/run_config.h"

#include <algorithm>
#include <limits>

namespace scull {

std::optional<int64_t> TotalSteps(const RunConfig& config, const Dataset& data,
                                  int64_t batches_per_step) {
  if (!config.epochs) return config.max_steps;
  const std::optional<int64_t> rows = data.row_count();
  if (!rows || config.batch_size < 1 || batches_per_step < 1) return std::nullopt;
  const bool has_short_batch = !config.drop_remainder && *rows % config.batch_size != 0;
  const int64_t per_epoch = *rows / config.batch_size + (has_short_batch ? 1 : 0);
  int64_t steps = 0;
  if (__builtin_mul_overflow(per_epoch, *config.epochs, &steps)) return config.max_steps;
  return std::min(steps / batches_per_step,
                  config.max_steps.value_or(std::numeric_limits<int64_t>::max()));
}

absl::StatusOr<RunConfig> ForThisRank(RunConfig config) {
  if (config.ranks == nullptr) {
    SCULL_ASSIGN_OR_RETURN(config.ranks, Communicator::World());
  }
  if (config.ranks->size() > 1 && config.threads == 0) config.threads = config.ranks->threads();
  if (config.ranks->rank() > 0) config.hooks.clear();
  return config;
}

TrainerOptions TrainerOptionsOf(const RunConfig& config, const Dataset* eval) {
  std::vector<Field> eval_fields = eval != nullptr ? eval->fields() : std::vector<Field>();
  for (const auto& [name, data] : config.eval_sets) {
    if (data) eval_fields.insert(eval_fields.end(), data->fields().begin(), data->fields().end());
  }
  return {.seed = config.seed,
          .executor = ExecutorOptionsForTraining(
              {.threads = config.threads,
               .device = config.device,
               .passes = config.passes,
               .ranks = config.ranks,
               .precision = config.precision.value_or(RunPrecision::kFloat32)}),
          .ops = config.ops,
          .sync_batch_norm = config.sync_batch_norm,
          .eval_fields = std::move(eval_fields)};
}

}  // namespace scull
