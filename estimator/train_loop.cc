// After each step come, where due: the log line, the checkpoint, the evaluation, the best export.
// A resumed run repeats its checkpoint's evaluation; the log and the exporter ignore a repeat.
#include "scull/estimator/train_loop.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <deque>

#include "scull/estimator/best_exporter.h"
#include "scull/estimator/feeds.h"
#include "scull/estimator/memory_limit.h"
#include "scull/estimator/model_directory.h"
#include "scull/estimator/run_checks.h"
#include "scull/estimator/run_log.h"

namespace scull {
namespace {

constexpr char kPositionKey[] = "dataset.position";
constexpr char kOrderKey[] = "dataset.order";
constexpr char kLossSumKey[] = "log.loss_sum";
constexpr char kExamplesKey[] = "log.examples";
constexpr std::string_view kHookPrefix = "hook.";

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
  using Clock = std::chrono::steady_clock;

  TrainLoop(Trainer trainer, const RunConfig& config, const Dataset& train, const Dataset* eval)
      : trainer_(std::move(trainer)), config_(config), train_(train) {
    if (eval != nullptr) eval_sets_.emplace_back("", eval);
    for (const auto& [name, data] : config.eval_sets) eval_sets_.emplace_back(name, data.get());
  }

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
    for (const auto& [name, data] : eval_sets_) {
      SCULL_RETURN_IF_ERROR(WithContext(TryEvaluation(*data), name.empty()
                                                                  ? "the evaluation data"
                                                                  : Text("the set '", name, "'")));
    }
    SCULL_ASSIGN_OR_RETURN(lock_, LockModelDirectory(config_));
    SCULL_RETURN_IF_ERROR(Resume());
    SCULL_RETURN_IF_ERROR(OpenData());
    SCULL_RETURN_IF_ERROR(CheckWritable(config_));
    if (exporter_) {
      SCULL_ASSIGN_OR_RETURN(const auto warning, exporter_->Resume());
      if (warning) Warn(config_, *warning);
    }
    SCULL_ASSIGN_OR_RETURN(log_, RunLog::Open(config_, trainer_.step()));
    return absl::OkStatus();
  }

  absl::Status TryEvaluation(const Dataset& data) const {
    SCULL_ASSIGN_OR_RETURN(const auto batches, data.Open({.batch_size = EvalBatchSize()}));
    SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> first, batches->Next());
    if (!first) return InvalidArgument("it has no rows");
    return WithSourceRow(trainer_.Evaluate(first->tensors).status(), *first, "the data");
  }

  absl::Status StartAfresh() {
    SCULL_RETURN_IF_ERROR(CheckFreshStart(config_));
    if (config_.warm_start.from.empty()) return {};
    const absl::StatusOr<WarmStartReport> report =
        ApplyWarmStart(config_.warm_start, trainer_, *config_.files);
    SCULL_RETURN_IF_ERROR(WithContext(report.status(), "warm start"));
    for (const std::string& line : Summary(*report)) Note(config_, Text("warm start: ", line));
    return {};
  }

  absl::Status Resume() {
    absl::StatusOr<LatestCheckpoint> latest =
        LoadCheckpoint(config_, trainer_.program(Mode::kPredict));
    if (absl::IsNotFound(latest.status())) return StartAfresh();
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
    std::map<std::string, std::string> of_hooks;
    for (const auto& [key, value] : checkpoint.state) {
      if (key.starts_with(kHookPrefix)) of_hooks[key.substr(kHookPrefix.size())] = value;
    }
    for (const auto& hook : config_.hooks) SCULL_RETURN_IF_ERROR(hook->OnRestore(of_hooks));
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
      if (done.ok()) wanted -= CastScalar<int64_t>(done->At(0)) / trainer_.batch_parts();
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
    absl::StatusOr<StepResult> done = trainer_.Step(batch.tensors, NextRequest());
    if (!done.ok()) {
      // Weights that have diverged must not push good checkpoints out, so only bad data saves.
      if (!BatchRowOf(done.status())) return done.status();
      return SaveBeforeFailing(WithSourceRow(done.status(), batch, "the training data"));
    }

    position_ = batch.position;
    loss_sum_ += done->loss * static_cast<double>(batch.size());
    examples_ += batch.size();
    step_examples_ += batch.size();
    ReadAhead();
    if (trainer_.step() == step_before) return absl::OkStatus();  // Still accumulating.
    ++result_.steps_run;
    progress_ = {trainer_.step(), progress_.total_steps,
                 batch.epoch,     std::exchange(step_examples_, 0),
                 done->loss,      std::move(done->fetched)};

    if (AtEnd() || Due(config_.log_steps)) SCULL_RETURN_IF_ERROR(LogLoss(*done));
    for (const auto& hook : config_.hooks) {
      SCULL_RETURN_IF_ERROR(hook->OnStep(trainer_, progress_));
      if (hook->ShouldStop() && !AtEnd()) result_.ending = Ending::kInterrupted;
    }
    if (result_.ending == Ending::kInterrupted) return Save();
    if (AtEnd() || SaveIsDue()) SCULL_RETURN_IF_ERROR(Save());
    return EvaluateIfDue();
  }

  // By the step's number alone, since fetches may change how a step is fused, and so its bits.
  StepRequest NextRequest() const {
    StepRequest request;
    if (!ahead_.empty()) return request;  // This batch makes no update.
    const int64_t step = trainer_.step() + 1;
    request.summaries = config_.log_steps > 0 && step % config_.log_steps == 0;
    for (const auto& hook : config_.hooks)
      std::ranges::copy(hook->Fetches(step), std::back_inserter(request.fetches));
    return request;
  }

  bool SaveIsDue() const {
    return Due(config_.save_steps) || Due(config_.keep_every_steps) ||
           (config_.save_seconds > 0 &&
            std::chrono::duration<double>(Clock::now() - saved_at_).count() >=
                config_.save_seconds);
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
    SCULL_RETURN_IF_ERROR(LogLoss({}));
    SCULL_RETURN_IF_ERROR(Save());
    SCULL_RETURN_IF_ERROR(Evaluate());
    SCULL_RETURN_IF_ERROR(log_->Sync());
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
  absl::Status LogLoss(const StepResult& last) {
    if (examples_ == 0) return absl::OkStatus();
    const int64_t examples = std::exchange(examples_, 0);
    std::map<std::string, double> values = last.scalars;
    values[kLossMetric] = std::exchange(loss_sum_, 0) / static_cast<double>(examples);
    return AtStep(log_->Add("train", trainer_.step(), examples, values, last.histograms));
  }

  absl::StatusOr<Checkpoint> ToCheckpoint() const {
    SCULL_ASSIGN_OR_RETURN(Checkpoint checkpoint, trainer_.ToCheckpoint());
    checkpoint.state.insert({{kPositionKey, Text(position_)},
                             {kOrderKey, Order()},
                             {kLossSumKey, Text(loss_sum_)},
                             {kExamplesKey, Text(examples_)}});
    std::map<std::string, std::string> of_hooks;
    for (const auto& hook : config_.hooks) hook->OnSave(of_hooks);
    for (const auto& [key, value] : of_hooks) checkpoint.state[Text(kHookPrefix, key)] = value;
    return SignedBy(config_, trainer_.program(Mode::kPredict), std::move(checkpoint));
  }

  absl::Status Save() {
    if (saved_step_ == trainer_.step()) return absl::OkStatus();
    SCULL_RETURN_IF_ERROR(AtStep(log_->Sync()));
    SCULL_ASSIGN_OR_RETURN(const Checkpoint checkpoint, ToCheckpoint());
    SCULL_RETURN_IF_ERROR(AtStep(
        SaveCheckpoint(JoinPath(config_.model_dir, kCheckpointsFolder), checkpoint,
                       {.keep = config_.keep_checkpoints, .keep_every = config_.keep_every_steps},
                       *config_.files)));
    saved_step_ = trainer_.step();
    saved_at_ = Clock::now();
    return eval_sets_.empty() ? AtStep(log_->WriteReport()) : absl::OkStatus();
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
    if (eval_sets_.empty() || std::exchange(evaluated_step_, trainer_.step()) == trainer_.step())
      return {};
    std::map<const Dataset*, Evaluation> known;
    for (const auto& [name, data] : eval_sets_) {
      absl::StatusOr<Evaluation> done =
          known.contains(data) ? known[data] : trainer_.Evaluate(*data, EvalBatchSize());
      if (!done.ok()) {
        return SaveBeforeFailing(AtStep(WithContext(
            done.status(), name.empty() ? "evaluating" : Text("evaluating '", name, "'"))));
      }
      done->set = name;
      known[data] = *done;
      (name.empty() ? result_.evaluation.emplace() : result_.named_evaluations[name]) = *done;
      SCULL_RETURN_IF_ERROR(AtStep(log_->Add(*done)));
      if (exporter_ && name.empty())
        SCULL_RETURN_IF_ERROR(AtStep(exporter_->Offer(*done, [this] { return ToCheckpoint(); })));
      for (const auto& hook : config_.hooks) SCULL_RETURN_IF_ERROR(hook->OnEvaluation(*done));
    }
    return AtStep(log_->WriteReport());
  }

  bool AtEnd() const { return read_status_.ok() && ahead_.empty(); }
  bool Due(int64_t interval) const { return interval > 0 && trainer_.step() % interval == 0; }
  int64_t EvalBatchSize() const {
    return (config_.eval_batch_size.value_or(config_.batch_size) - 1) / trainer_.batch_parts() + 1;
  }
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
  std::vector<std::pair<std::string, const Dataset*>> eval_sets_;  // The main one has no name.

  std::unique_ptr<FileLock> lock_;
  std::optional<RunLog> log_;
  std::optional<BestExporter> exporter_;
  std::unique_ptr<BatchIterator> batches_;
  std::deque<Batch> ahead_;  // What the current step still needs.
  absl::Status read_status_;

  int64_t position_ = 0;
  int64_t saved_step_ = 0;
  Clock::time_point saved_at_ = Clock::now();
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
                                         const Dataset& train, const Dataset* eval) {
  SCULL_RETURN_IF_ERROR(CheckRunConfig(config, eval != nullptr));
  TrainerOptions options = TrainerOptionsOf(config);
  SCULL_ASSIGN_OR_RETURN(options.batch_parts, BatchPartsFor(model, config, train));
  if (options.batch_parts > 1) {
    Note(config, Text("to stay within ", config.memory_limit_mb, " MB, each batch runs in ",
                      options.batch_parts, " parts; any batch norm sees one part at a time"));
  }
  SCULL_ASSIGN_OR_RETURN(Trainer trainer, Trainer::Create(model, train.fields(), options));
  return TrainLoop(std::move(trainer), config, train, eval).Run();
}

}  // namespace scull
