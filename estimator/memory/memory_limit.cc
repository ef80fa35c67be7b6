#include "scull/estimator/memory/memory_limit.h"

#include <algorithm>
#include <cmath>

#include "scull/estimator/loop/model_directory.h"
#include "scull/estimator/memory/process_memory.h"
#include "scull/estimator/step/row_independence.h"
#include "scull/estimator/step/team.h"

namespace scull {
namespace {

int64_t Megabytes(double bytes) { return static_cast<int64_t>(std::ceil(bytes / kMegabyte)); }

// Why training and evaluation cannot take a batch in parts; "" for one that can.
struct Obstacles {
  std::string training, evaluation;
};

absl::StatusOr<Obstacles> FindObstacles(const ModelFunction& model, const RunConfig& config,
                                        const Dataset& train, const SymbolValues& lengths) {
  TrainerOptions options = TrainerOptionsOf(config);
  options.batch_parts = 2;  // The proof holds for any number above 1.
  options.executor.ranks = nullptr;
  Obstacles obstacles;
  SCULL_ASSIGN_OR_RETURN(BuiltModel built,
                         BuildModel(model, train.fields(), Mode::kTrain, options));
  SCULL_ASSIGN_OR_RETURN(obstacles.training, WhyTrainingCannotSplit(built, lengths));
  SCULL_ASSIGN_OR_RETURN(built, BuildModel(model, train.fields(), Mode::kEval, options));
  SCULL_ASSIGN_OR_RETURN(obstacles.evaluation, WhyEvaluationCannotSplit(built, lengths));
  return obstacles;
}

int64_t PeakMegabytes() { return Megabytes(MeasureProcess().value_or(ProcessMemory()).peak); }

// A sentence on what has passed the limit before training could start, or "" if nothing has.
std::string EarlyExcess(int64_t limit, int64_t peak_before_compiling) {
  if (peak_before_compiling > limit) {
    return Text(". Loading the model and reading the data have already taken ",
                peak_before_compiling, " MB");
  }
  const int64_t peak = PeakMegabytes();
  if (peak <= limit) return "";
  return Text(". Compiling has already taken the process to ", peak,
              " MB; that grows with the number of ops, and so with the length of the sequences "
              "that a recurrent layer reads");
}

absl::Status Refusal(const RunConfig& config, double needed, const Obstacles& obstacles,
                     int64_t peak_before_compiling) {
  // The need is partly measured, and so varies a little from run to run.
  constexpr double kVariation = 1.03;
  const std::string& obstacle =
      obstacles.training.empty() ? obstacles.evaluation : obstacles.training;
  return absl::ResourceExhaustedError(Text(
      "memory_limit_mb is ", config.memory_limit_mb, ", but training needs more; raise it to ",
      Megabytes(needed * kVariation),
      obstacle.empty() ? Text(", or make the model or the data smaller")
                       : Text(", or lower batch_size. A batch cannot be split, because ", obstacle),
      EarlyExcess(config.memory_limit_mb, peak_before_compiling)));
}

absl::StatusOr<BatchSizes> FitThisProcess(const ModelFunction& model, const RunConfig& config,
                                          const Dataset& train, const Dataset* eval) {
  const BatchSizes whole{1, config.eval_batch_size.value_or(config.batch_size)};
  if (config.memory_limit_mb == 0) return whole;
  const double limit = static_cast<double>(config.memory_limit_mb) * kMegabyte;
  ReleaseFreedMemory();
  SCULL_ASSIGN_OR_RETURN(MemoryForecast forecast, MemoryForecast::For(model, config, train, eval));
  const int64_t peak_before_compiling = PeakMegabytes();
  SCULL_ASSIGN_OR_RETURN(MemoryNeed need, forecast.NeedWith(whole));
  if (need.total <= limit) return whole;

  SCULL_ASSIGN_OR_RETURN(const Obstacles obstacles,
                         FindObstacles(model, config, train, forecast.lengths()));
  BatchSizes sizes = whole;
  double least = need.total;
  // Compiling is slow, so the search ends when halving the working memory would gain little.
  constexpr double kLeastGain = 0.05;
  // It goes on regardless while all that cannot shrink fits, since some size may then do.
  while (need.total - need.working <= limit || need.working / 2 > kLeastGain * need.total) {
    const BatchSizes last = sizes;
    if (obstacles.training.empty()) sizes.parts = std::min(2 * sizes.parts, config.batch_size);
    if (obstacles.evaluation.empty()) sizes.eval_rows = (sizes.eval_rows + 1) / 2;
    if (sizes.parts == last.parts && sizes.eval_rows == last.eval_rows) break;
    const double last_working = need.working;
    SCULL_ASSIGN_OR_RETURN(need, forecast.NeedWith(sizes));
    if (need.total <= limit) return sizes;
    least = std::min(least, need.total);
    if (need.working >= last_working) break;
  }
  return Refusal(config, least, obstacles, peak_before_compiling);
}

}  // namespace

absl::StatusOr<BatchSizes> FitToMemoryLimit(const ModelFunction& model, const RunConfig& config,
                                            const Dataset& train, const Dataset* eval) {
  const Team team(config.ranks);
  const absl::StatusOr<BatchSizes> own = FitThisProcess(model, config, train, eval);
  SCULL_RETURN_IF_ERROR(team.Together(own.status()));
  SCULL_ASSIGN_OR_RETURN(const Ints parts, team.Gather(own->parts));
  SCULL_ASSIGN_OR_RETURN(const Ints eval_rows, team.Gather(own->eval_rows));
  const BatchSizes sizes{std::ranges::max(parts), std::ranges::min(eval_rows)};
  if (sizes.parts > 1) {
    Note(config, Text("to stay within ", config.memory_limit_mb, " MB, each batch runs in ",
                      sizes.parts, " parts"));
  }
  return sizes;
}

absl::Status CheckMemoryLimit(const RunConfig& config) {
  if (config.memory_limit_mb == 0) return {};
  const int64_t peak = PeakMegabytes();
  absl::Status own;
  if (peak > config.memory_limit_mb) {
    own = absl::ResourceExhaustedError(
        Text("memory_limit_mb is ", config.memory_limit_mb, ", but the process has taken ", peak,
             " MB. The likely cause is a row that takes far more to read than the first ones did, "
             "such as a very large image, which is decoded whole before it is resized; or else a "
             "hook. Shrink such images or raise the limit, and run again to resume"));
  }
  return Team(config.ranks).Together(own);
}

}  // namespace scull
