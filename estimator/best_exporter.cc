#include "scull/estimator/best_exporter.h"

#include <cmath>

namespace scull {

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
  record_ = *info.score;
  record_step_ = *info.step;
  if (trainer_->step() > 0) return std::nullopt;
  return Text(Folder(), " is from an earlier run, and stays until its ", record_.metric, " of ",
              record_.value, " is beaten");
}

absl::Status BestExporter::Offer(const Evaluation& evaluation) {
  const Score score{config_->best.metric, evaluation.metrics.at(config_->best.metric)};
  const bool better = direction_ == Direction::kHigherIsBetter ? score.value > record_.value
                                                               : score.value < record_.value;
  if (!std::isfinite(score.value) || (best_ && !better)) return absl::OkStatus();
  ModelInfo info = config_->model_info;
  info.step = evaluation.step;
  info.score = score;
  SCULL_RETURN_IF_ERROR(trainer_->Export(Folder(), info, *config_->files));
  best_ = std::move(info);
  record_ = score;
  record_step_ = evaluation.step;
  return absl::OkStatus();
}

bool BestExporter::OutOfPatience() const {
  const int64_t every = config_->eval_steps;
  return config_->best.patience > 0 &&
         trainer_->step() / every - record_step_ / every >= config_->best.patience;
}

}  // namespace scull
