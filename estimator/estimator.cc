#include "scull/estimator/estimator.h"

#include "scull/estimator/averages.h"
#include "scull/estimator/built_model.h"
#include "scull/estimator/evaluator.h"
#include "scull/estimator/grafted_evaluation.h"
#include "scull/estimator/model_directory.h"
#include "scull/estimator/replicas.h"
#include "scull/estimator/train_loop.h"
#include "scull/io/quantize/quantize.h"
#include "scull/io/state_checks.h"

namespace scull {
namespace {

absl::StatusOr<BuiltModel> Build(const ModelFunction& model, const RunConfig& config,
                                 const Dataset& data, Mode mode) {
  return BuildModel(model, data.fields(), mode, TrainerOptionsOf(config));
}

int64_t BatchSize(const RunConfig& config) {
  return config.eval_batch_size.value_or(config.batch_size);
}

bool HasLevels(const InferenceModel& model) {
  return std::ranges::count(model.program.ops(), "dequantize", &OpDesc::type) > 0;
}

// Only rank 0 need have the files.
absl::StatusOr<LatestCheckpoint> SharedCheckpoint(const RunConfig& config, const Program& predict) {
  const Team team(config.ranks);
  LatestCheckpoint latest{.path = "the checkpoint"};
  SCULL_RETURN_IF_ERROR(team.OnLeader([&]() -> absl::Status {
    SCULL_ASSIGN_OR_RETURN(latest, LoadCheckpoint(config, predict));
    return {};
  }));
  SCULL_RETURN_IF_ERROR(team.Share(latest.checkpoint));
  return latest;
}

// `source` names where the weights are from.
absl::StatusOr<Evaluation> EvaluateWeights(const BuiltModel& built, const RunConfig& config,
                                           const Dataset& data, const TensorMap& weights,
                                           int64_t step, const std::string& source) {
  for (const std::string& warning : built.warnings) Warn(config, warning);
  const Team team(config.ranks);
  SCULL_RETURN_IF_ERROR(
      CheckSame(team, "data", Text(data.row_count().value_or(0), " ", BatchSize(config))));
  SCULL_RETURN_IF_ERROR(
      CheckSame(team, "model", Text(built.main.fingerprint(), PreprocessingOf(config.model_info))));
  absl::StatusOr<TensorMap> state = SelectState(built.main, weights);
  SCULL_RETURN_IF_ERROR(
      team.Together(WithContext(state.status(), source + " does not fit the evaluation")));
  SCULL_RETURN_IF_ERROR(team.Share(*state));
  const Scope scope(*state);
  const Executor executor(TrainerOptionsOf(config).executor);
  Evaluator evaluator(built, executor, scope);
  SCULL_RETURN_IF_ERROR(evaluator.Add(data, BatchSize(config), team));
  return evaluator.Finish(step);
}

}  // namespace

absl::StatusOr<TrainResult> Estimator::Train(const Dataset& train) const {
  SCULL_ASSIGN_OR_RETURN(const RunConfig config, ForThisRank(config_));
  return RunTrainLoop(model_, config, train, nullptr);
}

absl::StatusOr<TrainResult> Estimator::TrainAndEvaluate(const Dataset& train,
                                                        const Dataset& eval) const {
  SCULL_ASSIGN_OR_RETURN(const RunConfig config, ForThisRank(config_));
  return RunTrainLoop(model_, config, train, &eval);
}

absl::StatusOr<Evaluation> Estimator::Evaluate(const Dataset& data) const {
  SCULL_ASSIGN_OR_RETURN(const RunConfig config, ForThisRank(config_));
  SCULL_ASSIGN_OR_RETURN(const BuiltModel predict, Build(model_, config, data, Mode::kPredict));
  SCULL_ASSIGN_OR_RETURN(const LatestCheckpoint latest, SharedCheckpoint(config, predict.main));
  SCULL_ASSIGN_OR_RETURN(const BuiltModel eval, Build(model_, config, data, Mode::kEval));
  return EvaluateWeights(eval, config, data, WeightsForEvaluation(latest.checkpoint),
                         latest.checkpoint.step, latest.path);
}

absl::StatusOr<Evaluation> Estimator::Evaluate(const Dataset& data,
                                               const InferenceModel& model) const {
  SCULL_ASSIGN_OR_RETURN(const RunConfig config, ForThisRank(config_));
  SCULL_ASSIGN_OR_RETURN(const BuiltModel predict, Build(model_, config, data, Mode::kPredict));
  const bool is_quantized = model.info.metadata.contains(kQuantizedKey);
  if (!is_quantized) {
    SCULL_RETURN_IF_ERROR(WithContext(
        CheckIsExactState(predict.main, model.weights),
        HasLevels(model)
            ? "an int8 model can be evaluated only from the folder that quantising wrote"
            : "the exported weights do not fit the model"));
  }
  if (PreprocessingOf(model.info) != PreprocessingOf(config.model_info))
    return InvalidArgument("the model was exported with other preprocessing than this data has");
  SCULL_ASSIGN_OR_RETURN(BuiltModel eval, Build(model_, config, data, Mode::kEval));
  const Program& own = predict.main;
  const bool is_own = is_quantized
                          ? model.info.metadata.at(kQuantizedKey) == Text(own.fingerprint())
                          : own.fingerprint() == model.program.fingerprint();
  if (!is_own)
    Warn(config, is_quantized
                     ? "the int8 model was made from another program than this model's, so its "
                       "outputs are matched by name alone"
                     : "the weights fit, but were exported with another program than this model's");
  if (is_quantized) {
    SCULL_ASSIGN_OR_RETURN(eval, GraftEvaluation(std::move(eval), own, model.program));
  }
  return EvaluateWeights(eval, config, data, model.weights, model.info.step.value_or(0),
                         "the exported model");
}

absl::Status Estimator::Predict(const Dataset& data, const PredictionSink& sink) const {
  SCULL_ASSIGN_OR_RETURN(const RunConfig config, ForThisRank(config_));
  SCULL_ASSIGN_OR_RETURN(const BuiltModel predict, Build(model_, config, data, Mode::kPredict));
  for (const std::string& warning : predict.warnings) Warn(config, warning);
  SCULL_ASSIGN_OR_RETURN(const LatestCheckpoint latest, SharedCheckpoint(config, predict.main));
  const absl::StatusOr<TensorMap> weights =
      SelectState(predict.main, WeightsForEvaluation(latest.checkpoint));
  if (!weights.ok()) return WithContext(weights.status(), latest.path + " does not fit the model");
  return Predict(data, {predict.main, *weights}, sink);
}

absl::Status Estimator::Predict(const Dataset& data, const InferenceModel& model,
                                const PredictionSink& sink) const {
  SCULL_ASSIGN_OR_RETURN(const RunConfig config, ForThisRank(config_));
  SCULL_ASSIGN_OR_RETURN(const Predictor predictor,
                         Predictor::Create(model, {TrainerOptionsOf(config).executor}));
  return predictor.Predict(data, BatchSize(config), sink);
}

}  // namespace scull
