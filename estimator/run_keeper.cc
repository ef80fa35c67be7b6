#include "scull/estimator/run_keeper.h"

#include "scull/estimator/model_directory.h"

namespace scull {
namespace {

constexpr std::string_view kHookPrefix = "hook.";

}  // namespace

absl::Status RunKeeper::StartAfresh() {
  SCULL_RETURN_IF_ERROR(CheckFreshStart(config_));
  if (config_.warm_start.from.empty()) return {};
  const absl::StatusOr<WarmStartReport> report =
      ApplyWarmStart(config_.warm_start, trainer_, *config_.files);
  SCULL_RETURN_IF_ERROR(WithContext(report.status(), "warm start"));
  for (const std::string& line : Summary(*report)) Note(config_, Text("warm start: ", line));
  return {};
}

absl::StatusOr<LoopState> RunKeeper::Resume() {
  if (!config_.best.metric.empty()) {
    SCULL_ASSIGN_OR_RETURN(exporter_, BestExporter::Open(trainer_, config_));
  }
  SCULL_ASSIGN_OR_RETURN(lock_, LockModelDirectory(config_));
  const Program& predict = trainer_.program(Mode::kPredict);
  const absl::StatusOr<LatestCheckpoint> latest = LoadCheckpoint(config_, predict);
  if (absl::IsNotFound(latest.status())) {
    SCULL_RETURN_IF_ERROR(StartAfresh());
    return LoopState();
  }
  SCULL_RETURN_IF_ERROR(latest.status());
  const Checkpoint& checkpoint = latest->checkpoint;
  absl::Status fits = trainer_.Restore(checkpoint);
  fits.Update(CheckSameModel(config_, checkpoint, predict));
  SCULL_RETURN_IF_ERROR(WithContext(
      fits, Text("cannot resume from ", latest->path, " (a new model needs a new model_dir)")));
  saved_step_ = checkpoint.step;
  std::map<std::string, std::string> of_hooks;
  for (const auto& [key, value] : checkpoint.state) {
    if (key.starts_with(kHookPrefix)) of_hooks[key.substr(kHookPrefix.size())] = value;
  }
  for (const auto& hook : config_.hooks) SCULL_RETURN_IF_ERROR(hook->OnRestore(of_hooks));
  Note(config_, Text("resumed from ", latest->path));
  return checkpoint.state;
}

absl::Status RunKeeper::Start(const Progress& progress) {
  SCULL_RETURN_IF_ERROR(CheckWritable(config_));
  if (exporter_) {
    SCULL_ASSIGN_OR_RETURN(const auto warning, exporter_->Resume());
    if (warning) Warn(config_, *warning);
  }
  SCULL_ASSIGN_OR_RETURN(RunLog log, RunLog::Open(config_, trainer_.step()));
  log_ = std::make_unique<RunLog>(std::move(log));
  for (const auto& hook : config_.hooks) SCULL_RETURN_IF_ERROR(hook->OnStart(trainer_, progress));
  return {};
}

absl::Status RunKeeper::LogTraining(int64_t examples, double loss, const StepResult& last) {
  std::map<std::string, double> values = last.scalars;
  values[kLossMetric] = loss;
  return AtStep(log_->Add("train", trainer_.step(), examples, values, last.histograms));
}

absl::StatusOr<Checkpoint> RunKeeper::ToCheckpoint(const LoopState& state) const {
  SCULL_ASSIGN_OR_RETURN(Checkpoint checkpoint, trainer_.ToCheckpoint());
  checkpoint.state.insert(state.begin(), state.end());
  std::map<std::string, std::string> of_hooks;
  for (const auto& hook : config_.hooks) hook->OnSave(of_hooks);
  for (const auto& [key, value] : of_hooks) checkpoint.state[Text(kHookPrefix, key)] = value;
  return SignedBy(config_, trainer_.program(Mode::kPredict), std::move(checkpoint));
}

absl::Status RunKeeper::Save(const LoopState& state) {
  if (saved_step_ == trainer_.step()) return {};
  SCULL_RETURN_IF_ERROR(AtStep(log_->Sync()));
  SCULL_ASSIGN_OR_RETURN(const Checkpoint checkpoint, ToCheckpoint(state));
  SCULL_RETURN_IF_ERROR(AtStep(SaveCheckpoint(
      JoinPath(config_.model_dir, kCheckpointsFolder), checkpoint,
      {.keep = config_.keep_checkpoints, .keep_every = config_.keep_every_steps}, *config_.files)));
  saved_step_ = trainer_.step();
  saved_at_ = Clock::now();
  return {};
}

absl::Status RunKeeper::Record(const Evaluation& evaluation, const LoopState& state) {
  SCULL_RETURN_IF_ERROR(AtStep(log_->Add(evaluation)));
  if (exporter_ && evaluation.set.empty())
    SCULL_RETURN_IF_ERROR(
        AtStep(exporter_->Offer(evaluation, [&] { return ToCheckpoint(state); })));
  for (const auto& hook : config_.hooks) SCULL_RETURN_IF_ERROR(hook->OnEvaluation(evaluation));
  return {};
}

absl::Status RunKeeper::WriteReport() const { return AtStep(log_->WriteReport()); }

absl::Status RunKeeper::Finish() {
  SCULL_RETURN_IF_ERROR(log_->Sync());
  if (exporter_ && !exporter_->best())
    Warn(config_, Text("there is no best model: ", config_.best.metric, " was never finite"));
  if (trainer_.program(Mode::kPredict).desc().signatures.empty()) {
    Warn(config_, "nothing is exported: the model function gives no predictions");
    return {};
  }
  return AtStep(trainer_.Export(JoinPath(config_.model_dir, kFinalExportFolder), config_.model_info,
                                *config_.files));
}

double RunKeeper::SecondsSinceSave() const {
  return std::chrono::duration<double>(Clock::now() - saved_at_).count();
}

absl::Status RunKeeper::AtStep(const absl::Status& status) const {
  return status.ok() ? status : WithContext(status, Text("after step ", trainer_.step()));
}

}  // namespace scull
