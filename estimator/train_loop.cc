// After each step come, where due: the log line, the checkpoint, the evaluation, the best export.
// A resumed run repeats its checkpoint's evaluation; the log and the exporter ignore a repeat.
#include "scull/estimator/train_loop.h"

#include <algorithm>
#include <charconv>
#include <deque>

#include "scull/estimator/best_exporter.h"
#include "scull/estimator/feeds.h"
#include "scull/estimator/metrics_log.h"
#include "scull/estimator/model_directory.h"

namespace scull {
namespace {

constexpr char kPositionKey[] = "dataset.position";
constexpr char kOrderKey[] = "dataset.order";
constexpr char kLossSumKey[] = "log.loss_sum";
constexpr char kExamplesKey[] = "log.examples";

absl::Status CheckConfig(const RunConfig& config, bool evaluates) {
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
  for (const auto& hook : config.hooks) {
    if (hook == nullptr) return InvalidArgument("a hook is null");
  }
  return absl::OkStatus();
}

// 0 for a checkpoint that a Trainer saved, which has no such state.
template <typename T>
T SavedNumber(const Checkpoint& checkpoint, const char* key) {
  T number = 0;
  if (const auto found = checkpoint.state.find(key); found != checkpoint.state.end()) {
    std::from_chars(found->second.data(), found->second.data() + found->second.size(), number);
  }
  return number;
}

class TrainLoop {
 public:
  TrainLoop(Trainer trainer, const RunConfig& config, const Dataset& train, const Dataset* eval)
      : trainer_(std::move(trainer)), config_(config), train_(train), eval_(eval) {}

  absl::StatusOr<TrainResult> Run() {
    SCULL_RETURN_IF_ERROR(Prepare());
    progress_ = {trainer_.step(), TotalSteps(config_, train_, trainer_.batches_per_step())};
    for (const auto& hook : config_.hooks)
      SCULL_RETURN_IF_ERROR(hook->OnStart(trainer_, progress_));
    if (trainer_.step() > 0) SCULL_RETURN_IF_ERROR(EvaluateIfDue());
    while (result_.ending == Ending::kFinished && !AtEnd()) SCULL_RETURN_IF_ERROR(Step());
    if (result_.ending != Ending::kInterrupted) SCULL_RETURN_IF_ERROR(Finish());
    result_.step = trainer_.step();
    if (exporter_) result_.best = exporter_->best();
    return result_;
  }

 private:
  // Everything that can be refused before the first step is refused here.
  absl::Status Prepare() {
    for (const std::string& warning : trainer_.warnings()) Warn(config_, warning);
    if (!config_.best.metric.empty()) {
      SCULL_ASSIGN_OR_RETURN(exporter_, BestExporter::Open(trainer_, config_));
    }
    if (const int64_t batches = trainer_.batches_per_step();
        batches > 1 && TotalSteps(config_, train_, batches) == 0) {
      return InvalidArgument("a step accumulates ", batches,
                             " batches, but the whole run has fewer");
    }
    SCULL_RETURN_IF_ERROR(WithContext(TryEvaluation(), "the evaluation data"));
    SCULL_ASSIGN_OR_RETURN(lock_, LockModelDirectory(config_));
    SCULL_RETURN_IF_ERROR(Resume());
    SCULL_RETURN_IF_ERROR(OpenData());
    SCULL_RETURN_IF_ERROR(CheckWritable(config_));
    if (exporter_) {
      SCULL_ASSIGN_OR_RETURN(const auto warning, exporter_->Resume());
      if (warning) Warn(config_, *warning);
    }
    SCULL_ASSIGN_OR_RETURN(log_, MetricsLog::Open(JoinPath(config_.model_dir, kMetricsFile),
                                                  trainer_.step(), *config_.files));
    return absl::OkStatus();
  }

  absl::Status TryEvaluation() const {
    if (eval_ == nullptr) return absl::OkStatus();
    SCULL_ASSIGN_OR_RETURN(const auto batches, eval_->Open({.batch_size = EvalBatchSize()}));
    SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> first, batches->Next());
    if (!first) return InvalidArgument("it has no rows");
    return WithSourceRow(trainer_.Evaluate(first->tensors).status(), *first, "the data");
  }

  absl::Status Resume() {
    absl::StatusOr<LatestCheckpoint> latest =
        LoadCheckpoint(config_, trainer_.program(Mode::kPredict));
    if (absl::IsNotFound(latest.status())) return CheckFreshStart(config_);
    if (!latest.ok()) return latest.status();
    Checkpoint& checkpoint = latest->checkpoint;
    absl::Status fits = trainer_.Restore(checkpoint);
    fits.Update(CheckSameModel(config_, checkpoint, trainer_.program(Mode::kPredict)));
    SCULL_RETURN_IF_ERROR(WithContext(
        fits, Text("cannot resume from ", latest->path, " (a new model needs a new model_dir)")));
    saved_step_ = checkpoint.step;
    position_ = SavedNumber<int64_t>(checkpoint, kPositionKey);
    loss_sum_ = SavedNumber<double>(checkpoint, kLossSumKey);
    examples_ = SavedNumber<int64_t>(checkpoint, kExamplesKey);
    Note(config_, Text("resumed from ", latest->path));
    if (const std::string& order = checkpoint.state[kOrderKey];
        order != Order() && !order.empty()) {
      Warn(config_, Text("the training data was (", order, ") and is now (", Order(),
                         "), so this epoch may repeat or miss rows"));
    }
    return absl::OkStatus();
  }

  absl::Status OpenData() {
    const BatchOptions options{.batch_size = config_.batch_size,
                               .shuffle = config_.shuffle,
                               .seed = static_cast<uint64_t>(config_.seed),
                               .epochs = config_.epochs,
                               .drop_remainder = config_.drop_remainder,
                               .prefetch = true};
    SCULL_ASSIGN_OR_RETURN(batches_, train_.Open(options, position_));
    ReadAhead();
    if (trainer_.step() == 0 && AtEnd()) return InvalidArgument("the training data has no rows");
    return absl::OkStatus();
  }

  // A step ahead, so that the last step is known as such. Batches too few for a step are not run,
  // since they would move running statistics after that step's checkpoint and evaluation.
  void ReadAhead() {
    if (!ahead_.empty() || (config_.max_steps && trainer_.step() >= *config_.max_steps)) return;
    int64_t wanted = trainer_.batches_per_step();
    if (wanted > 1) {  // A checkpoint from before a bad row holds part of a step.
      const absl::StatusOr<Tensor> done = trainer_.GetWeight(kAccumulatedRunsName);
      if (done.ok()) wanted -= CastScalar<int64_t>(done->At(0));
    }
    do {
      absl::StatusOr<std::optional<Batch>> next = batches_->Next();
      read_status_ = next.status();
      if (!next.ok() || !next->has_value()) return ahead_.clear();
      ahead_.push_back(std::move(*next).value_or(Batch()));
    } while (std::ssize(ahead_) < wanted);
  }

  absl::Status Step() {
    if (!read_status_.ok()) {
      return SaveBeforeFailing(WithContext(read_status_, Text("step ", trainer_.step() + 1)));
    }
    const Batch batch = std::move(ahead_.front());
    ahead_.pop_front();
    if (batch.size() == 1) NoteLoneRow();
    const int64_t step_before = trainer_.step();
    const absl::StatusOr<double> loss = trainer_.Step(batch.tensors);
    if (!loss.ok()) {
      // Weights that have diverged must not push good checkpoints out, so only bad data saves.
      if (!BatchRowOf(loss.status())) return loss.status();
      return SaveBeforeFailing(WithSourceRow(loss.status(), batch, "the training data"));
    }

    position_ = batch.position;
    loss_sum_ += *loss * static_cast<double>(batch.size());
    examples_ += batch.size();
    step_examples_ += batch.size();
    ReadAhead();
    if (trainer_.step() == step_before) return absl::OkStatus();  // Still accumulating.
    ++result_.steps_run;
    progress_ = {trainer_.step(), progress_.total_steps, batch.epoch,
                 std::exchange(step_examples_, 0), *loss};

    if (AtEnd() || Due(config_.log_steps)) SCULL_RETURN_IF_ERROR(LogLoss());
    for (const auto& hook : config_.hooks) {
      SCULL_RETURN_IF_ERROR(hook->OnStep(trainer_, progress_));
      if (hook->ShouldStop() && !AtEnd()) result_.ending = Ending::kInterrupted;
    }
    if (result_.ending == Ending::kInterrupted) return Save();
    if (AtEnd() || Due(config_.save_steps)) SCULL_RETURN_IF_ERROR(Save());
    return EvaluateIfDue();
  }

  void NoteLoneRow() {
    const Program& program = trainer_.program(Mode::kTrain);
    const auto lacks_spread = [&](const OpDesc& op) {
      if (op.type != "batch_norm") return false;
      const Shape& shape = program.FindVar(op.inputs[0])->type.shape;
      return Product({shape.begin() + 2, shape.end()}) == 1;
    };
    if (std::exchange(noted_lone_row_, true) || std::ranges::none_of(program.ops(), lacks_spread))
      return;
    Note(config_, Text("step ", trainer_.step() + 1,
                       " has a batch of one row, which has no variance; for such a ",
                       "batch, batch norm uses its running statistics and leaves them unchanged"));
  }

  absl::Status Finish() {
    SCULL_RETURN_IF_ERROR(LogLoss());
    SCULL_RETURN_IF_ERROR(Save());
    SCULL_RETURN_IF_ERROR(Evaluate());
    SCULL_RETURN_IF_ERROR(log_.Sync());
    if (exporter_ && !exporter_->best()) {
      Warn(config_, Text("there is no best model: ", config_.best.metric, " was never finite"));
    }
    if (trainer_.program(Mode::kPredict).desc().signatures.empty()) {
      Warn(config_, "nothing is exported: the model function gives no predictions");
      return absl::OkStatus();
    }
    return AtStep(trainer_.Export(JoinPath(config_.model_dir, kFinalExportFolder),
                                  config_.model_info, *config_.files));
  }

  // The mean over the examples since the last line.
  absl::Status LogLoss() {
    if (examples_ == 0) return absl::OkStatus();
    const int64_t examples = std::exchange(examples_, 0);
    const double loss = std::exchange(loss_sum_, 0) / static_cast<double>(examples);
    return AtStep(log_.Add("train", trainer_.step(), examples, {{kLossMetric, loss}}));
  }

  absl::Status Save() {
    if (saved_step_ == trainer_.step()) return absl::OkStatus();
    SCULL_RETURN_IF_ERROR(AtStep(log_.Sync()));
    SCULL_ASSIGN_OR_RETURN(Checkpoint checkpoint, trainer_.ToCheckpoint());
    checkpoint.state.insert({{kPositionKey, Text(position_)},
                             {kOrderKey, Order()},
                             {kLossSumKey, Text(loss_sum_)},
                             {kExamplesKey, Text(examples_)}});
    SCULL_RETURN_IF_ERROR(
        AtStep(SaveCheckpoint(JoinPath(config_.model_dir, kCheckpointsFolder),
                              SignedBy(trainer_.program(Mode::kPredict), std::move(checkpoint)),
                              {.keep = config_.keep_checkpoints}, *config_.files)));
    saved_step_ = trainer_.step();
    return absl::OkStatus();
  }

  absl::Status SaveBeforeFailing(const absl::Status& error) {
    if (const absl::Status saved = Save(); !saved.ok()) Warn(config_, Text(saved.message()));
    return error;
  }

  absl::Status EvaluateIfDue() {
    if (!Due(config_.eval_steps)) return absl::OkStatus();
    SCULL_RETURN_IF_ERROR(Evaluate());
    if (exporter_ && exporter_->OutOfPatience() && !AtEnd()) {
      result_.ending = Ending::kStoppedEarly;
      Note(config_, Text("stopping at step ", trainer_.step(), ": no better ", config_.best.metric,
                         " in ", config_.best.patience, " evaluations"));
    }
    return absl::OkStatus();
  }

  absl::Status Evaluate() {
    if (eval_ == nullptr || (result_.evaluation && result_.evaluation->step == trainer_.step())) {
      return absl::OkStatus();
    }
    const absl::StatusOr<Evaluation> done = trainer_.Evaluate(*eval_, EvalBatchSize());
    if (!done.ok()) return SaveBeforeFailing(AtStep(WithContext(done.status(), "evaluating")));
    result_.evaluation = *done;
    SCULL_RETURN_IF_ERROR(AtStep(log_.Add("eval", done->step, done->examples, done->metrics)));
    if (exporter_) SCULL_RETURN_IF_ERROR(AtStep(exporter_->Offer(*done)));
    for (const auto& hook : config_.hooks) SCULL_RETURN_IF_ERROR(hook->OnEvaluation(*done));
    return absl::OkStatus();
  }

  bool AtEnd() const { return read_status_.ok() && ahead_.empty(); }
  bool Due(int64_t interval) const { return interval > 0 && trainer_.step() % interval == 0; }
  int64_t EvalBatchSize() const { return config_.eval_batch_size.value_or(config_.batch_size); }
  absl::Status AtStep(const absl::Status& status) const {
    return status.ok() ? status : WithContext(status, Text("after step ", trainer_.step()));
  }
  // What a dataset position depends on.
  std::string Order() const {
    const std::optional<int64_t> rows = train_.row_count();
    return Text(rows ? Text(*rows, " rows, ") : "",
                config_.shuffle ? Text("shuffled by seed ", config_.seed) : "in order");
  }

  Trainer trainer_;
  const RunConfig& config_;
  const Dataset& train_;
  const Dataset* eval_;

  std::unique_ptr<FileLock> lock_;
  MetricsLog log_;
  std::optional<BestExporter> exporter_;
  std::unique_ptr<BatchIterator> batches_;
  std::deque<Batch> ahead_;  // What the current step still needs.
  absl::Status read_status_;

  int64_t position_ = 0;
  int64_t saved_step_ = 0;
  double loss_sum_ = 0;  // Both since the last line of the log.
  int64_t examples_ = 0;
  int64_t step_examples_ = 0;  // Since the last update.
  bool noted_lone_row_ = false;
  Progress progress_;
  TrainResult result_;
};

}  // namespace

absl::StatusOr<TrainResult> RunTrainLoop(const ModelFunction& model, const RunConfig& config,
                                         const Dataset& train, const Dataset* eval) {
  SCULL_RETURN_IF_ERROR(CheckConfig(config, eval != nullptr));
  SCULL_ASSIGN_OR_RETURN(Trainer trainer,
                         Trainer::Create(model, train.fields(), TrainerOptionsOf(config)));
  return TrainLoop(std::move(trainer), config, train, eval).Run();
}

}  // namespace scull
