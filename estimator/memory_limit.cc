#include "scull/estimator/memory_limit.h"

#include <algorithm>
#include <cmath>

#include "scull/estimator/model_directory.h"
#include "scull/estimator/split_step.h"
#include "scull/executor/plan.h"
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

struct Working {
  double arena = 0;
  double packed = 0;  // Weights, at up to four times their own size, and the room to pack them.
};

// The least cannot be avoided. The most is reached if the evaluations pack the weights in two ways,
// as they may for a short last batch.
struct Need {
  double least = HUGE_VAL, most = HUGE_VAL;
};

absl::StatusOr<Working> WorkingBytes(const ExecutorOptions& options, const BuiltModel& model,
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
  SCULL_ASSIGN_OR_RETURN(const auto device, OpenDevice(options.device));
  SCULL_ASSIGN_OR_RETURN(const Plan plan,
                         CompilePlan(model.main, feeds, model.fetches, *device, options,
                                     Executor(options, device).threads()));
  size_t packed = plan.preparation == nullptr ? 0 : plan.preparation->summary.arena_bytes;
  for (const External& external : plan.externals) {
    if (external.kind == Buffer::Kind::kDerived)
      packed += ElementCount(external.dims) * SizeOf(external.dtype);
  }
  return Working{static_cast<double>(plan.summary.arena_bytes), static_cast<double>(packed)};
}

absl::StatusOr<Need> NeededMegabytes(const ModelFunction& model, const RunConfig& config,
                                     const Dataset& data, const TensorMap& example, int64_t parts) {
  TrainerOptions options = TrainerOptionsOf(config);
  options.batch_parts = parts;
  SCULL_ASSIGN_OR_RETURN(const BuiltModel train,
                         BuildModel(model, data.fields(), Mode::kTrain, options));
  SCULL_ASSIGN_OR_RETURN(const BuiltModel eval,
                         BuildModel(model, data.fields(), Mode::kEval, options));

  const int64_t pieces = parts * (config.ranks != nullptr ? config.ranks->size() : 1);
  const int64_t eval_rows = PartOf(config.eval_batch_size.value_or(config.batch_size), pieces);
  SCULL_ASSIGN_OR_RETURN(const Working training, WorkingBytes(options.executor, train, example,
                                                              PartOf(config.batch_size, pieces)));
  SCULL_ASSIGN_OR_RETURN(const Working evaluating,
                         WorkingBytes(options.executor, eval, example, eval_rows));
  double batch = 0;
  for (const auto& [name, row] : example)
    batch += static_cast<double>(row.byte_size()) * static_cast<double>(config.batch_size);
  // Resuming holds the first state beside the checkpoint's. Evaluation packs a copy of the weights,
  // and an imported model keeps one. Beside those read ahead, one batch is in use and one waits.
  const double state = StateBytes(train.main), weights = StateBytes(eval.main);
  const double ahead =
      std::max(2 * batch, std::min(kPrefetchBatches * batch, kPrefetchBytes + batch));
  const auto total = [&](double packed) {
    const double working = weights + packed + std::max(training.arena, evaluating.arena);
    return std::ceil(
        (kProcessBytes + state + weights + ahead + 2 * batch + std::max(state, working)) /
        kMegabyte);
  };
  return Need{total(0), total(training.packed + evaluating.packed +
                              std::min(training.arena, evaluating.arena))};
}

}  // namespace

absl::StatusOr<int64_t> BatchPartsFor(const ModelFunction& model, const RunConfig& config,
                                      const Dataset& train) {
  if (config.memory_limit_mb == 0) return 1;
  SCULL_ASSIGN_OR_RETURN(const auto batches, train.Open({.batch_size = 1}));
  SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> first, batches->Next());
  if (!first) return InvalidArgument("the training data has no rows");
  const auto limit = static_cast<double>(config.memory_limit_mb);
  Need smallest;
  int64_t fitting = 0;  // The fewest parts whose least fits.
  for (int64_t parts = 1;; parts = std::min(2 * parts, config.batch_size)) {
    SCULL_ASSIGN_OR_RETURN(const Need need,
                           NeededMegabytes(model, config, train, first->tensors, parts));
    if (need.most <= limit) return parts;
    if (fitting == 0 && need.least <= limit) {
      fitting = parts;
      smallest.most = need.most;
    }
    smallest.least = std::min(smallest.least, need.least);
    if (parts == config.batch_size) break;
  }
  if (fitting == 0) {
    return absl::ResourceExhaustedError(
        Text("memory_limit_mb is ", config.memory_limit_mb, ", but training needs ",
             static_cast<int64_t>(smallest.least), " however its batches are split"));
  }
  Warn(config, Text("memory_limit_mb is ", config.memory_limit_mb,
                    ", but evaluation may take up to ", static_cast<int64_t>(smallest.most)));
  return fitting;
}

}  // namespace scull
