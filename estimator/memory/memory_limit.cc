#include "scull/estimator/memory/memory_limit.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "absl/strings/numbers.h"
#include "scull/estimator/loop/model_directory.h"
#include "scull/estimator/memory/process_memory.h"
#include "scull/estimator/step/row_independence.h"
#include "scull/estimator/step/team.h"

namespace scull {
namespace {

// Keys of a checkpoint's state.
constexpr char kLimitKey[] = "memory.limit_mb";
constexpr char kPartsKey[] = "memory.batch_parts";

// Stands for the parts of a run whose checkpoint does not record them.
constexpr int64_t kUnknownParts = 0;

int64_t Megabytes(double bytes) { return static_cast<int64_t>(std::ceil(bytes / kMegabyte)); }

// Why training and evaluation cannot take a batch in parts; "" for one that can.
struct Obstacles {
  std::string training, evaluation;
};

// An evaluation may take any length on an axis that is fixed in the training data.
SymbolValues WithFixedLengths(SymbolValues lengths, const Program& eval, const Dataset& train) {
  for (const Field& field : train.fields()) {
    const VarDesc* input = eval.FindVar(field.name);
    if (input == nullptr || input->type.shape.size() != field.row_dims.size() + 1) continue;
    for (size_t axis = 0; axis < field.row_dims.size(); ++axis) {
      const std::string symbol = input->type.shape[axis + 1].symbol();
      if (!symbol.empty() && field.row_dims[axis] != kAnyLength)
        lengths.emplace(symbol, field.row_dims[axis]);
    }
  }
  return lengths;
}

absl::StatusOr<Obstacles> FindObstacles(const ModelFunction& model, const RunConfig& config,
                                        const Dataset& train, const Dataset* eval,
                                        const SymbolValues& lengths) {
  TrainerOptions options = TrainerOptionsOf(config, eval);
  options.batch_parts = 2;  // The proof holds for any number above 1.
  options.executor.ranks = nullptr;
  Obstacles obstacles;
  SCULL_ASSIGN_OR_RETURN(const BuiltModel built,
                         BuildModel(model, train.fields(), Mode::kTrain, options));
  SCULL_ASSIGN_OR_RETURN(obstacles.training, WhyTrainingCannotSplit(built, lengths));
  SCULL_ASSIGN_OR_RETURN(const std::optional<BuiltModel> evaluation,
                         BuildEvaluationIfPossible(model, train.fields(), options));
  if (!evaluation) return obstacles;
  SCULL_ASSIGN_OR_RETURN(
      obstacles.evaluation,
      WhyEvaluationCannotSplit(*evaluation, WithFixedLengths(lengths, evaluation->main, train)));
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
              " MB; that grows with the number of ops");
}

// A sentence that says why recomputation was not tried, or "" if it was.
std::string WhyNoRecomputation(const RunConfig& config) {
  if (config.device == "cpu") return "";
  return Text(". Recomputation, which saves memory on the CPU, does not work on the device '",
              config.device, "'");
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
      WhyNoRecomputation(config), EarlyExcess(config.memory_limit_mb, peak_before_compiling)));
}

// The parts in which the run that is to be resumed took its batches, or kUnknownParts. It is 1 if
// there is no such run, or if the limit has changed. Resuming reports a damaged checkpoint later.
int64_t PartsSoFar(const RunConfig& config) {
  const std::string folder = JoinPath(config.model_dir, kCheckpointsFolder);
  const Ints steps = ListCheckpointSteps(folder, *config.files).value_or(Ints());
  for (const int64_t step : steps | std::views::reverse) {
    auto state = ReadCheckpointState(CheckpointPath(folder, step), *config.files);
    if (!state.ok()) continue;
    int64_t parts = 0;
    if (!absl::SimpleAtoi((*state)[kPartsKey], &parts)) return kUnknownParts;
    if ((*state)[kLimitKey] != Text(config.memory_limit_mb)) return 1;
    return std::clamp<int64_t>(parts, 1, config.batch_size);
  }
  return 1;
}

// Sizes, and what a run with them needs.
struct Fit {
  BatchSizes sizes;
  MemoryNeed need;
};

// Looks for the sizes that change the run least and meet the limit.
class Search {
 public:
  Search(const ModelFunction& model, const RunConfig& config, const Dataset& train,
         const Dataset* eval, MemoryForecast forecast)
      : model_(model),
        config_(config),
        train_(train),
        eval_(eval),
        forecast_(std::move(forecast)) {}

  absl::StatusOr<Fit> Run(const BatchSizes& whole, int64_t parts_so_far) {
    const int64_t peak_before_compiling = PeakMegabytes();
    SCULL_ASSIGN_OR_RETURN(const Fit first, Try(whole));
    if (Fits(first) && parts_so_far <= 1) return first;
    SCULL_ASSIGN_OR_RETURN(obstacles_,
                           FindObstacles(model_, config_, train_, eval_, forecast_.lengths()));

    // A run whose checkpoint has no record could only split its batches, so that goes first.
    if (parts_so_far == kUnknownParts) {
      SCULL_ASSIGN_OR_RETURN(const Fit fit, Shrink(first, 1, /*may_recompute=*/false));
      if (Fits(fit)) return fit;
    }
    const bool may_recompute = WhyNoRecomputation(config_).empty();
    SCULL_ASSIGN_OR_RETURN(const Fit fit, Shrink(first, parts_so_far, may_recompute));
    if (Fits(fit)) return fit;
    return Refusal(config_, least_need_, obstacles_, peak_before_compiling);
  }

 private:
  double limit() const { return static_cast<double>(config_.memory_limit_mb) * kMegabyte; }
  bool Fits(const Fit& fit) const { return fit.need.total <= limit(); }

  absl::StatusOr<Fit> Try(const BatchSizes& sizes) {
    SCULL_ASSIGN_OR_RETURN(const MemoryNeed need, forecast_.NeedWith(sizes));
    least_need_ = std::min(least_need_, need.total);
    return Fit{sizes, need};
  }

  // Compiling is slow, so the search ends when halving the working memory would gain little. It
  // goes on regardless while all that cannot shrink fits, since some size may then do.
  bool IsWorthShrinking(const MemoryNeed& need) const {
    constexpr double kLeastGain = 0.05;
    return need.total - need.working <= limit() || need.working / 2 > kLeastGain * need.total;
  }

  // The sizes with training's parts doubled and evaluation's rows halved, where each can be.
  BatchSizes Halved(BatchSizes sizes) const {
    if (obstacles_.training.empty()) sizes.parts = std::min(2 * sizes.parts, config_.batch_size);
    if (obstacles_.evaluation.empty()) sizes.eval_rows = (sizes.eval_rows + 1) / 2;
    return sizes;
  }

  // Gives the first sizes that fit with at least `fewest_parts`, or else the last that it tried.
  absl::StatusOr<Fit> Shrink(Fit fit, int64_t fewest_parts, bool may_recompute) {
    BatchSizes start = fit.sizes;
    while (start.parts < fewest_parts && Halved(start).parts > start.parts) start = Halved(start);
    if (start.parts > fit.sizes.parts) {
      SCULL_ASSIGN_OR_RETURN(fit, Try(start));
    }
    for (bool is_shrinking = true; !Fits(fit) && IsWorthShrinking(fit.need);) {
      const BatchSizes next = Halved(fit.sizes);
      const bool can_split = is_shrinking && next.parts > fit.sizes.parts;
      // Once batches are split anyway, further parts cost less time than recomputing does.
      if (may_recompute && (fit.sizes.parts == start.parts || !can_split)) {
        SCULL_ASSIGN_OR_RETURN(const Fit recomputing, WithBudget(fit));
        if (Fits(recomputing)) return recomputing;
      }
      if (!is_shrinking || (!can_split && next.eval_rows == fit.sizes.eval_rows)) break;
      const double last_working = fit.need.working;
      SCULL_ASSIGN_OR_RETURN(fit, Try(next));
      is_shrinking = fit.need.working < last_working;
    }
    return fit;
  }

  // Takes the excess off the arena. Plans that recompute are larger, so it may have to do so again.
  absl::StatusOr<Fit> WithBudget(Fit fit) {
    constexpr int kMostTries = 3;
    for (int i = 0; i < kMostTries && !Fits(fit); ++i) {
      // The need is partly measured, so the next forecast may come out a little higher.
      const double excess = fit.need.total - limit() + kMegabyte / 2;
      const double budget = std::max(0.0, fit.need.training_arena - excess);
      const double last_need = fit.need.total;
      fit.sizes.arena_budget = static_cast<size_t>(budget);
      SCULL_ASSIGN_OR_RETURN(fit, Try(fit.sizes));
      if (fit.need.training_arena > budget || fit.need.total >= last_need) break;
    }
    return fit;
  }

  const ModelFunction& model_;
  const RunConfig& config_;
  const Dataset& train_;
  const Dataset* eval_;
  MemoryForecast forecast_;
  Obstacles obstacles_;
  double least_need_ = HUGE_VAL;
};

absl::StatusOr<Fit> FitThisProcess(const ModelFunction& model, const RunConfig& config,
                                   const Dataset& train, const Dataset* eval,
                                   int64_t parts_so_far) {
  const BatchSizes whole{1, config.eval_batch_size.value_or(config.batch_size)};
  if (config.memory_limit_mb == 0) return Fit{whole};
  ReleaseFreedMemory();
  SCULL_ASSIGN_OR_RETURN(MemoryForecast forecast, MemoryForecast::For(model, config, train, eval));
  return Search(model, config, train, eval, std::move(forecast)).Run(whole, parts_so_far);
}

}  // namespace

absl::StatusOr<BatchSizes> FitToMemoryLimit(const ModelFunction& model, const RunConfig& config,
                                            const Dataset& train, const Dataset* eval) {
  const Team team(config.ranks);
  // Only rank 0 reads the model directory.
  const bool reads_checkpoint = team.is_leader() && config.memory_limit_mb > 0;
  SCULL_ASSIGN_OR_RETURN(const Ints so_far, team.Gather(reads_checkpoint ? PartsSoFar(config) : 1));
  const absl::StatusOr<Fit> own = FitThisProcess(model, config, train, eval, so_far.front());
  SCULL_RETURN_IF_ERROR(team.Together(own.status()));
  SCULL_ASSIGN_OR_RETURN(const Ints parts, team.Gather(own->sizes.parts));
  SCULL_ASSIGN_OR_RETURN(const Ints eval_rows, team.Gather(own->sizes.eval_rows));
  const BatchSizes sizes{std::ranges::max(parts), std::ranges::min(eval_rows),
                         own->sizes.arena_budget};

  const std::string reason = Text("to stay within ", config.memory_limit_mb, " MB, ");
  if (sizes.parts > 1) Note(config, Text(reason, "each batch runs in ", sizes.parts, " parts"));
  if (own->need.recomputed_steps > 0) {
    Note(config, Text(reason, "a step recomputes ", own->need.recomputed_steps,
                      " of its values instead of keeping them, which adds ",
                      std::lround(100 * own->need.recomputed_share),
                      "% to its arithmetic and changes no result"));
  }
  return sizes;
}

std::map<std::string, std::string> RecordOfParts(const RunConfig& config, int64_t parts) {
  return {{kLimitKey, Text(config.memory_limit_mb)}, {kPartsKey, Text(parts)}};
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
