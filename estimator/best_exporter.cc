#include "scull/estimator/best_exporter.h"

#include <charconv>
#include <cmath>

namespace scull {
namespace {

// For a comparison of the user's, the export's metadata has every metric.
constexpr std::string_view kMetricPrefix = "best.";

}  // namespace

absl::StatusOr<BestExporter> BestExporter::Open(const Trainer& trainer, const RunConfig& config) {
  std::vector<std::string> names;
  for (const auto& [name, direction] : trainer.metric_directions()) {
    if (name == config.best.metric) return BestExporter(trainer, config, direction);
    names.push_back(name);
  }
  return InvalidArgument("the best model cannot be chosen by '", config.best.metric,
                         "', which is not one of the model's metrics",
                         DidYouMean(config.best.metric, names));
}

absl::StatusOr<std::optional<std::string>> BestExporter::Resume() {
  SCULL_ASSIGN_OR_RETURN(const InferenceModel current, trainer_->ToInferenceModel());
  SCULL_RETURN_IF_ERROR(CheckModelDestination(Folder(), *config_->files));
  const absl::StatusOr<InferenceModel> old =
      LoadInferenceModel(Folder(), config_->ops, *config_->files);
  if (absl::IsNotFound(old.status())) return std::nullopt;
  const std::string doomed = Text("the next evaluation will replace ", Folder(), ": ");
  if (absl::IsDataLoss(old.status())) return Text(doomed, old.status().message());
  if (!old.ok()) return old.status();

  const ModelInfo& info = old->info;
  if (!info.step || !info.score || info.score->metric != config_->best.metric) {
    return Text(doomed, "it was not chosen by '", config_->best.metric, "'");
  }
  if (trainer_->step() == 0 && old->program.fingerprint() != current.program.fingerprint()) {
    return Text(doomed, "it holds another model");
  }
  best_ = info;
  record_ = {.step = *info.step};
  for (const auto& [name, direction] : trainer_->metric_directions()) {
    double& value = record_.metrics[name] = name == info.score->metric ? info.score->value : NAN;
    if (const auto text = info.metadata.find(Text(kMetricPrefix, name));
        text != info.metadata.end())
      std::from_chars(text->second.data(), text->second.data() + text->second.size(), value);
  }
  if (trainer_->step() > 0) return std::nullopt;
  return Text(Folder(), " is from an earlier run, and stays until its ", info.score->metric, " of ",
              info.score->value, " is beaten");
}

bool BestExporter::BeatsRecord(const Evaluation& evaluation) const {
  const BestExport& best = config_->best;
  const double score = evaluation.metrics.at(best.metric);
  if (!std::isfinite(score) || !best_) return std::isfinite(score);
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
        [&](const std::string& folder) { return SaveCheckpoint(folder, checkpoint, {}, files); },
        files));
  }
  ModelInfo info = config_->model_info;
  info.step = evaluation.step;
  info.score = Score{config_->best.metric, evaluation.metrics.at(config_->best.metric)};
  for (const auto& [name, value] : evaluation.metrics) {
    if (config_->best.is_better) info.metadata[Text(kMetricPrefix, name)] = Text(value);
  }
  SCULL_RETURN_IF_ERROR(trainer_->Export(Folder(), info, files));
  best_ = std::move(info);
  record_ = {.step = evaluation.step, .metrics = evaluation.metrics};
  return absl::OkStatus();
}

bool BestExporter::OutOfPatience() const {
  const int64_t every = config_->eval_steps;
  return config_->best.patience > 0 &&
         trainer_->step() / every - record_.step / every >= config_->best.patience;
}

}  // namespace scull
