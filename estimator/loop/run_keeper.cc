#include "scull/estimator/loop/run_keeper.h"

#include "scull/estimator/loop/newest_checkpoint.h"
#include "scull/estimator/reporting/final_review.h"
#include "scull/estimator/settings/precision.h"

namespace scull {
namespace {

constexpr std::string_view kHookPrefix = "hook.";

RunPrecision PrecisionOf(const RunConfig& config) {
  return config.precision.value_or(RunPrecision::kFloat32);
}

absl::StatusOr<Ints> CheckpointSteps(const RunConfig& config) {
  return ListCheckpointSteps(JoinPath(config.model_dir, kCheckpointsFolder), *config.files);
}

}  // namespace

absl::Status RunKeeper::StartAfresh() {
  SCULL_RETURN_IF_ERROR(CheckFreshStart(config_));
  SCULL_RETURN_IF_ERROR(CheckNoOtherBest(config_, identity_->id()));
  if (config_.fit_first && config_.warm_start.from.empty()) {
    SCULL_ASSIGN_OR_RETURN(const std::string note, config_.fit_first(trainer_, config_));
    if (!note.empty()) Note(config_, note);
  }
  if (config_.warm_start.from.empty()) return {};
  const absl::StatusOr<WarmStartReport> report =
      ApplyWarmStart(config_.warm_start, trainer_, *config_.files);
  SCULL_RETURN_IF_ERROR(WithContext(report.status(), "warm start"));
  for (const std::string& line : Summary(*report)) Note(config_, Text("warm start: ", line));
  return {};
}

absl::Status RunKeeper::Continue(const LatestCheckpoint& latest) {
  const Checkpoint& checkpoint = latest.checkpoint;
  SCULL_ASSIGN_OR_RETURN(changes_, identity_->Continue(checkpoint.state));
  if (const absl::Status fits = trainer_.Restore(checkpoint); !fits.ok()) {
    return {fits.code(),
            Text("cannot resume from ", latest.path,
                 " (a new model needs a new model_dir): ", fits.message(),
                 changes_.empty() ? "" : "\nWhat has changed:", ListOfChanges(changes_))};
  }
  if (!changes_.empty() && !config_.allow_changed_model) {
    return absl::FailedPreconditionError(Text(
        "cannot resume from ", latest.path, ", since the run has changed:", ListOfChanges(changes_),
        "\nFor a new run set another ", RunKey(config_, "model_dir"), ", with ",
        RunKey(config_, "warm_start"),
        " to begin from these weights. To continue this one anyway, set ",
        RunKey(config_, "allow_changed_model"), "."));
  }
  saved_step_ = checkpoint.step;
  needs_old_config_ = !HasIdentity(checkpoint.state);
  if (needs_old_config_) {
    Note(config_, Text(latest.path, " holds no checksum of its data, so an edit of the rows since ",
                       "then would go unnoticed"));
  }
  std::map<std::string, std::string> of_hooks;
  for (const auto& [key, value] : checkpoint.state) {
    if (key.starts_with(kHookPrefix)) of_hooks[key.substr(kHookPrefix.size())] = value;
  }
  for (const auto& hook : config_.hooks) SCULL_RETURN_IF_ERROR(hook->OnRestore(of_hooks));
  Note(config_, Text("resumed from ", latest.path));
  if (const RunPrecision before = PrecisionIn(checkpoint.state); before != PrecisionOf(config_)) {
    Note(config_, Text("the run was trained in ", before, " up to step ", checkpoint.step,
                       ", and goes on in ", PrecisionOf(config_)));
  }
  return {};
}

absl::StatusOr<CheckpointState> RunKeeper::Resume(RunIdentity identity) {
  identity_ = std::move(identity);
  if (!config_.best.metric.empty()) {
    SCULL_ASSIGN_OR_RETURN(exporter_, BestExporter::Open(trainer_, config_));
  }
  if (HasLockFile(config_)) {
    SCULL_ASSIGN_OR_RETURN(lock_, LockModelDirectory(config_));
  }
  absl::StatusOr<LatestCheckpoint> latest = LoadCheckpoint(config_, trainer_.startup_program());
  if (!absl::IsNotFound(latest.status())) SCULL_RETURN_IF_ERROR(latest.status());
  SCULL_ASSIGN_OR_RETURN(steps_found_, CheckpointSteps(config_));
  SCULL_RETURN_IF_ERROR(CheckNothingIsReplaced(config_, /*resumes=*/latest.ok()));
  SCULL_RETURN_IF_ERROR(latest.ok() ? Continue(*latest) : StartAfresh());
  return latest.ok() ? std::move(latest->checkpoint.state) : CheckpointState();
}

// The lock is a file, so a directory that has none gets it only after the checks.
absl::Status RunKeeper::Lock() {
  if (lock_) return {};
  SCULL_ASSIGN_OR_RETURN(lock_, LockModelDirectory(config_));
  SCULL_ASSIGN_OR_RETURN(const Ints steps, CheckpointSteps(config_));
  if (steps == steps_found_) return {};
  return absl::AbortedError(Text("another run has just trained in ", config_.model_dir));
}

absl::Status RunKeeper::Start(const Progress& progress, bool has_steps_left,
                              const BestExporter::Judge& judge) {
  if (!changes_.empty() && !has_steps_left) {
    return absl::FailedPreconditionError(
        Text("the run in ", config_.model_dir, " ended at step ", trainer_.step(),
             ", so nothing would be trained with these changes:", ListOfChanges(changes_),
             "\nRaise ", RunKey(config_, "epochs"), " or ", RunKey(config_, "max_steps"),
             ", or set another ", RunKey(config_, "model_dir"), "."));
  }
  SCULL_RETURN_IF_ERROR(Lock());
  SCULL_RETURN_IF_ERROR(CheckWritable(config_));
  for (const auto& hook : config_.hooks) SCULL_RETURN_IF_ERROR(hook->OnStart(trainer_, progress));

  const bool has_changed = !changes_.empty();
  if (has_changed) Note(config_, Text("continuing with changes:", ListOfChanges(changes_)));
  if (exporter_) {
    SCULL_RETURN_IF_ERROR(exporter_->Resume(identity_->id(), has_changed, judge));
  } else if (has_changed || (has_steps_left && config_.best.metric.empty())) {
    // Whoever opens the model directory takes its best export, which this run is leaving behind.
    SCULL_RETURN_IF_ERROR(SetBestAside(config_));
  }
  SCULL_ASSIGN_OR_RETURN(RunLog log, RunLog::Open(config_, trainer_.step()));
  log_ = std::make_unique<RunLog>(std::move(log));
  // A run with no step left keeps the config that trained it. A checkpoint with no identity needs
  // its config too, so that stays until there is a newer checkpoint.
  const bool has_config =
      config_.files->Stat(JoinPath(config_.model_dir, kResolvedConfigFile)).ok();
  if (!needs_old_config_ && (has_steps_left || !has_config)) SCULL_RETURN_IF_ERROR(WriteConfig());
  // A run that fails has no result, so this may be the only place where its warnings stay.
  return warnings_.all().empty() ? absl::OkStatus() : WriteReport();
}

absl::Status RunKeeper::WriteConfig() const {
  const std::string& resolved = config_.description.resolved_config;
  if (resolved.empty()) return {};
  return WriteFileAtomically(JoinPath(config_.model_dir, kResolvedConfigFile),
                             Text(kResolvedConfigHeader, "\n", resolved), *config_.files);
}

void RunKeeper::Trained(const Batch& batch, int64_t start) {
  if (identity_) identity_->Trained(batch, start);
}

absl::Status RunKeeper::LogTraining(int64_t examples, double loss, const StepResult& last) {
  std::map<std::string, double> values = last.scalars;
  values[kLossMetric] = loss;
  return AtStep(log_->Add("train", trainer_.step(), examples, values, last.histograms));
}

absl::StatusOr<Checkpoint> RunKeeper::ToCheckpoint(const CheckpointState& state) const {
  SCULL_ASSIGN_OR_RETURN(Checkpoint checkpoint, trainer_.ToCheckpoint());
  checkpoint.state.insert(state.begin(), state.end());
  std::map<std::string, std::string> of_hooks;
  for (const auto& hook : config_.hooks) hook->OnSave(of_hooks);
  for (const auto& [key, value] : of_hooks) checkpoint.state[Text(kHookPrefix, key)] = value;
  identity_->AddTo(checkpoint.state);
  checkpoint.state[kPrecisionKey] = ToString(PrecisionOf(config_));
  return checkpoint;
}

absl::Status RunKeeper::Save(const CheckpointState& state) {
  if (saved_step_ == trainer_.step()) return {};
  SCULL_RETURN_IF_ERROR(AtStep(log_->Sync()));
  SCULL_ASSIGN_OR_RETURN(const Checkpoint checkpoint, ToCheckpoint(state));
  SCULL_RETURN_IF_ERROR(
      AtStep(SaveCheckpoint(JoinPath(config_.model_dir, kCheckpointsFolder), checkpoint,
                            {.keep = config_.keep_checkpoints,
                             .keep_every = config_.keep_every_steps,
                             .whole = config_.whole_checkpoints},
                            *config_.files)));
  saved_step_ = trainer_.step();
  saved_at_ = Clock::now();
  if (!needs_old_config_) return {};
  needs_old_config_ = false;
  return AtStep(WriteConfig());
}

absl::Status RunKeeper::Record(const Evaluation& evaluation, const CheckpointState& state) {
  SCULL_RETURN_IF_ERROR(AtStep(log_->Add(evaluation)));
  if (exporter_ && evaluation.set.empty())
    SCULL_RETURN_IF_ERROR(
        AtStep(exporter_->Offer(evaluation, [&] { return ToCheckpoint(state); })));
  for (const auto& hook : config_.hooks) SCULL_RETURN_IF_ERROR(hook->OnEvaluation(evaluation));
  if (config_.sample_answers && can_answer_ && evaluation.set.empty()) AddSampleAnswers();
  return {};
}

void RunKeeper::AddSampleAnswers() {
  absl::StatusOr<std::vector<SampleAnswer>> answers = config_.sample_answers(trainer_, config_);
  can_answer_ = answers.ok();
  if (answers.ok()) return log_->AddAnswers(trainer_.step(), *std::move(answers));
  Warn(config_, Text("the report gets no more sample answers: ", answers.status().message()));
}

absl::Status RunKeeper::WriteReport() const { return AtStep(log_->WriteReport(warnings_.all())); }

absl::StatusOr<std::optional<InferenceModel>> RunKeeper::BestIfFinal() const {
  if (!config_.best.is_final || !best()) return std::nullopt;
  return LoadInferenceModel(JoinPath(config_.model_dir, kBestExportFolder), config_.ops,
                            *config_.files);
}

absl::Status RunKeeper::Finish() {
  SCULL_RETURN_IF_ERROR(log_->Sync());
  if (exporter_ && !exporter_->best())
    Warn(config_, Text("there is no best model: ", config_.best.metric, " was never finite"));
  if (trainer_.program(Mode::kPredict).desc().signatures.empty()) {
    Warn(config_, "nothing is exported: the model function gives no predictions");
    return WriteReport();
  }
  SCULL_RETURN_IF_ERROR(WriteReport());
  SCULL_ASSIGN_OR_RETURN(const std::optional<InferenceModel> best, BestIfFinal());
  const std::string folder = JoinPath(config_.model_dir, kFinalExportFolder);
  return AtStep(best ? SaveInferenceModel(folder, *best, *config_.files)
                     : trainer_.Export(folder, config_.model_info, *config_.files));
}

absl::Status RunKeeper::Review() {
  if (config_.description.reviewer == nullptr) return {};
  trainer_.ReleaseWorkingMemory();  // The review loads the export beside the trainer's state.
  ReviewFinalModel(config_, trainer_.step() * trainer_.batches_per_step(), *log_);
  return WriteReport();
}

double RunKeeper::SecondsSinceSave() const {
  return std::chrono::duration<double>(Clock::now() - saved_at_).count();
}

absl::Status RunKeeper::AtStep(const absl::Status& status) const {
  return status.ok() ? status : WithContext(status, Text("after step ", trainer_.step()));
}

}  // namespace scull
