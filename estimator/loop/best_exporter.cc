#include "scull/estimator/loop/best_exporter.h"

#include <charconv>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "scull/estimator/identity/program_description.h"
#include "scull/estimator/identity/run_identity.h"
#include "scull/estimator/loop/model_directory.h"
#include "scull/io/tensors/state_checks.h"

namespace scull {
namespace {

// BestExport::is_better may read any metric, so the export's metadata then has each under this
// prefix.
constexpr std::string_view kMetricPrefix = "best.";

// Another device, or another number of ranks, moves a score by less than this share of it.
constexpr double kRounding = 1e-5;

// A small file beside export/best says whose model that is, and what its score means. A run writes
// it before it exports anything, so it also covers a model from before the run's first checkpoint.
struct Claim {
  static std::string Path(const RunConfig& config) {
    return JoinPath(config.model_dir, "export/.best");
  }

  // No value if there is no such file, or if it cannot be understood.
  static std::optional<Claim> Read(const RunConfig& config) {
    constexpr uint64_t kMostBytes = 1024;
    const std::vector<std::string> lines =
        absl::StrSplit(ReadFile(Path(config), kMostBytes, *config.files).value_or(""), '\n');
    Claim claim;
    if (lines.size() < 3 || !absl::SimpleAtoi(lines[2], &claim.scored_again_at))
      return std::nullopt;
    claim.run_id = lines[0];
    claim.judge = lines[1];
    return claim;
  }

  absl::Status Write(const RunConfig& config) const {
    return WriteFileAtomically(Path(config), Text(run_id, "\n", judge, "\n", scored_again_at, "\n"),
                               *config.files);
  }

  bool operator==(const Claim&) const = default;

  std::string run_id;
  std::string judge;  // Checksums of the evaluation's program and of its data.
  int64_t scored_again_at = 0;
};

}  // namespace

absl::StatusOr<std::optional<InferenceModel>> LoadBest(const RunConfig& config) {
  absl::StatusOr<InferenceModel> model =
      LoadInferenceModel(JoinPath(config.model_dir, kBestExportFolder), config.ops, *config.files);
  if (model.ok()) return *std::move(model);
  if (absl::IsNotFound(model.status()) || absl::IsDataLoss(model.status())) return std::nullopt;
  return model.status();
}

absl::StatusOr<BestExporter> BestExporter::Open(Trainer& trainer, const RunConfig& config) {
  const std::map<std::string, Direction> directions = trainer.metric_directions();
  if (const auto found = directions.find(config.best.metric); found != directions.end())
    return BestExporter(trainer, config, found->second);
  return InvalidArgument("the best model cannot be chosen by '", config.best.metric,
                         "', which is not one of the model's metrics",
                         DidYouMean(config.best.metric, NamesOf(directions)));
}

absl::Status BestExporter::Resume(const std::string& run_id, bool run_has_changed,
                                  const Judge& judge) {
  SCULL_ASSIGN_OR_RETURN(const DataFingerprint data, judge.data->Fingerprint());
  Claim claim{run_id, Text(trainer_->program(Mode::kEval).fingerprint(), " ", data.checksum)};
  const std::optional<Claim> earlier = Claim::Read(*config_);

  absl::StatusOr<InferenceModel> old = LoadInferenceModel(Folder(), config_->ops, *config_->files);
  if (absl::IsDataLoss(old.status())) {
    Warn(*config_,
         Text("the next evaluation will replace ", Folder(), ": ", old.status().message()));
  } else if (!old.ok()) {
    if (!absl::IsNotFound(old.status())) return old.status();
  } else if (earlier && earlier->run_id != run_id) {
    SCULL_RETURN_IF_ERROR(SetBestAside(*config_));
  } else {
    scored_again_at_ = earlier ? earlier->scored_again_at : 0;
    const bool is_scored_alike = earlier && earlier->judge == claim.judge && data.is_complete;
    SCULL_RETURN_IF_ERROR(TakeUp(*std::move(old), run_has_changed, is_scored_alike, judge));
  }
  claim.scored_again_at = scored_again_at_;
  return claim == earlier ? absl::OkStatus() : claim.Write(*config_);
}

absl::Status BestExporter::TakeUp(InferenceModel old, bool run_has_changed, bool is_scored_alike,
                                  const Judge& judge) {
  const Program& predict = trainer_->program(Mode::kPredict);
  if (PreprocessingOf(old.info) != PreprocessingOf(config_->model_info) ||
      !CheckIsExactState(predict, old.weights).ok() ||
      (run_has_changed && DescribePredictions(old.program) != DescribePredictions(predict)))
    return SetBestAside(*config_);

  const std::string& metric = config_->best.metric;
  const Score stored = old.info.score.value_or(Score());
  const bool is_stale = run_has_changed || stored.metric != metric;
  if (is_stale || !is_scored_alike) {
    SCULL_ASSIGN_OR_RETURN(Evaluation evaluation, ScoreWeights(old.weights, judge));
    const double value = evaluation.metrics.at(metric);
    if (!std::isfinite(value)) return SetBestAside(*config_);
    if (is_stale || std::abs(stored.value - value) > kRounding * std::abs(value)) {
      evaluation.step = old.info.step.value_or(0);
      old.info = InfoFor(evaluation);
      SCULL_RETURN_IF_ERROR(SaveInferenceModel(Folder(), old, *config_->files));
      scored_again_at_ = trainer_->step();
      Note(*config_, Text(Folder(), " was scored again; its ", metric, " is now ", value));
    }
  }
  TakeRecord(std::move(old.info));
  return {};
}

// Lends the trainer these weights for one evaluation, and then gives it its own again.
absl::StatusOr<Evaluation> BestExporter::ScoreWeights(const TensorMap& weights,
                                                      const Judge& judge) const {
  SCULL_ASSIGN_OR_RETURN(const Checkpoint own, trainer_->ToCheckpoint());
  SCULL_RETURN_IF_ERROR(trainer_->SetWeights(weights));
  absl::StatusOr<Evaluation> evaluation = trainer_->Evaluate(*judge.data, judge.batch_size);
  SCULL_RETURN_IF_ERROR(trainer_->Restore(own));
  SCULL_RETURN_IF_ERROR(WithContext(evaluation.status(), Text("scoring ", Folder())));
  return evaluation;
}

void BestExporter::TakeRecord(ModelInfo info) {
  record_ = {.step = info.step.value_or(0)};
  for (const auto& [name, direction] : trainer_->metric_directions()) {
    double& value = record_.metrics[name];
    value = NAN;
    if (info.score && info.score->metric == name) value = info.score->value;
    if (const auto text = info.metadata.find(Text(kMetricPrefix, name));
        text != info.metadata.end())
      std::from_chars(text->second.data(), text->second.data() + text->second.size(), value);
  }
  best_ = std::move(info);
}

ModelInfo BestExporter::InfoFor(const Evaluation& evaluation) const {
  ModelInfo info = config_->model_info;
  info.step = evaluation.step;
  info.score = Score{config_->best.metric, evaluation.metrics.at(config_->best.metric)};
  for (const auto& [name, value] : evaluation.metrics) {
    if (config_->best.is_better) info.metadata[Text(kMetricPrefix, name)] = Text(value);
  }
  return info;
}

bool BestExporter::BeatsRecord(const Evaluation& evaluation) const {
  const BestExport& best = config_->best;
  const double score = evaluation.metrics.at(best.metric);
  if (!std::isfinite(score)) return false;
  if (!best_) return true;
  if (best.is_better) {
    // A resumed run repeats evaluations, which the comparison has already seen.
    return evaluation.metrics != record_.metrics && best.is_better(evaluation, record_);
  }
  const double gain = score - record_.metrics.at(best.metric);
  return (direction_ == Direction::kHigherIsBetter ? gain : -gain) > best.min_delta;
}

absl::Status BestExporter::Offer(const Evaluation& evaluation,
                                 const std::function<absl::StatusOr<Checkpoint>()>& to_checkpoint) {
  if (!BeatsRecord(evaluation)) return absl::OkStatus();
  FileSystem& files = *config_->files;
  // Before the export, which commits the record: after a crash between them, both are done again.
  if (config_->best.checkpoint) {
    SCULL_ASSIGN_OR_RETURN(const Checkpoint checkpoint, to_checkpoint());
    SCULL_RETURN_IF_ERROR(ReplaceDirectoryAtomically(
        JoinPath(config_->model_dir, kBestCheckpointFolder),
        [&](const std::string& folder) {
          return SaveCheckpoint(folder, checkpoint, {.whole = config_->whole_checkpoints}, files);
        },
        files));
  }
  ModelInfo info = InfoFor(evaluation);
  SCULL_RETURN_IF_ERROR(trainer_->Export(Folder(), info, files));
  best_ = std::move(info);
  record_ = {.step = evaluation.step, .metrics = evaluation.metrics};
  return absl::OkStatus();
}

bool BestExporter::OutOfPatience() const {
  const int64_t every = config_->eval_steps;
  const int64_t since = std::max(record_.step, scored_again_at_);
  return config_->best.patience > 0 &&
         trainer_->step() / every - since / every >= config_->best.patience;
}

absl::Status CheckNoOtherBest(const RunConfig& config, const std::string& run_id) {
  SCULL_ASSIGN_OR_RETURN(const std::optional<InferenceModel> old, LoadBest(config));
  // With the same id it is from this very run, which was killed before its first checkpoint.
  if (!old || Claim::Read(config).value_or(Claim()).run_id == run_id) return {};
  return absl::FailedPreconditionError(
      Text(JoinPath(config.model_dir, kBestExportFolder), " holds the model of another run, and ",
           "there is no checkpoint to resume; move it away or set another ",
           RunKey(config, "model_dir")));
}

absl::Status SetBestAside(const RunConfig& config) {
  SCULL_ASSIGN_OR_RETURN(const std::optional<InferenceModel> old, LoadBest(config));
  if (!old) return {};
  const std::string folder = JoinPath(config.model_dir, kBestExportFolder);
  std::string aside;
  for (int number = 1; aside.empty() || config.files->Stat(aside).ok(); ++number)
    aside = Text(folder, "_earlier_", number);
  // A copy, since not every file system can rename a folder.
  SCULL_RETURN_IF_ERROR(SaveInferenceModel(aside, *old, *config.files));
  SCULL_RETURN_IF_ERROR(RemoveTree(folder, *config.files));
  Note(config, Text(folder, " held a model that is not this run's best; it is now ", aside));
  return {};
}

}  // namespace scull
