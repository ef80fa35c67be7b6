#include "scull/estimator/memory_limit.h"

#include <algorithm>
#include <cmath>

#include "scull/estimator/split_step.h"
#include "scull/io/prefetch.h"

namespace scull {
namespace {

constexpr double kMegabyte = 1 << 20;
// For Scull's code, its plans, and a window of streamed rows.
constexpr double kProcessBytes = 64 * kMegabyte;

int64_t PartOf(int64_t rows, int64_t parts) { return (rows + parts - 1) / parts; }

double StateBytes(const Program& program) {
  double bytes = 0;
  for (const VarDesc& var : program.VarsOfKind(VarKind::kState))
    bytes += static_cast<double>(ElementCount(ToInts(var.type.shape)) * SizeOf(var.type.dtype));
  return bytes;
}

absl::StatusOr<double> ArenaBytes(const Executor& executor, const BuiltModel& model,
                                  const TensorMap& example, int64_t rows) {
  TensorMap feeds;
  for (const VarDesc& input : model.main.VarsOfKind(VarKind::kInput)) {
    if (!example.contains(input.name)) continue;
    Ints dims = example.at(input.name).dims();
    dims[0] = rows;
    static constexpr int64_t kNeverRead = 0;
    SCULL_ASSIGN_OR_RETURN(feeds[input.name], Tensor::Borrow(input.type.dtype, dims, &kNeverRead));
  }
  FeedRowOffset(model.main, 0, feeds);
  SCULL_ASSIGN_OR_RETURN(const PlanSummary plan,
                         executor.Compile(model.main, feeds, model.fetches));
  return static_cast<double>(plan.arena_bytes);
}

absl::StatusOr<double> NeededBytes(const ModelFunction& model, const RunConfig& config,
                                   const Dataset& data, const TensorMap& example, int64_t parts) {
  TrainerOptions options = TrainerOptionsOf(config);
  options.batch_parts = parts;
  SCULL_ASSIGN_OR_RETURN(const BuiltModel train,
                         BuildModel(model, data.fields(), Mode::kTrain, options));
  SCULL_ASSIGN_OR_RETURN(const BuiltModel eval,
                         BuildModel(model, data.fields(), Mode::kEval, options));
  const Executor executor(options.executor);
  const int64_t pieces = parts * (config.ranks != nullptr ? config.ranks->size() : 1);
  const int64_t eval_rows = PartOf(config.eval_batch_size.value_or(config.batch_size), pieces);
  SCULL_ASSIGN_OR_RETURN(const double training,
                         ArenaBytes(executor, train, example, PartOf(config.batch_size, pieces)));
  SCULL_ASSIGN_OR_RETURN(const double evaluating, ArenaBytes(executor, eval, example, eval_rows));
  double batch = 0;
  for (const auto& [name, row] : example)
    batch += static_cast<double>(row.byte_size()) * static_cast<double>(config.batch_size);
  // Resuming holds the first state beside the checkpoint's. Evaluation packs a copy of the weights,
  // and an imported model keeps one. Beside those read ahead, one batch is in use and one waits.
  const double state = StateBytes(train.main), weights = StateBytes(eval.main);
  const double ahead =
      std::max(2 * batch, std::min(kPrefetchBatches * batch, kPrefetchBytes + batch));
  return kProcessBytes + state + weights + ahead + 2 * batch +
         std::max(state, weights + std::max(training, evaluating));
}

}  // namespace

absl::StatusOr<int64_t> BatchPartsFor(const ModelFunction& model, const RunConfig& config,
                                      const Dataset& train) {
  if (config.memory_limit_mb == 0) return 1;
  SCULL_ASSIGN_OR_RETURN(const auto batches, train.Open({.batch_size = 1}));
  SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> first, batches->Next());
  if (!first) return InvalidArgument("the training data has no rows");
  double least = HUGE_VAL;
  for (int64_t parts = 1;; parts = std::min(2 * parts, config.batch_size)) {
    SCULL_ASSIGN_OR_RETURN(const double bytes,
                           NeededBytes(model, config, train, first->tensors, parts));
    least = std::min(least, std::ceil(bytes / kMegabyte));
    if (least <= static_cast<double>(config.memory_limit_mb)) return parts;
    if (parts == config.batch_size) break;
  }
  return absl::ResourceExhaustedError(Text("memory_limit_mb is ", config.memory_limit_mb,
                                           ", but training needs ", static_cast<int64_t>(least),
                                           " however its batches are split"));
}

}  // namespace scull
