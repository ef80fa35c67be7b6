// After each step come, where due: the log line, the checkpoint, the evaluation, the best export.
// A resumed run repeats its checkpoint's evaluation; the log and the exporter ignore a repeat.
// Every rank runs this loop, and they agree on each status before any acts on it.
#include "scull/estimator/loop/train_loop.h"

#include <algorithm>
#include <charconv>
#include <deque>

#include "scull/estimator/loop/model_directory.h"
#include "scull/estimator/loop/run_keeper.h"
#include "scull/estimator/memory/memory_limit.h"
#include "scull/estimator/settings/declared_settings.h"
#include "scull/estimator/step/feeds.h"
#include "scull/estimator/step/replicas.h"

namespace scull {
namespace {

constexpr char kPositionKey[] = "dataset.position";
constexpr char kLossSumKey[] = "log.loss_sum";
constexpr char kExamplesKey[] = "log.examples";

// 0 for "", as from a checkpoint that a Trainer saved.
template <typename T>
T NumberOf(const std::string& text) {
  T number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

class TrainLoop {
 public:
  TrainLoop(Trainer trainer, const RunConfig& config, const Dataset& train, const Dataset* eval,
            int64_t eval_rows, const WarningList& warnings)
      : trainer_(std::move(trainer)),
        config_(config),
        team_(config.ranks),
        train_(train),
        eval_rows_(eval_rows),
        keeper_(trainer_, config, warnings) {
    if (eval != nullptr) eval_sets_.emplace_back("", eval);
    for (const auto& [name, data] : config.eval_sets) eval_sets_.emplace_back(name, data.get());
  }

  absl::StatusOr<TrainResult> Run(const ModelFunction& model) {
    SCULL_RETURN_IF_ERROR(Prepare(model));
    if (trainer_.step() > 0) SCULL_RETURN_IF_ERROR(EvaluateIfDue());
    while (result_.ending == Ending::kFinished && !AtEnd()) SCULL_RETURN_IF_ERROR(Step());
    if (result_.ending != Ending::kInterrupted) SCULL_RETURN_IF_ERROR(Finish());
    SCULL_RETURN_IF_ERROR(CheckMemoryLimit(config_));
    result_.step = trainer_.step();
    SCULL_RETURN_IF_ERROR(ShareBest());
    return result_;
  }

 private:
  // Everything that can be refused before the first step is refused here.
  absl::Status Prepare(const ModelFunction& model) {
    for (const std::string& warning : trainer_.warnings()) Warn(config_, warning);
    progress_.total_steps = TotalSteps(config_, train_, trainer_.batches_per_step());
    const absl::StatusOr<DataFingerprint> fingerprint = train_.Fingerprint();
    SCULL_RETURN_IF_ERROR(team_.Together(WithContext(fingerprint.status(), "the training data")));
    std::string data = Text(fingerprint->checksum, " ", train_.row_count().value_or(0), " ",
                            config_.shuffle ? Text(config_.seed) : "in order");
    for (const auto& [name, set] : eval_sets_) data += Text(", ", set->row_count().value_or(0));
    SCULL_RETURN_IF_ERROR(CheckSameJob(team_, trainer_, config_, data));
    if (const int64_t batches = trainer_.batches_per_step();
        batches > 1 && progress_.total_steps == 0)
      return InvalidArgument("a step accumulates ", batches,
                             " batches, but the whole run has fewer");
    for (const auto& [name, set] : eval_sets_) {
      const std::string subject =
          name.empty() ? "the evaluation data" : Text("the set '", name, "'");
      SCULL_RETURN_IF_ERROR(team_.Together(WithContext(TryEvaluation(*set), subject)));
    }
    SCULL_RETURN_IF_ERROR(Resume(model, *fingerprint));
    SCULL_RETURN_IF_ERROR(OpenData());
    progress_.step = trainer_.step();
    const BestExporter::Judge judge{eval_sets_.empty() ? nullptr : eval_sets_[0].second,
                                    eval_rows_};
    return team_.OnLeader([&] { return keeper_.Start(progress_, !AtEnd(), judge); });
  }

  absl::Status TryEvaluation(const Dataset& data) const {
    const int64_t rows = BatchPart{0, team_.size()}.End(eval_rows_);
    SCULL_ASSIGN_OR_RETURN(const auto batches, data.Open({.batch_size = rows}));
    SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> first, batches->Next());
    if (!first) return InvalidArgument("it has no rows");
    return WithSourceRow(trainer_.Evaluate(first->tensors).status(), *first, "the data");
  }

  absl::Status Resume(const ModelFunction& model, const DataFingerprint& data) {
    Checkpoint start;
    SCULL_RETURN_IF_ERROR(team_.OnLeader([&]() -> absl::Status {
      SCULL_ASSIGN_OR_RETURN(RunIdentity identity,
                             RunIdentity::Of(model, trainer_, config_, train_, data));
      SCULL_ASSIGN_OR_RETURN(CheckpointState state, keeper_.Resume(std::move(identity)));
      SCULL_ASSIGN_OR_RETURN(start, trainer_.ToCheckpoint());
      start.state = std::move(state);
      return {};
    }));
    SCULL_RETURN_IF_ERROR(team_.Share(start));
    position_ = NumberOf<int64_t>(start.state[kPositionKey]);
    loss_sum_ = NumberOf<double>(start.state[kLossSumKey]);
    examples_ = NumberOf<int64_t>(start.state[kExamplesKey]);
    return team_.Together(team_.is_leader() ? absl::OkStatus() : trainer_.Restore(start));
  }

  CheckpointState State() const {
    return {{kPositionKey, Text(position_)},
            {kLossSumKey, Text(loss_sum_)},
            {kExamplesKey, Text(examples_)}};
  }

  absl::Status OpenData() {
    BatchOptions options = TrainingBatches(config_);
    options.prefetch = true;
    options.part = team_.part();
    auto opened = train_.Open(options, position_);
    SCULL_RETURN_IF_ERROR(team_.Together(opened.status()));
    batches_ = *std::move(opened);
    ReadAhead();
    if (trainer_.step() == 0 && AtEnd()) return InvalidArgument("the training data has no rows");
    return {};
  }

  // A step ahead, so that the last step is known as such. Batches too few for a step are not run,
  // since they would move running statistics after that step's checkpoint and evaluation.
  void ReadAhead() {
    if (!ahead_.empty() || (config_.max_steps && trainer_.step() >= *config_.max_steps)) return;
    int64_t wanted = trainer_.batches_per_step();
    if (wanted > 1) {  // A checkpoint from before a bad row holds part of a step.
      const absl::StatusOr<Tensor> done = trainer_.GetWeight(kAccumulatedRunsName);
      if (done.ok()) wanted -= CastScalar<int64_t>(done->At(0)) / trainer_.batch_parts();
    }
    absl::StatusOr<std::optional<Batch>> next;
    do {
      next = batches_->Next();
      if (!next.ok() || !next->has_value()) break;
      ahead_.push_back(std::move(*next).value_or(Batch()));
    } while (std::ssize(ahead_) < wanted);
    read_status_ = team_.Together(next.status());
    if (!read_status_.ok() || std::ssize(ahead_) < wanted) ahead_.clear();
  }

  absl::Status Step() {
    if (!read_status_.ok())
      return SaveBeforeFailing(WithContext(read_status_, Text("step ", trainer_.step() + 1)));
    const Batch batch = std::move(ahead_.front());
    ahead_.pop_front();
    const int64_t step_before = trainer_.step(), rows = std::max(batch.size(), batch.whole_size);
    if (rows < 2 * int64_t{team_.size()}) SCULL_RETURN_IF_ERROR(PrepareForLoneRow());
    if (const absl::Status fits = CheckMemoryLimit(config_); !fits.ok())
      return SaveBeforeFailing(fits);
    SCULL_ASSIGN_OR_RETURN(const StepRequest request, NextRequest());
    absl::StatusOr<StepResult> done = trainer_.Step(batch.tensors, request);
    if (!done.ok()) return FailStep(done.status(), batch);

    keeper_.Trained(batch, std::exchange(position_, batch.position));
    loss_sum_ += done->loss * static_cast<double>(rows);
    examples_ += rows;
    step_examples_ += rows;
    ReadAhead();
    if (trainer_.step() == step_before) return {};  // Still accumulating.
    ++result_.steps_run;
    progress_ = {.step = trainer_.step(),
                 .total_steps = progress_.total_steps,
                 .epoch = batch.epoch,
                 .examples = std::exchange(step_examples_, 0),
                 .loss = done->loss,
                 .fetched = std::move(done->fetched)};
    if (AtEnd() || Due(config_.log_steps)) SCULL_RETURN_IF_ERROR(LogLoss(*done));
    SCULL_ASSIGN_OR_RETURN(const Wish wish, CallHooks());
    if (wish == kStop && !AtEnd()) result_.ending = Ending::kInterrupted;
    if (wish != kGoOn || AtEnd() || Due(config_.save_steps) || Due(config_.keep_every_steps))
      SCULL_RETURN_IF_ERROR(Save());
    return result_.ending == Ending::kInterrupted ? absl::OkStatus() : EvaluateIfDue();
  }

  // Weights that have diverged must not push good checkpoints out, so only bad data saves.
  absl::Status FailStep(const absl::Status& own, const Batch& batch) {
    const bool has_bad_row = BatchRowOf(own).has_value();
    if (!team_.Any(has_bad_row).value_or(has_bad_row)) return team_.Together(own);
    return SaveBeforeFailing(team_.Together(
        has_bad_row ? WithSourceRow(own, batch, "the training data") : absl::OkStatus()));
  }

  // By the step's number alone, and the same on every rank, since fetches may change how a step is
  // fused, and so its bits.
  absl::StatusOr<StepRequest> NextRequest() const {
    StepRequest request;
    if (!ahead_.empty()) return request;  // This batch makes no update.
    const int64_t step = trainer_.step() + 1;
    request.summaries = config_.log_steps > 0 && step % config_.log_steps == 0;
    for (const auto& hook : config_.hooks)
      std::ranges::copy(hook->Fetches(step), std::back_inserter(request.fetches));
    SCULL_RETURN_IF_ERROR(team_.Share(request.fetches));
    return request;
  }

  // What rank 0's clock and hooks, or any rank's should_stop, ask for.
  enum Wish : uint8_t { kGoOn, kSave, kStop };

  absl::StatusOr<Wish> CallHooks() const {
    Wish wish = config_.should_stop && config_.should_stop() ? kStop : kGoOn;
    SCULL_RETURN_IF_ERROR(team_.OnLeader([&]() -> absl::Status {
      if (config_.save_seconds > 0 && keeper_.SecondsSinceSave() >= config_.save_seconds)
        wish = std::max(wish, kSave);
      for (const auto& hook : config_.hooks) {
        SCULL_RETURN_IF_ERROR(hook->OnStep(trainer_, progress_));
        if (hook->ShouldStop()) wish = kStop;
      }
      return {};
    }));
    SCULL_ASSIGN_OR_RETURN(const Ints wishes, team_.Gather(wish));
    return static_cast<Wish>(std::ranges::max(wishes));
  }

  // Such a row is normalised by running statistics, and only rank 0's are in the checkpoints.
  absl::Status PrepareForLoneRow() {
    const Program& program = trainer_.program(Mode::kTrain);
    const auto lacks_spread = [&](const OpDesc& op) {
      if (op.type != "batch_norm") return false;
      const Shape& shape = program.FindVar(op.inputs[0])->type.shape;
      return Product({shape.begin() + 2, shape.end()}) == 1;
    };
    if (std::ranges::none_of(program.ops(), lacks_spread)) return {};
    if (!std::exchange(noted_lone_row_, true)) {
      const bool is_shared = team_.size() > 1;
      Note(config_, Text("step ", trainer_.step() + 1, is_shared ? " leaves a rank" : " has",
                         " a batch of one row, which has no variance; for such a ",
                         "batch, batch norm uses its running statistics and leaves them unchanged",
                         is_shared ? "; see sync_batch_norm" : ""));
    }
    return FollowLeader(team_, config_, trainer_);
  }

  absl::Status Finish() {
    SCULL_RETURN_IF_ERROR(LogLoss({}));
    SCULL_RETURN_IF_ERROR(Save());
    SCULL_RETURN_IF_ERROR(Evaluate());
    return team_.OnLeader([this] { return keeper_.Finish(); });
  }

  // The mean over the examples since the last line.
  absl::Status LogLoss(const StepResult& last) {
    if (examples_ == 0) return {};
    const int64_t examples = std::exchange(examples_, 0);
    const double loss = std::exchange(loss_sum_, 0) / static_cast<double>(examples);
    return team_.OnLeader([&] { return keeper_.LogTraining(examples, loss, last); });
  }

  absl::Status Save() {
    SCULL_RETURN_IF_ERROR(FollowLeader(team_, config_, trainer_));
    return team_.OnLeader([this] {
      SCULL_RETURN_IF_ERROR(keeper_.Save(State()));
      return eval_sets_.empty() ? keeper_.WriteReport() : absl::OkStatus();
    });
  }

  absl::Status SaveBeforeFailing(const absl::Status& error) {
    if (const absl::Status saved = Save(); !saved.ok()) Warn(config_, Text(saved.message()));
    return error;
  }

  absl::Status EvaluateIfDue() {
    if (!Due(config_.eval_steps)) return {};
    SCULL_RETURN_IF_ERROR(Evaluate());
    SCULL_ASSIGN_OR_RETURN(const bool stops, team_.Any(keeper_.OutOfPatience() && !AtEnd()));
    if (stops) {
      result_.ending = Ending::kStoppedEarly;
      Note(config_, Text("stopping at step ", trainer_.step(), ": no better ", config_.best.metric,
                         " in ", config_.best.patience, " evaluations"));
    }
    return {};
  }

  absl::Status Evaluate() {
    if (eval_sets_.empty() || std::exchange(evaluated_step_, trainer_.step()) == trainer_.step())
      return {};
    SCULL_RETURN_IF_ERROR(FollowLeader(team_, config_, trainer_));
    std::map<const Dataset*, Evaluation> known;
    for (const auto& [name, data] : eval_sets_) {
      absl::StatusOr<Evaluation> done =
          known.contains(data) ? known[data] : trainer_.EvaluateTogether(*data, eval_rows_);
      if (!done.ok()) {
        const std::string subject = name.empty() ? "" : Text(" '", name, "'");
        return SaveBeforeFailing(WithContext(
            done.status(), Text("after step ", trainer_.step(), ": evaluating", subject)));
      }
      done->set = name;
      known[data] = *done;
      (name.empty() ? result_.evaluation.emplace() : result_.named_evaluations[name]) = *done;
      SCULL_RETURN_IF_ERROR(team_.OnLeader([&] { return keeper_.Record(*done, State()); }));
    }
    return team_.OnLeader([this] { return keeper_.WriteReport(); });
  }

  absl::Status ShareBest() {
    result_.best = keeper_.best();
    std::vector<std::string> record;
    if (const auto& best = result_.best; best && best->score)
      record = {Text(best->step.value_or(0)), Text(best->score->value)};
    SCULL_RETURN_IF_ERROR(team_.Share(record));
    if (team_.is_leader() || record.empty()) return {};
    ModelInfo& best = result_.best.emplace(config_.model_info);
    best.step = NumberOf<int64_t>(record[0]);
    best.score = Score{config_.best.metric, NumberOf<double>(record[1])};
    return {};
  }

  bool AtEnd() const { return read_status_.ok() && ahead_.empty(); }
  bool Due(int64_t interval) const { return interval > 0 && trainer_.step() % interval == 0; }

  Trainer trainer_;
  const RunConfig& config_;
  const Team team_;
  const Dataset& train_;
  const int64_t eval_rows_;                                        // In a batch.
  std::vector<std::pair<std::string, const Dataset*>> eval_sets_;  // The main one has no name.
  RunKeeper keeper_;

  std::unique_ptr<BatchIterator> batches_;
  std::deque<Batch> ahead_;  // What the current step still needs.
  absl::Status read_status_;

  int64_t position_ = 0;
  int64_t evaluated_step_ = -1;
  double loss_sum_ = 0;  // Both since the last line of the log.
  int64_t examples_ = 0;
  int64_t step_examples_ = 0;  // Since the last update.
  bool noted_lone_row_ = false;
  Progress progress_;
  TrainResult result_;
};

}  // namespace

absl::StatusOr<TrainResult> RunTrainLoop(const ModelFunction& model, const RunConfig& config,
                                         const Dataset& train, const Dataset* eval,
                                         const WarningList& warnings) {
  const Team team(config.ranks);
  SCULL_RETURN_IF_ERROR(team.Together(CheckRunConfig(config, eval != nullptr)));
  SCULL_ASSIGN_OR_RETURN(const BatchSizes sizes, FitToMemoryLimit(model, config, train, eval));
  TrainerOptions options = TrainerOptionsOf(config);
  options.batch_parts = sizes.parts;
  absl::StatusOr<Trainer> trainer = Trainer::Create(model, train.fields(), options);
  SCULL_RETURN_IF_ERROR(team.Together(trainer.status()));
  if (team.size() > 1)
    Note(config, Text("training on ", team.size(),
                      " ranks; threads on this one: ", trainer->executor().threads()));
  TrainLoop loop(*std::move(trainer), config, train, eval, sizes.eval_rows, warnings);
  SCULL_ASSIGN_OR_RETURN(TrainResult result, loop.Run(model));
  result.warnings = warnings.all();
  SCULL_RETURN_IF_ERROR(team.Share(result.warnings));
  return result;
}

}  // namespace scull
