// TrainLoop decides what happens when, and leaves the work to others: a BatchQueue reads the data,
// the Trainer makes the steps, EvaluationSets evaluates, and a RunKeeper does all that touches the
// model directory.
//
// After each step come, where they are due: the line in the log, the checkpoint, the evaluation and
// the best export. A resumed run repeats its checkpoint's evaluation, and the log and the exporter
// ignore a repeat. Every rank runs this loop, and the ranks agree on each status before any of them
// acts on it.
#include "scull/estimator/loop/train_loop.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <numeric>

#include "scull/estimator/loop/batch_queue.h"
#include "scull/estimator/loop/evaluation_sets.h"
#include "scull/estimator/loop/run_keeper.h"
#include "scull/estimator/memory/memory_limit.h"
#include "scull/estimator/settings/declared_settings.h"
#include "scull/estimator/step/feeds.h"
#include "scull/estimator/step/replicas.h"

namespace scull {
namespace {

// The loop's own entries in a checkpoint's state.
constexpr char kPositionKey[] = "dataset.position";
constexpr char kLossSumKey[] = "log.loss_sum";
constexpr char kExamplesKey[] = "log.examples";
constexpr char kTrainedTokensKey[] = "log.trained_tokens";

// Gives 0 for "", since a checkpoint that a Trainer saved has none of those entries.
template <typename T>
T ParsedNumber(const std::string& text) {
  T number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// Whether the program has a batch norm that gets just one value of each channel from a lone row.
bool NormalizesOnlyAcrossRows(const Program& program) {
  return std::ranges::any_of(program.ops(), [&](const OpDesc& op) {
    if (op.type != "batch_norm") return false;
    const Shape& shape = program.FindVar(op.inputs[0])->type.shape;
    return Product({shape.begin() + 2, shape.end()}) == 1;
  });
}

// What some batches of a language model add up to.
struct TokenTally {
  void Add(const TokenTally& other) {
    tokens.read += other.tokens.read;
    tokens.trained += other.tokens.trained;
    loss_sum += other.loss_sum;
    seconds += other.seconds;
  }
  double MeanLoss() const {
    return loss_sum / static_cast<double>(std::max<int64_t>(1, tokens.trained));
  }
  std::optional<double> Speed() const {
    if (seconds <= 0) return std::nullopt;
    return static_cast<double>(tokens.read) / seconds;
  }

  TokenCounts tokens;
  double loss_sum = 0;  // Over the trained tokens.
  double seconds = 0;
};

class TrainLoop {
 public:
  TrainLoop(Trainer trainer, const RunConfig& config, const Dataset& train, const Dataset* eval,
            int64_t eval_rows, const WarningList& warnings)
      : trainer_(std::move(trainer)),
        config_(config),
        team_(config.ranks),
        train_(train),
        batches_(trainer_, config),
        eval_sets_(trainer_, config, eval, eval_rows),
        judge_{eval, eval_rows},
        keeper_(trainer_, config, warnings) {}

  absl::StatusOr<TrainResult> Run(const ModelFunction& model) {
    SCULL_RETURN_IF_ERROR(Prepare(model));
    if (trainer_.step() > 0 || config_.evaluates_first) SCULL_RETURN_IF_ERROR(EvaluateIfDue());
    while (result_.ending == Ending::kFinished && !AtEnd()) SCULL_RETURN_IF_ERROR(RunBatch());
    if (result_.ending != Ending::kInterrupted) SCULL_RETURN_IF_ERROR(Finish());
    SCULL_RETURN_IF_ERROR(CheckMemoryLimit(config_));
    result_.step = trainer_.step();
    result_.tokens_per_second = call_tokens_.Speed();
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
    for (const auto& [name, set] : eval_sets_.all())
      data += Text(", ", set->row_count().value_or(0));
    SCULL_RETURN_IF_ERROR(CheckSameJob(team_, trainer_, config_, data));
    if (const int64_t batches = trainer_.batches_per_step();
        batches > 1 && progress_.total_steps == 0)
      return InvalidArgument("a step accumulates ", batches,
                             " batches, but the whole run has fewer");
    SCULL_RETURN_IF_ERROR(eval_sets_.TryFirstBatches());
    SCULL_RETURN_IF_ERROR(Resume(model, *fingerprint));
    SCULL_RETURN_IF_ERROR(batches_.Open(train_, position_));
    progress_.step = trainer_.step();
    return team_.OnLeader([&] { return keeper_.Start(progress_, !AtEnd(), judge_); });
  }

  // Rank 0 loads the checkpoint or the warm start, if there is one, and the others copy its state.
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
    position_ = ParsedNumber<int64_t>(start.state[kPositionKey]);
    loss_sum_ = ParsedNumber<double>(start.state[kLossSumKey]);
    examples_ = ParsedNumber<int64_t>(start.state[kExamplesKey]);
    if (config_.counts_tokens) {
      line_tokens_.tokens.trained = ParsedNumber<int64_t>(start.state[kTrainedTokensKey]);
      line_tokens_.loss_sum = loss_sum_;
    }
    return team_.Together(team_.is_leader() ? absl::OkStatus() : trainer_.Restore(start));
  }

  CheckpointState State() const {
    CheckpointState state = RecordOfParts(config_, trainer_.batch_parts());
    state[kPositionKey] = Text(position_);
    state[kLossSumKey] = Text(config_.counts_tokens ? line_tokens_.loss_sum : loss_sum_);
    state[kExamplesKey] = Text(examples_);
    if (config_.counts_tokens) state[kTrainedTokensKey] = Text(line_tokens_.tokens.trained);
    return state;
  }

  // Trains on the next batch, which is a whole step unless the model accumulates gradients.
  absl::Status RunBatch() {
    const absl::StatusOr<Batch> batch = batches_.Take();
    if (!batch.ok()) return SaveBeforeFailing(batch.status());
    const int64_t step_before = trainer_.step();
    const int64_t rows = std::max(batch->size(), batch->whole_size);  // Of all ranks.
    if (rows < 2 * int64_t{team_.size()}) SCULL_RETURN_IF_ERROR(PrepareForLoneRow());
    if (const absl::Status fits = CheckMemoryLimit(config_); !fits.ok())
      return SaveBeforeFailing(fits);
    SCULL_ASSIGN_OR_RETURN(const StepRequest request, NextRequest());
    const auto start = std::chrono::steady_clock::now();
    absl::StatusOr<StepResult> done = trainer_.Step(batch->tensors, request);
    if (!done.ok()) return FailStep(done.status(), *batch);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    if (config_.counts_tokens) SCULL_RETURN_IF_ERROR(TallyTokens(*batch, done->loss, time.count()));

    keeper_.Trained(*batch, position_);
    position_ = batch->position;
    loss_sum_ += done->loss * static_cast<double>(rows);
    examples_ += rows;
    step_examples_ += rows;
    batches_.ReadAhead();
    if (trainer_.step() == step_before) return {};  // It is still accumulating.
    return AfterStep(batch->epoch, *std::move(done));
  }

  // `loss` is that of the whole batch, of which this rank has `own`.
  absl::Status TallyTokens(const Batch& own, double loss, double seconds) {
    const TokenCounts counts = CountTokens(own.tensors);
    SCULL_ASSIGN_OR_RETURN(const Ints read, team_.Gather(counts.read));
    SCULL_ASSIGN_OR_RETURN(const Ints trained, team_.Gather(counts.trained));
    const TokenCounts whole{std::reduce(read.begin(), read.end()),
                            std::reduce(trained.begin(), trained.end())};
    for (TokenTally* tally : {&step_tokens_, &line_tokens_, &call_tokens_})
      tally->Add({whole, loss * static_cast<double>(whole.trained), seconds});
    return {};
  }

  // Logs, calls the hooks, saves and evaluates, where each is due.
  absl::Status AfterStep(int64_t epoch, StepResult done) {
    ++result_.steps_run;
    const TokenTally tally = std::exchange(step_tokens_, {});
    progress_ = {.step = trainer_.step(),
                 .total_steps = progress_.total_steps,
                 .epoch = epoch,
                 .examples = std::exchange(step_examples_, 0),
                 .loss = config_.counts_tokens ? tally.MeanLoss() : done.loss,
                 .fetched = std::move(done.fetched),
                 .tokens = tally.tokens,
                 .seconds = tally.seconds};
    if (AtEnd() || Due(config_.log_steps)) SCULL_RETURN_IF_ERROR(LogLoss(done));
    SCULL_ASSIGN_OR_RETURN(const Wish wish, CallHooks());
    if (wish == kStop && !AtEnd()) result_.ending = Ending::kInterrupted;
    if (wish != kGoOn || AtEnd() || Due(config_.save_steps) || Due(config_.keep_every_steps))
      SCULL_RETURN_IF_ERROR(Save());
    return result_.ending == Ending::kInterrupted ? absl::OkStatus() : EvaluateIfDue();
  }

  // Weights that have diverged must not push good checkpoints out, so it saves only if a bad row
  // caused the failure.
  absl::Status FailStep(const absl::Status& own, const Batch& batch) {
    const bool has_bad_row = BatchRowOf(own).has_value();
    if (!team_.Any(has_bad_row).value_or(has_bad_row)) return team_.Together(own);
    return SaveBeforeFailing(team_.Together(
        has_bad_row ? WithSourceRow(own, batch, "the training data") : absl::OkStatus()));
  }

  // What the next batch's run is to fetch. It follows from the step's number alone, and is the same
  // on every rank, since fetches may change how a step is fused, and so its bits.
  absl::StatusOr<StepRequest> NextRequest() const {
    StepRequest request;
    if (batches_.HasMoreForStep()) return request;  // This batch makes no update.
    const int64_t step = trainer_.step() + 1;
    request.summaries = config_.log_steps > 0 && step % config_.log_steps == 0;
    for (const auto& hook : config_.hooks)
      std::ranges::copy(hook->Fetches(step), std::back_inserter(request.fetches));
    SCULL_RETURN_IF_ERROR(team_.Share(request.fetches));
    return request;
  }

  // What rank 0's clock and hooks, or any rank's should_stop, ask for. A wish overrides those
  // that are listed before it.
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

  // Batch norm normalises a batch of one row by its running statistics. Only rank 0's are in the
  // checkpoints, so the other ranks take those first; otherwise a resumed run would differ.
  absl::Status PrepareForLoneRow() {
    if (!NormalizesOnlyAcrossRows(trainer_.program(Mode::kTrain))) return {};
    if (!noted_lone_row_) {
      noted_lone_row_ = true;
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
    if (config_.best.is_final) SCULL_RETURN_IF_ERROR(PutBestInResult());
    SCULL_RETURN_IF_ERROR(team_.OnLeader([this] { return keeper_.Finish(); }));
    return team_.OnLeader([this] { return keeper_.Review(); });
  }

  // Replaces the result's evaluations by those of the best model, whose weights the trainer takes.
  absl::Status PutBestInResult() {
    Checkpoint best{.step = trainer_.step()};
    SCULL_RETURN_IF_ERROR(team_.OnLeader([&]() -> absl::Status {
      SCULL_ASSIGN_OR_RETURN(std::optional<InferenceModel> model, keeper_.BestIfFinal());
      if (model) best = {model->info.step.value_or(0), std::move(model->weights)};
      return {};
    }));
    SCULL_RETURN_IF_ERROR(team_.Share(best));
    if (best.step == trainer_.step()) return {};
    SCULL_RETURN_IF_ERROR(team_.Together(trainer_.SetWeights(best.tensors)));
    eval_sets_.ForgetResults();
    for (const EvaluationSets::Set& set : eval_sets_.all()) {
      SCULL_ASSIGN_OR_RETURN(Evaluation evaluation, eval_sets_.Evaluate(set));
      evaluation.step = best.step;
      PutInResult(evaluation);
    }
    Note(config_, Text("the final model is that of step ", best.step, ", which had the best ",
                       config_.best.metric));
    return {};
  }

  void PutInResult(const Evaluation& evaluation) {
    if (evaluation.set.empty()) {
      result_.evaluation = evaluation;
    } else {
      result_.named_evaluations[evaluation.set] = evaluation;
    }
  }

  // Logs the mean loss over the examples, or the trained tokens, since the last line.
  absl::Status LogLoss(StepResult last) {
    if (examples_ == 0) return {};
    const int64_t examples = std::exchange(examples_, 0);
    double loss = std::exchange(loss_sum_, 0) / static_cast<double>(examples);
    if (config_.counts_tokens) {
      const TokenTally tally = std::exchange(line_tokens_, {});
      loss = tally.MeanLoss();
      last.scalars[kPerplexityMetric] = std::exp(loss);
      if (const std::optional<double> speed = tally.Speed()) last.scalars[kTokenSpeedName] = *speed;
    }
    return team_.OnLeader([&] { return keeper_.LogTraining(examples, loss, last); });
  }

  absl::Status Save() {
    SCULL_RETURN_IF_ERROR(FollowLeader(team_, config_, trainer_));
    return team_.OnLeader([this] {
      SCULL_RETURN_IF_ERROR(keeper_.Save(State()));
      // A run that evaluates writes its report then instead.
      return eval_sets_.all().empty() ? keeper_.WriteReport() : absl::OkStatus();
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

  // Evaluates and records every set, unless this step has been evaluated already.
  absl::Status Evaluate() {
    if (eval_sets_.all().empty() || evaluated_step_ == trainer_.step()) return {};
    evaluated_step_ = trainer_.step();
    SCULL_RETURN_IF_ERROR(FollowLeader(team_, config_, trainer_));
    for (const EvaluationSets::Set& set : eval_sets_.all()) {
      const absl::StatusOr<Evaluation> done = eval_sets_.Evaluate(set);
      if (!done.ok()) return SaveBeforeFailing(done.status());
      PutInResult(*done);
      SCULL_RETURN_IF_ERROR(team_.OnLeader([&] { return keeper_.Record(*done, State()); }));
    }
    return team_.OnLeader([this] { return keeper_.WriteReport(); });
  }

  // Only rank 0 has the best export, but every rank returns its step and score.
  absl::Status ShareBest() {
    result_.best = keeper_.best();
    std::vector<std::string> record;
    if (const auto& best = result_.best; best && best->score)
      record = {Text(best->step.value_or(0)), Text(best->score->value)};
    SCULL_RETURN_IF_ERROR(team_.Share(record));
    if (team_.is_leader() || record.empty()) return {};
    ModelInfo& best = result_.best.emplace(config_.model_info);
    best.step = ParsedNumber<int64_t>(record[0]);
    best.score = Score{config_.best.metric, ParsedNumber<double>(record[1])};
    return {};
  }

  bool AtEnd() const { return batches_.AtEnd(); }
  bool Due(int64_t interval) const { return interval > 0 && trainer_.step() % interval == 0; }

  Trainer trainer_;
  const RunConfig& config_;
  const Team team_;
  const Dataset& train_;
  BatchQueue batches_;
  EvaluationSets eval_sets_;
  const BestExporter::Judge judge_;
  RunKeeper keeper_;

  int64_t position_ = 0;  // In the training data, after the last batch that was trained on.
  int64_t evaluated_step_ = -1;
  double loss_sum_ = 0;  // Both since the last line of the log.
  int64_t examples_ = 0;
  int64_t step_examples_ = 0;  // Since the last update.
  // Since the last update, since the last line of the log, and in this call.
  TokenTally step_tokens_, line_tokens_, call_tokens_;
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
  TrainerOptions options = TrainerOptionsOf(config, eval);
  options.batch_parts = sizes.parts;
  options.executor.arena_budget = sizes.arena_budget;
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
